// Open MPI as the transport. Nothing links to it: it is opened when a launcher has started the
// process.
#include "runtime/base/check.h"
#include "runtime/dist/transport.h"

#if WEFT_WITH_MPI

#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "runtime/base/environment.h"
#include "runtime/base/processors.h"

#define WEFT_MPI_FUNCTIONS(X) \
  X(MPI_Get_library_version)  \
  X(MPI_Initialized)          \
  X(MPI_Init_thread)          \
  X(MPI_Finalize)             \
  X(MPI_Comm_dup)             \
  X(MPI_Comm_split_type)      \
  X(MPI_Comm_free)            \
  X(MPI_Comm_rank)            \
  X(MPI_Comm_size)            \
  X(MPI_Send)                 \
  X(MPI_Irecv)                \
  X(MPI_Test)                 \
  X(MPI_Allreduce)            \
  X(MPI_Bcast)                \
  X(MPI_Allgather)

namespace weft::dist {
namespace {

// Between two ranks of one host, Open MPI 5 all-reduces 100 MiB in 31 ms in pieces of this size, in
// 59 ms in pieces of 1 MiB, and in 75 ms in pieces of 64 MiB.
constexpr std::size_t kPieceBytes = std::size_t{4} << 20;

// A rank that waits longer than this stops spinning, and leaves its processor to those at work.
constexpr std::chrono::microseconds kSpinTime(500);
constexpr std::chrono::microseconds kMaxNap(2000);

// A release runs on machines that have Open MPI in another place than the one that built it.
std::string library_path() {
  const std::string_view chosen = environment("WEFT_MPI_LIBRARY");
  if (!chosen.empty()) return std::string(chosen);
  return access(WEFT_MPI_PATH, F_OK) == 0 ? WEFT_MPI_PATH : "libmpi.so.40";
}

// Never closed. An error in any of its functions ends the job with MPI's own message.
class Library {
 public:
  Library() {
    // Global, since its plug-ins look for its symbols there.
    handle_ = dlopen(library_path().c_str(), RTLD_LAZY | RTLD_GLOBAL);
    if (handle_ == nullptr) {
      fail("cannot load Open MPI ({}). Install it, or name its libmpi in WEFT_MPI_LIBRARY",
           dlerror());
    }
#define WEFT_RESOLVE(name) name = symbol<decltype(name)>(#name);
    WEFT_MPI_FUNCTIONS(WEFT_RESOLVE)
#undef WEFT_RESOLVE
  }

  // Open MPI's predefined handles are the addresses of its globals.
  template <typename Pointer>
  Pointer symbol(const char* name) const {
    // A program that links to MPI has copies of those globals, which take their place.
    void* address = dlsym(handle_, name) == nullptr ? nullptr : dlsym(RTLD_DEFAULT, name);
    if (address == nullptr) fail("the MPI library is not Open MPI: it has no {}", name);
    return reinterpret_cast<Pointer>(address);
  }

#define WEFT_FUNCTION_POINTER(name) decltype(&::name) name = nullptr;
  WEFT_MPI_FUNCTIONS(WEFT_FUNCTION_POINTER)
#undef WEFT_FUNCTION_POINTER

 private:
  void* handle_;
};

template <typename Real>
void divide(std::byte* data, std::size_t bytes, int divisor) {
  auto* elements = reinterpret_cast<Real*>(data);
#pragma omp simd
  for (std::size_t i = 0; i < bytes / sizeof(Real); ++i) elements[i] /= static_cast<Real>(divisor);
}

class OpenMpi final : public Transport {
 public:
  OpenMpi() {
    int started = 0;
    mpi_.MPI_Initialized(&started);
    owns_mpi_ = started == 0;
    int provided = 0;
    if (owns_mpi_) mpi_.MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    mpi_.MPI_Comm_dup(mpi_.symbol<MPI_Comm>("ompi_mpi_comm_world"), &all_);
    mpi_.MPI_Comm_rank(all_, &place_.rank);
    mpi_.MPI_Comm_size(all_, &place_.size);
    meet_neighbours();
  }

  ~OpenMpi() override {
    if (owns_mpi_) mpi_.MPI_Finalize();
  }

  Place place() const override { return place_; }
  int processor_sharers() const override { return sharers_; }

  void send(int to, std::span<const char> message) override {
    mpi_.MPI_Send(message.data(), static_cast<int>(message.size()), byte_, to, 0, all_);
  }

  void receive(int from, std::span<char> message) override {
    MPI_Request request = nullptr;
    mpi_.MPI_Irecv(message.data(), static_cast<int>(message.size()), byte_, from, 0, all_,
                   &request);
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0; mpi_.MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited < kSpinTime) continue;
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 16, kMaxNap));
    }
  }

  void run(const Collective& collective, const std::byte* in, std::byte* out) override {
    const std::size_t bytes = collective.bytes();
    if (collective.kind == Collective::Kind::AllGather) {
      const auto count = static_cast<int>(bytes);
      mpi_.MPI_Allgather(in, count, byte_, out, count, byte_, all_);
      return;
    }
    for (std::size_t done = 0; done < bytes; done += kPieceBytes) {
      const std::size_t size = std::min(kPieceBytes, bytes - done);
      if (collective.kind == Collective::Kind::AllReduce) {
        all_reduce(collective, in + done, out + done, size);
        continue;
      }
      if (place_.rank == collective.root) std::memcpy(out + done, in + done, size);
      mpi_.MPI_Bcast(out + done, static_cast<int>(size), byte_, collective.root, all_);
    }
  }

 private:
  void meet_neighbours() {
    MPI_Comm host = nullptr;
    mpi_.MPI_Comm_split_type(all_, MPI_COMM_TYPE_SHARED, place_.rank,
                             mpi_.symbol<MPI_Info>("ompi_mpi_info_null"), &host);
    int neighbours = 0;
    mpi_.MPI_Comm_rank(host, &place_.local_rank);
    mpi_.MPI_Comm_size(host, &neighbours);

    const ProcessorSet own = affinity_of_this_thread();
    std::vector<ProcessorSet> sets(neighbours);
    mpi_.MPI_Allgather(&own, sizeof(own), byte_, sets.data(), sizeof(own), byte_, host);
    mpi_.MPI_Comm_free(&host);
    for (const ProcessorSet& set : sets) {
      if ((set & own).any()) ++sharers_;
    }
    sharers_ = std::max(sharers_, 1);
  }

  MPI_Datatype datatype_of(DType dtype) const {
    switch (dtype) {
      case DType::Int32: return int32_;
      case DType::Int64: return int64_;
      case DType::Float32: return float_;
      case DType::Float64: return double_;
      default: fail_internal(format_text("an all-reduce of {}", dtype));
    }
  }

  MPI_Op op_of(Reduction reduction) const {
    if (reduction == Reduction::Product) return product_;
    if (reduction == Reduction::Min) return min_;
    return reduction == Reduction::Max ? max_ : sum_;
  }

  void all_reduce(const Collective& collective, const std::byte* in, std::byte* out,
                  std::size_t bytes) {
    mpi_.MPI_Allreduce(in, out, static_cast<int>(bytes / element_size(collective.dtype)),
                       datatype_of(collective.dtype), op_of(collective.reduction), all_);
    if (collective.reduction != Reduction::Mean) return;
    (collective.dtype == DType::Float32 ? divide<float> : divide<double>)(out, bytes, place_.size);
  }

  const Library mpi_;
  MPI_Datatype byte_ = mpi_.symbol<MPI_Datatype>("ompi_mpi_byte");
  MPI_Datatype int32_ = mpi_.symbol<MPI_Datatype>("ompi_mpi_int32_t");
  MPI_Datatype int64_ = mpi_.symbol<MPI_Datatype>("ompi_mpi_int64_t");
  MPI_Datatype float_ = mpi_.symbol<MPI_Datatype>("ompi_mpi_float");
  MPI_Datatype double_ = mpi_.symbol<MPI_Datatype>("ompi_mpi_double");
  MPI_Op sum_ = mpi_.symbol<MPI_Op>("ompi_mpi_op_sum");
  MPI_Op product_ = mpi_.symbol<MPI_Op>("ompi_mpi_op_prod");
  MPI_Op min_ = mpi_.symbol<MPI_Op>("ompi_mpi_op_min");
  MPI_Op max_ = mpi_.symbol<MPI_Op>("ompi_mpi_op_max");

  bool owns_mpi_ = false;  // Otherwise the program started it, and will end it.
  MPI_Comm all_ = nullptr;
  Place place_;
  int sharers_ = 0;
};

}  // namespace

std::unique_ptr<Transport> start_open_mpi() { return std::make_unique<OpenMpi>(); }

std::string open_mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  Library().MPI_Get_library_version(text.data(), &length);
  const std::string version = text.data();
  return version.substr(0, version.find(','));
}

}  // namespace weft::dist

#else

namespace weft::dist {
namespace {

[[noreturn]] void fail_absent() { fail("this build of Weft was made without Open MPI's header"); }

}  // namespace

std::unique_ptr<Transport> start_open_mpi() { fail_absent(); }
std::string open_mpi_version() { fail_absent(); }

}  // namespace weft::dist

#endif
