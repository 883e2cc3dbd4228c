// The double of NCCL. Each rank is a process with a simulated device of its own, and they meet in a
// temporary folder, whose path is the unique id. A collective runs as late as any other work, and
// then waits for the other ranks without limit, as a real one does.
#include "runtime/cuda/nccl.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/environment.h"
#include "tests/sim/doubles.h"
#include "tests/sim/handles.h"
#include "tests/sim/state.h"
#include "tests/sim/streams.h"

namespace weft::sim {
namespace {

using Bytes = std::string;
// Makes a collective's result from what each rank gave.
using Combine = std::function<Bytes(const std::vector<Bytes>&)>;

struct Communicator {
  std::string folder;
  int rank = 0;
  int ranks = 1;
  int device = 0;
  std::int64_t meetings = 0;
  // With NCCL_COMM_BLOCKING=0, the rest of the latest call. It is done when it is asked after.
  bool blocking = environment("NCCL_COMM_BLOCKING") != "0";
  std::function<void()> in_progress;
};

Handles<ncclComm_t, Communicator>& communicators() {
  static auto* const instance = new Handles<ncclComm_t, Communicator>("communicator");
  return *instance;
}

// Gives every rank what each brought. All must have come for the same `call`.
std::vector<Bytes> meet(Communicator& self, const std::string& call, const Bytes& own) {
  if (self.ranks == 1) return {own};
  const std::int64_t meeting = self.meetings++;
  const auto file = [&](std::int64_t number, int rank) {
    return format_text("{}/{}-{}", self.folder, number, rank);
  };
  const std::string draft = file(meeting, self.rank) + ".draft";
  std::ofstream(draft, std::ios::binary) << call << '\n' << own;
  require(std::rename(draft.c_str(), file(meeting, self.rank).c_str()) == 0,
          "the unique id is not one that ncclGetUniqueId gave");
  std::vector<Bytes> all;
  for (int rank = 0; rank < self.ranks; ++rank) {
    while (!std::filesystem::exists(file(meeting, rank))) usleep(500);
    std::ifstream stream(file(meeting, rank), std::ios::binary);
    std::string other;
    std::getline(stream, other);
    require(other == call, "rank {} calls {}, but rank {} calls {}", self.rank, call, rank, other);
    all.push_back((std::ostringstream() << stream.rdbuf()).str());
  }
  std::filesystem::remove(file(meeting - 1, self.rank));  // Everyone has read it by now.
  return all;
}

template <typename T>
Bytes reduce(const std::vector<Bytes>& all, ncclRedOp_t op) {
  Bytes result = all[0];
  for (std::size_t at = 0; at < result.size(); at += sizeof(T)) {
    T total{};
    std::memcpy(&total, &result[at], sizeof(T));
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
      T next{};
      std::memcpy(&next, &all[rank][at], sizeof(T));
      total = op == ncclProd  ? total * next
              : op == ncclMin ? std::min(total, next)
              : op == ncclMax ? std::max(total, next)
                              : total + next;
    }
    if (op == ncclAvg) total /= static_cast<T>(all.size());
    std::memcpy(&result[at], &total, sizeof(T));
  }
  return result;
}

struct Element {
  std::size_t bytes;
  Bytes (*reduce)(const std::vector<Bytes>&, ncclRedOp_t);
};

Element element_of(ncclDataType_t type) {
  switch (type) {
    case ncclUint8: return {1, reduce<std::uint8_t>};
    case ncclInt32: return {4, reduce<std::int32_t>};
    case ncclInt64: return {8, reduce<std::int64_t>};
    case ncclFloat32: return {4, reduce<float>};
    case ncclFloat64: return {8, reduce<double>};
    default: violate(CUDA_ERROR_INVALID_VALUE, "the data type has no double");
  }
}

struct Transfer {
  const void* in;
  void* out;
  std::size_t count;
  ncclDataType_t type;
  ncclComm_t communicator;
  CUstream stream;
};

// `detail` is what else all ranks must agree on.
ncclResult_t submit_collective(const char* name, const std::string& detail,
                               const Transfer& transfer, int result_copies,
                               const Combine& combine) {
  Communicator& self = communicators()[transfer.communicator];
  require_current(self.device, "the communicator");
  require(!self.in_progress, "the communicator's last call is still in progress");
  // NCCL allows a capture only if all ranks make it together, which Weft has no way to arrange.
  require(!is_capturing(transfer.stream), "a collective is captured by one rank on its own");
  const auto in = reinterpret_cast<Address>(transfer.in);
  const auto out = reinterpret_cast<Address>(transfer.out);
  const std::size_t bytes = transfer.count * element_of(transfer.type).bytes;
  const std::size_t out_bytes = bytes * result_copies;
  require_allocated(self.device, in, bytes);
  require_allocated(self.device, out, out_bytes);
  const bool in_place = in == out + (result_copies > 1 ? self.rank * bytes : 0);
  require(in_place || in + bytes <= out || out + out_bytes <= in,
          "the buffers overlap, but not as a call in place has them");

  const std::string call = format_text("{} of {} elements of type {}{}", name, transfer.count,
                                       static_cast<int>(transfer.type), detail);
  const auto run = [=, &self](const Actor& actor) {
    const Bytes own(static_cast<const char*>(touch(actor, in, bytes, Access::Read)), bytes);
    const Bytes result = combine(meet(self, call, own));
    std::memcpy(touch(actor, out, out_bytes, Access::Write), result.data(), out_bytes);
  };
  self.in_progress = [=] {
    submit(transfer.stream, {.kind = Operation::Kind::Collective, .name = name, .run = run});
  };
  if (self.blocking) std::exchange(self.in_progress, nullptr)();
  return self.blocking ? ncclSuccess : ncclInProgress;
}

template <typename Body>
ncclResult_t call(const char* name, Body body) {
  return library_call(name, ncclInvalidUsage, body);
}

ncclResult_t get_unique_id(ncclUniqueId* id) {
  return call("ncclGetUniqueId", [&] {
    const std::string folder =
        std::filesystem::temp_directory_path() / format_text("weft-nccl-{}", getpid());
    require(folder.size() < sizeof(id->internal), "TMPDIR is too long for the double");
    *id = {};
    folder.copy(id->internal, folder.size());
    return ncclSuccess;
  });
}

ncclResult_t init_rank(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank) {
  return call("ncclCommInitRank", [&] {
    forbid_during_capture("making a communicator");
    require(rank >= 0 && rank < ranks, "there is no rank {} among {}", rank, ranks);
    require(id.internal[0] != '\0', "the unique id is empty");
    Communicator self{id.internal, rank, ranks, current_device()};
    if (ranks > 1) std::filesystem::create_directory(self.folder);
    const std::vector<Bytes> devices =
        meet(self, format_text("ncclCommInitRank for {}", ranks), std::to_string(self.device));
    require(std::ranges::count(devices, devices[rank]) == 1, "two ranks use one GPU");
    if (!self.blocking) self.in_progress = [] {};
    *handle = communicators().add(self);
    return ncclSuccess;
  });
}

ncclResult_t all_reduce(const void* in, void* out, std::size_t count, ncclDataType_t type,
                        ncclRedOp_t op, ncclComm_t communicator, CUstream stream) {
  return call("ncclAllReduce", [&] {
    return submit_collective("ncclAllReduce", format_text(" with op {}", static_cast<int>(op)),
                             {in, out, count, type, communicator, stream}, 1,
                             [=](const auto& all) { return element_of(type).reduce(all, op); });
  });
}

ncclResult_t broadcast(const void* in, void* out, std::size_t count, ncclDataType_t type, int root,
                       ncclComm_t communicator, CUstream stream) {
  return call("ncclBroadcast", [&] {
    require(root >= 0 && root < communicators()[communicator].ranks, "there is no rank {}", root);
    return submit_collective("ncclBroadcast", format_text(" from {}", root),
                             {in, out, count, type, communicator, stream}, 1,
                             [=](const auto& all) { return all[root]; });
  });
}

ncclResult_t all_gather(const void* in, void* out, std::size_t count, ncclDataType_t type,
                        ncclComm_t communicator, CUstream stream) {
  return call("ncclAllGather", [&] {
    return submit_collective("ncclAllGather", "", {in, out, count, type, communicator, stream},
                             communicators()[communicator].ranks, [](const auto& all) {
                               Bytes joined;
                               for (const Bytes& part : all) joined += part;
                               return joined;
                             });
  });
}

ncclResult_t get_async_error(ncclComm_t communicator, ncclResult_t* status) {
  return call("ncclCommGetAsyncError", [&] {
    const auto rest = std::exchange(communicators()[communicator].in_progress, nullptr);
    if (rest) rest();
    *status = rest ? ncclInProgress : ncclSuccess;
    return ncclSuccess;
  });
}

}  // namespace

void simulate_nccl() {
  cuda::override_nccl({
      .ncclGetVersion =
          [](int* version) {
            *version = NCCL_VERSION_CODE;
            return ncclSuccess;
          },
      .ncclGetErrorString = [](ncclResult_t /*status*/) { return "invalid usage"; },
      .ncclGetLastError = [](ncclComm_t /*communicator*/) { return ""; },
      .ncclGetUniqueId = get_unique_id,
      .ncclCommInitRank = init_rank,
      .ncclCommGetAsyncError = get_async_error,
      .ncclAllReduce = all_reduce,
      .ncclBroadcast = broadcast,
      .ncclAllGather = all_gather,
  });
}

}  // namespace weft::sim
