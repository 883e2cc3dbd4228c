// The simulated device itself: each rule, broken on purpose through the driver's own interface.
#include <weft/error.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "jit/cuda/cubin.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/launch.h"
#include "tests/jit/cuda/device_test.h"

namespace weft::test {
namespace {

using cuda::driver;

constexpr const char* kKernels = R"(
#include "weft_device.cuh"

extern "C" __global__ void __launch_bounds__(64) fill(int* out, int value) {
  out[blockIdx.x * 64 + threadIdx.x] = value;
}

extern "C" __global__ void vector_store(int* out, int offset) {
  op::store(out + offset, op::splat<4>(1));
}

extern "C" __global__ void reverse(int* out, int with_barrier) {
  __shared__ int tile[64];
  tile[threadIdx.x] = threadIdx.x;
  if (with_barrier) __syncthreads();
  out[threadIdx.x] = tile[63 - threadIdx.x];
}

extern "C" __global__ void shared_store(int* out, int offset) {
  alignas(16) __shared__ int tile[64];
  op::store(tile + offset, op::splat<4>(1));
  out[0] = tile[0];
}

extern "C" __global__ void barrier_below(int* out, int limit) {
  if (threadIdx.x < limit) __syncthreads();
}

extern "C" __global__ void rotate_below(int* out, int limit) {
  const int thread = threadIdx.x;
  if (thread < limit) out[thread] = op::shuffle(thread, (thread + 1) % 32);
}

extern "C" __global__ void wait_and_load(float* out, int) {
  intrinsics::await_previous_kernel();
  out[0] = sinf(op::load(out + 1));  // The sine has a table of its own, which is read-only.
}

extern "C" __global__ void least_negation(int* out, int limit) {
  out[0] = -out[1] < limit ? -out[1] : limit;
}

struct Record {
  int* out;
  long long value;
};

extern "C" __global__ void choose_record(Record given, const Record* record) {
  const Record chosen = record != nullptr ? *record : given;
  *chosen.out = chosen.value;
}

__device__ int copied;
static WEFT_DEVICE void copy(const int* __restrict__ in, int* __restrict__ out) { *out = *in; }

extern "C" __global__ void wait_and_load_restricted(int* out, int offset) {
  intrinsics::await_previous_kernel();
  copy(out + offset, &copied);
}

extern "C" __global__ void wait_and_load_read_only(int* out, int offset) {
  intrinsics::await_previous_kernel();
  out[0] = op::load_read_only(out + offset);
}

// 1,024 threads leave 64 registers each, which is too few for 96 live values.
extern "C" __global__ void __launch_bounds__(1024) spill(volatile int* out, int) {
  int values[96];
#pragma unroll
  for (int i = 0; i < 96; ++i) values[i] = out[i];
#pragma unroll
  for (int i = 0; i < 96; ++i) out[95 - i] = values[i];
}
)";

constexpr std::size_t kInts = 64;
constexpr std::size_t kBytes = kInts * sizeof(int);

class Rules : public testing::Test {
 protected:
  void SetUp() override {
    WEFT_SIMULATED_ONLY();
    cuda::Context& context = cuda::Context::of(gpu());
    context.make_current();
    main_ = context.private_streams().main;
    side_ = context.private_streams().side;
    ASSERT_EQ(driver().cuMemAlloc(&memory_, kBytes), CUDA_SUCCESS);
  }

  void TearDown() override {
    if (memory_ == 0) return;
    cuda::Context::of(gpu()).make_current();
    for (CUstream stream : {main_, side_}) driver().cuStreamSynchronize(stream);
    driver().cuMemFree(memory_);
  }

  static CUmodule load_kernels() {
    static const std::string cubin = cuda::compile_to_cubin(kKernels, 90);
    CUmodule loaded = nullptr;
    driver().cuModuleLoadData(&loaded, cubin.data());
    return loaded;
  }

  static CUfunction function(const char* name) {
    static CUmodule module = load_kernels();
    CUfunction found = nullptr;
    driver().cuModuleGetFunction(&found, module, name);
    return found;
  }

  struct Shape {
    unsigned blocks = 1;
    unsigned threads = kInts;
    unsigned blocks_y = 1;
    bool early = false;
  };

  CUresult launch(CUstream stream, CUfunction kernel, int argument, Shape shape) {
    CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    early.value.programmaticStreamSerializationAllowed = shape.early ? 1 : 0;
    const CUlaunchConfig config{shape.blocks, shape.blocks_y, 1, shape.threads, 1, 1, 0,
                                stream,       &early,         1};
    void* arguments[] = {&memory_, &argument};
    return driver().cuLaunchKernelEx(&config, kernel, arguments, nullptr);
  }
  CUresult launch(CUstream stream, const char* name, int argument, Shape shape) {
    return launch(stream, function(name), argument, shape);
  }
  CUresult launch(const char* name, int argument) { return launch(main_, name, argument, {}); }

  std::vector<int> contents() const {
    std::vector<int> values(kInts);
    EXPECT_EQ(driver().cuMemcpyDtoHAsync(values.data(), memory_, kBytes, main_), CUDA_SUCCESS);
    return values;
  }

  static int* pinned_ints(int value) {
    void* data = nullptr;
    driver().cuMemHostAlloc(&data, kBytes, 0);
    std::fill_n(static_cast<int*>(data), kInts, value);
    return static_cast<int*>(data);
  }

  // Whether `body` spoils a capture.
  bool spoils_capture(const std::function<void()>& body) {
    function("fill");
    driver().cuStreamBeginCapture(main_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    body();
    CUgraph graph = nullptr;
    return driver().cuStreamEndCapture(main_, &graph) != CUDA_SUCCESS;
  }

  CUstream main_ = nullptr;
  CUstream side_ = nullptr;
  CUdeviceptr memory_ = 0;
};

using RulesDeathTest = Rules;

TEST_F(RulesDeathTest, TheHostCannotReadDeviceMemory) {
  launch("fill", 1);
  ASSERT_EQ(contents()[0], 1);
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(static_cast<void>(*static_cast<volatile int*>(cuda::device_pointer(memory_))),
              testing::KilledBySignal(SIGSEGV), "the host touched device memory");
}

TEST_F(Rules, FreshMemoryIsPoisoned) { EXPECT_EQ(contents(), std::vector<int>(kInts, -1)); }

TEST_F(Rules, BarriersAndShufflesExchangeValues) {
  launch("reverse", 1);
  EXPECT_EQ(contents()[3], 60);
  launch("rotate_below", 64);
  const std::vector<int> rotated = contents();
  EXPECT_EQ(rotated[30], 31);
  EXPECT_EQ(rotated[31], 0);
  EXPECT_EQ(rotated[63], 32);
}

TEST_F(Rules, AKernelStaysInsideItsAllocation) {
  launch(main_, "fill", 1, {.blocks = 2});
  EXPECT_EQ(driver().cuStreamSynchronize(main_), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(violated("kernel fill: out of bounds"));
  launch("vector_store", -4);
  EXPECT_TRUE(violated("out of bounds"));
}

TEST_F(Rules, AKernelStaysInsideItsSharedArray) {
  launch(main_, "shared_store", 60, {.threads = 1});
  EXPECT_TRUE(sim::take_violations().empty());
  launch(main_, "shared_store", 64, {.threads = 1});
  EXPECT_TRUE(violated("out of bounds"));
}

TEST_F(Rules, VectorsAreAligned) {
  launch("vector_store", 4);
  EXPECT_EQ(contents()[7], 1);
  launch("vector_store", 2);
  EXPECT_TRUE(violated("misaligned"));
  launch(main_, "shared_store", 1, {.threads = 1});
  EXPECT_TRUE(violated("misaligned"));
}

TEST_F(Rules, SharedMemoryNeedsABarrier) {
  launch("reverse", 0);
  EXPECT_TRUE(violated("missing barrier"));
}

TEST_F(Rules, AllThreadsReachABarrierOrAShuffle) {
  launch("barrier_below", 40);
  EXPECT_TRUE(violated("40 threads wait at a barrier"));
  launch("rotate_below", 40);
  EXPECT_TRUE(violated("8 at a shuffle"));
}

TEST_F(Rules, LaunchesKeepToTheLimits) {
  EXPECT_NE(launch(main_, "fill", 1, {.blocks = 0}), CUDA_SUCCESS);
  EXPECT_TRUE(violated("empty grid"));
  launch(main_, "fill", 1, {.blocks_y = 65'536});
  EXPECT_TRUE(violated("too large a grid"));
  launch(main_, "fill", 1, {.threads = 128});
  EXPECT_TRUE(violated("takes at most 64"));
  launch(main_, "reverse", 1, {.threads = 1025});
  EXPECT_TRUE(violated("takes at most 1024"));
  launch(nullptr, "fill", 1, {});
  EXPECT_TRUE(violated("default stream"));
}

TEST_F(Rules, AKernelThatStartsEarlyWaitsAndHasPlainLoads) {
  const Shape early{.threads = 1, .early = true};
  EXPECT_EQ(launch(main_, "wait_and_load", 1, early), CUDA_SUCCESS);
  launch(main_, "fill", 1, early);
  EXPECT_TRUE(violated("never waits"));
  launch(main_, "wait_and_load_read_only", 1, early);
  EXPECT_TRUE(violated("has read-only loads"));
  launch(main_, "wait_and_load_restricted", 1, early);
  EXPECT_TRUE(violated("has read-only loads"));
}

TEST_F(Rules, AKernelChoosesItsRecordByAddress) {
  std::array<CUdeviceptr, 2> given = {memory_, 0};
  CUdeviceptr no_record = 0;
  std::array<void*, 2> parameters = {given.data(), &no_record};
  EXPECT_THROW(cuda::launch_kernel({function("choose_record"), 1, 1}, parameters.data(), main_),
               Error);
  EXPECT_TRUE(violated("chooses between two structs"));
}

TEST_F(Rules, NoMinimumIsTakenOfANegatedInteger) {
  launch("least_negation", 1);
  EXPECT_TRUE(violated("of a negation"));
}

TEST_F(Rules, AFaultIsReportedByEveryLaterWait) {
  launch(main_, "fill", 1, {.blocks = 2});
  for (CUstream stream : {main_, main_, side_}) {
    EXPECT_EQ(driver().cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  }
  EXPECT_TRUE(violated("out of bounds"));
}

TEST_F(Rules, ADryRunReportsSpillsAndRunsNothing) {
  {
    const sim::DryRun dry_run;
    launch("fill", 1);
    launch("spill", 0);
    EXPECT_EQ(dry_run.kernels(), (std::vector<std::string>{"fill", "spill"}));
    EXPECT_EQ(dry_run.spilling_kernels(), std::vector<std::string>{"spill"});
  }
  EXPECT_EQ(contents()[0], -1);
}

TEST_F(Rules, AnImageSuitsItsDevice) {
  CUmodule module = nullptr;
  driver().cuModuleLoadData(&module, cuda::compile_to_cubin("", 80).data());
  EXPECT_TRUE(violated("is for sm_80"));
}

TEST_F(Rules, EachThreadNeedsTheContext) {
  function("fill");
  std::thread([&] { EXPECT_EQ(launch("fill", 1), CUDA_ERROR_INVALID_CONTEXT); }).join();
  EXPECT_TRUE(violated("no context is current"));
  cuda::Context::of(Device::cuda(1)).make_current();
  launch("fill", 1);
  EXPECT_TRUE(violated("belongs to device 0"));
}

TEST_F(Rules, APinnedBufferIsNotRewrittenInFlight) {
  int* pinned = pinned_ints(1);
  driver().cuMemcpyHtoDAsync(memory_, pinned, kBytes, main_);
  cuda::synchronize(main_);
  pinned[5] = 2;
  driver().cuMemcpyHtoDAsync(memory_, pinned, kBytes, main_);
  EXPECT_EQ(contents()[5], 2);

  driver().cuMemcpyHtoDAsync(memory_, pinned, kBytes, main_);
  pinned[5] = 3;
  EXPECT_TRUE(violated("rewritten while a copy from it was in flight"));
}

TEST_F(Rules, MemoryOutlivesTheWorkThatUsesIt) {
  int* pinned = pinned_ints(1);
  driver().cuMemcpyHtoDAsync(memory_, pinned, kBytes, main_);
  driver().cuMemFreeHost(pinned);
  EXPECT_TRUE(violated("freed while a copy from it was in flight"));

  launch("fill", 1);
  driver().cuMemFree(std::exchange(memory_, 0));
  EXPECT_TRUE(violated("has been freed"));
}

TEST_F(Rules, AModuleOutlivesItsLaunchesAndGraphs) {
  CUmodule module = load_kernels();
  CUfunction fill = nullptr;
  driver().cuModuleGetFunction(&fill, module, "fill");
  const cuda::Graph graph(main_, [&] { launch(main_, fill, 1, {}); });
  launch(main_, fill, 1, {});
  driver().cuModuleUnload(module);
  EXPECT_TRUE(violated("has been unloaded"));
  graph.launch(main_);
  EXPECT_TRUE(violated("has been unloaded"));
  EXPECT_NE(launch(main_, fill, 1, {}), CUDA_SUCCESS);
  EXPECT_TRUE(violated("has been unloaded"));
}

TEST_F(Rules, AnEventIsDestroyedInItsContext) {
  std::thread([event = std::optional<cuda::Event>(std::in_place)]() mutable {
    event.reset();
  }).join();
  EXPECT_TRUE(violated("cuEventDestroy: no context is current"));
}

TEST_F(Rules, ALeadingDimensionIsUnder2GiB) {
  const cuda::CublasLt& library = cuda::cublaslt();
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatrixLayout_t matrix = nullptr;
  library.cublasLtCreate(&handle);
  library.cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  library.cublasLtMatrixLayoutCreate(&matrix, CUDA_R_32F, 1, 1, std::int64_t{1} << 29);
  const float one = 1;
  void* data = cuda::device_pointer(memory_);
  library.cublasLtMatmul(handle, operation, &one, data, matrix, data, matrix, &one, data, matrix,
                         data, matrix, nullptr, nullptr, 0, main_);
  EXPECT_TRUE(violated("overflow an int32"));
}

TEST_F(Rules, ACopyToPinnedMemoryEndsOnlyWhenWaitedFor) {
  int* pinned = pinned_ints(0);
  launch("fill", 7);
  driver().cuMemcpyDtoHAsync(pinned, memory_, kBytes, main_);
  EXPECT_EQ(pinned[0], 0);
  cuda::synchronize(main_);
  EXPECT_EQ(pinned[0], 7);
}

TEST_F(Rules, TwoStreamsNeedADependency) {
  cuda::Event event;
  launch(side_, "fill", 1, {});
  event.record(side_);
  event.block(main_);
  EXPECT_EQ(contents()[0], 1);

  launch(side_, "fill", 2, {});
  driver().cuMemcpyDtoHAsync(pinned_ints(0), memory_, kBytes, main_);
  EXPECT_TRUE(violated("missing dependency"));

  driver().cuMemcpyDtoHAsync(pinned_ints(0), memory_, kBytes, main_);
  launch(side_, "fill", 3, {});
  EXPECT_TRUE(violated("missing dependency"));
}

TEST_F(Rules, AReplayUsesTheCapturedArguments) {
  function("fill");
  const sim::Counters before = sim::counters();
  const cuda::Graph graph(main_, [&] { launch("fill", 5); });
  EXPECT_EQ(contents()[0], -1);
  launch("fill", 6);
  graph.launch(main_);
  EXPECT_EQ(contents()[0], 5);
  const sim::Counters counted = sim::counters() - before;
  EXPECT_EQ(counted.captures, 1);
  EXPECT_EQ(counted.replays, 1);
  EXPECT_EQ(counted.launches, 1);
  EXPECT_EQ(counted.kernels, 2);

  driver().cuMemFree(memory_);
  driver().cuMemAlloc(&memory_, kBytes);
  graph.launch(main_);
  EXPECT_TRUE(violated("has been freed"));
}

TEST_F(Rules, TheBranchesOfAGraphNeedADependency) {
  function("fill");
  cuda::Event event;
  const cuda::Graph graph(main_, [&] {
    event.record(main_);
    event.block(side_);
    launch(side_, "fill", 1, {});
    launch(main_, "fill", 2, {});
    event.record(side_);
    event.block(main_);
  });
  graph.launch(main_);
  EXPECT_TRUE(violated("missing dependency"));
}

TEST_F(Rules, AForkIsJoined) {
  cuda::Event event;
  EXPECT_TRUE(spoils_capture([&] {
    event.record(main_);
    event.block(side_);
    launch(side_, "fill", 1, {});
  }));
  EXPECT_TRUE(violated("was not joined"));
}

TEST_F(Rules, ACaptureOnlyQueuesWork) {
  EXPECT_FALSE(spoils_capture([&] { launch("fill", 1); }));

  EXPECT_TRUE(spoils_capture([&] { driver().cuStreamSynchronize(side_); }));
  EXPECT_TRUE(violated("a synchronisation during capture"));
  EXPECT_TRUE(spoils_capture([&] { driver().cuMemFree(memory_); }));
  EXPECT_TRUE(violated("a release of memory during capture"));
  const int pageable = 0;
  EXPECT_TRUE(spoils_capture([&] { driver().cuMemcpyHtoDAsync(memory_, &pageable, 4, main_); }));
  EXPECT_TRUE(violated("a copy of pageable memory during capture"));
  cuda::Event outside;
  outside.record(side_);
  EXPECT_TRUE(spoils_capture([&] { EXPECT_THROW(outside.block(main_), Error); }));
  EXPECT_TRUE(violated("from outside the capture"));
}

TEST_F(Rules, ACaptureBelongsToOneThread) {
  EXPECT_TRUE(spoils_capture([&] {
    std::thread([&] {
      cuda::Context::of(gpu()).make_current();
      launch("fill", 1);
    }).join();
  }));
  EXPECT_TRUE(violated("captured by another thread"));

  driver().cuStreamBeginCapture(main_, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_TRUE(violated("not thread-local"));
}

}  // namespace
}  // namespace weft::test
