#include "runtime/cuda/collectives.h"

#include "runtime/base/check.h"

#if WEFT_WITH_NCCL

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/cuda/context.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/nccl.h"
#include "runtime/cuda/shared_library.h"
#include "runtime/dist/settings.h"
#include "runtime/dist/watchdog.h"
#include "runtime/dist/world.h"

namespace weft::cuda {
namespace {

using dist::Collective;

constinit std::optional<Nccl> replacement;

Nccl load_nccl() {
  const SharedLibrary library(format_text("libnccl.so.{}", NCCL_MAJOR));
  Nccl table;
#define WEFT_RESOLVE(name) \
  table.name = reinterpret_cast<decltype(table.name)>(library.symbol(#name));
  WEFT_NCCL_FUNCTIONS(WEFT_RESOLVE)
#undef WEFT_RESOLVE
  return table;
}

const Nccl& nccl() {
  static const Nccl table = replacement ? *replacement : load_nccl();
  return table;
}

void check(ncclResult_t status, const char* what) {
  if (status == ncclSuccess) return;
  fail("NCCL could not {}: {}. {}", what, nccl().ncclGetErrorString(status),
       nccl().ncclGetLastError(nullptr));
}

// With NCCL_COMM_BLOCKING=0 a call returns while it is still in progress, before its work is on the
// stream, and nothing else may use the communicator until it has ended.
void complete(ncclResult_t status, ncclComm_t communicator, const char* what) {
  while (status == ncclInProgress) {
    std::this_thread::yield();
    check(nccl().ncclCommGetAsyncError(communicator, &status), "report on its work");
  }
  check(status, what);
}

ncclDataType_t datatype_of(DType dtype) {
  switch (dtype) {
    case DType::Int32: return ncclInt32;
    case DType::Int64: return ncclInt64;
    case DType::Float32: return ncclFloat32;
    case DType::Float64: return ncclFloat64;
    default: fail_internal(format_text("an all-reduce of {}", dtype));
  }
}

ncclRedOp_t op_of(dist::Reduction reduction) {
  switch (reduction) {
    case dist::Reduction::Mean: return ncclAvg;
    case dist::Reduction::Product: return ncclProd;
    case dist::Reduction::Min: return ncclMin;
    case dist::Reduction::Max: return ncclMax;
    case dist::Reduction::Sum: break;
  }
  return ncclSum;
}

ncclComm_t make_communicator(const Context& context) {
  const dist::Place& place = dist::place();
  ncclUniqueId own{};
  ncclUniqueId shared{};
  nccl();  // Every rank that lacks it says so, before it waits for the others.
  context.make_current();
  if (place.rank == 0) check(nccl().ncclGetUniqueId(&own), "start");
  dist::run_on_host({Collective::Kind::Broadcast, DType::UInt8, sizeof(own), place.size}, &own,
                    &shared, "its first collective on a GPU");
  const dist::Deadline deadline(
      format_text("rank {} still waits for NCCL to connect the GPUs", place.rank),
      dist::timeout_seconds());
  ncclComm_t communicator = nullptr;
  const ncclResult_t status =
      nccl().ncclCommInitRank(&communicator, place.size, shared, place.rank);
  // Success says only that it has started.
  complete(status == ncclSuccess ? ncclInProgress : status, communicator, "connect the GPUs");
  return communicator;
}

// A collective whose peers never come spins on the GPU for ever, and the host may then be stuck in
// any call of the driver. So a thread follows the queued ones, and keeps a deadline on the oldest.
class Communicator {
 public:
  explicit Communicator(const Context& context)
      : context_(context), communicator_(make_communicator(context)) {
    std::thread([this] { follow(); }).detach();
    on_exit([](int status, void* self) { static_cast<Communicator*>(self)->stop(status); }, this);
  }

  Device device() const { return context_.device(); }

  void queue(const Collective& collective, const void* in, void* out, CUstream stream) {
    {
      // NCCL connects to peers in its first calls, and waits for them there.
      const std::scoped_lock lock(call_mutex_);
      const dist::Deadline deadline(waiting_in(collective), dist::timeout_seconds());
      complete(call(collective, in, out, stream), communicator_, "queue a collective");
    }
    const std::scoped_lock lock(mutex_);
    if (spare_events_.empty()) spare_events_.emplace_back();
    spare_events_.back().record(stream);
    queued_.push_back({collective, std::move(spare_events_.back())});
    spare_events_.pop_back();
    if (queued_.size() == 1 || limit_ != dist::timeout_seconds()) watch_oldest();
  }

 private:
  static constexpr std::chrono::milliseconds kPollInterval{20};

  struct Queued {
    Collective collective;
    Event ended;
  };

  static std::string waiting_in(const Collective& collective) {
    return format_text("rank {} is in {} on its GPU and still waits for the other ranks",
                       dist::place().rank, to_string(collective));
  }

  ncclResult_t call(const Collective& collective, const void* in, void* out, CUstream stream) {
    if (collective.kind == Collective::Kind::AllReduce) {
      return nccl().ncclAllReduce(in, out, static_cast<std::size_t>(collective.count),
                                  datatype_of(collective.dtype), op_of(collective.reduction),
                                  communicator_, stream);
    }
    if (collective.kind == Collective::Kind::Broadcast) {
      return nccl().ncclBroadcast(in, out, collective.bytes(), ncclUint8, collective.root,
                                  communicator_, stream);
    }
    return nccl().ncclAllGather(in, out, collective.bytes(), ncclUint8, communicator_, stream);
  }

  void watch_oldest() {
    deadline_.reset();
    if (queued_.empty()) return;
    limit_ = dist::timeout_seconds();
    deadline_.emplace(waiting_in(queued_.front().collective), limit_);
  }

  // Returns whether any is left.
  bool drop_ended() {
    const std::scoped_lock lock(mutex_);
    if (queued_.empty()) return false;
    context_.make_current();
    while (!queued_.empty() && queued_.front().ended.reached()) {
      spare_events_.push_back(std::move(queued_.front().ended));
      queued_.pop_front();
      watch_oldest();
    }
    return !queued_.empty();
  }

  void follow() {
    try {
      while (true) {
        std::this_thread::sleep_for(kPollInterval);
        if (!drop_ended()) continue;
        const std::unique_lock lock(call_mutex_, std::try_to_lock);
        if (!lock) continue;
        ncclResult_t status = ncclSuccess;
        check(nccl().ncclCommGetAsyncError(communicator_, &status), "report on its work");
        check(status, "finish a collective");
      }
    } catch (const Error& error) {
      dist::end_job(format_text("rank {}: {}", dist::place().rank, error.what()));
    }
  }

  // The others may need what this rank has queued. The communicator itself goes with the process:
  // destroying it would wait for ranks that are still at work.
  void stop(int status) {
    if (process_ != getpid()) return;
    const std::scoped_lock lock(mutex_);
    try {
      if (status == 0 && !queued_.empty()) {
        context_.make_current();
        queued_.back().ended.synchronize();
      }
    } catch (const Error& error) {
      dist::end_job(format_text("rank {}: {}", dist::place().rank, error.what()));
    }
    for (Queued& queued : queued_) spare_events_.push_back(std::move(queued.ended));
    queued_.clear();
    watch_oldest();
  }

  const Context& context_;
  const pid_t process_ = getpid();

  std::mutex call_mutex_;
  ncclComm_t communicator_;

  std::mutex mutex_;
  std::deque<Queued> queued_;
  std::vector<Event> spare_events_;
  std::optional<dist::Deadline> deadline_;
  double limit_ = 0;  // Its seconds.
};

Communicator& communicator_on(Device device) {
  // Never destroyed, like the context.
  static auto* const instance = new Communicator(Context::of(device));
  if (instance->device() != device) {
    fail("a rank's collectives use one GPU: this one's use {}, and so cannot use {}",
         instance->device(), device);
  }
  return *instance;
}

}  // namespace

void override_nccl(const Nccl& table) { replacement = table; }

void connect_ranks(Device device) { communicator_on(device); }

void queue_collective(Device device, const Collective& collective, const void* in, void* out,
                      void* stream) {
  dist::require_world_of(collective);
  communicator_on(device).queue(collective, in, out, static_cast<CUstream>(stream));
}

std::string nccl_version() {
  int code = 0;
  check(nccl().ncclGetVersion(&code), "give its version");
  return format_text("{}.{}.{}{}", code / 10'000, code / 100 % 100, code % 100,
                     replacement ? " (simulated)" : "");
}

}  // namespace weft::cuda

#else

namespace weft::cuda {
namespace {

[[noreturn]] void fail_absent() { fail("this build of Weft was made without NCCL's header"); }

}  // namespace

void connect_ranks(Device /*device*/) { fail_absent(); }
void queue_collective(Device /*device*/, const dist::Collective& /*collective*/, const void* /*in*/,
                      void* /*out*/, void* /*stream*/) {
  fail_absent();
}
std::string nccl_version() { fail_absent(); }

}  // namespace weft::cuda

#endif
