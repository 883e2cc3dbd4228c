// What is kept of kernels, tuning choices and pinned memory, and what is given back. A fresh
// KernelCache or Planner knows as little as a new process does.
#include <weft/cache.h>

#include <array>
#include <deque>
#include <memory>
#include <thread>

#include "jit/cuda/runners.h"
#include "jit/pipeline.h"
#include "kernels/cuda/planner.h"
#include "kernels/product_kinds.h"
#include "runtime/cache/folder.h"
#include "runtime/cuda/handles.h"
#include "runtime/memory/upload.h"
#include "tests/frontend/io/files.h"
#include "tests/jit/cuda/training.h"
#include "tests/support/errors.h"
#include "tracer/ops/common/math.h"

namespace weft::test {
namespace {

using kernels::ConvolutionKind;

// x^power + x of one float32, from `kernels`.
class Polynomial {
 public:
  Polynomial(int power, cuda::KernelCache& kernels) {
    ir::Builder builder;
    const ir::Value x = builder.input({DType::Float32, {}});
    ir::Value product = x;
    for (int i = 1; i < power; ++i) product = product * x;
    const ir::Graph graph = std::move(builder).finish(std::vector{product + x});
    const ir::Signature signature{.device = gpu(), .inputs = {Layout::row_major(0)}};
    runner =
        cuda::direct_runner(cuda::Context::of(gpu()), kernels,
                            plan_program(graph, signature, compiler::cuda_backend(gpu())).plan);
  }

  void queue(float x) {
    memory_of(gpu()).copy_from_host(in_.data(), &x, sizeof(x));
    runner->run(std::vector<compiler::Binding>{{cuda::device_address(in_.data())},
                                               {cuda::device_address(out_.data())}},
                {});
  }

  float result() const {
    float value = 0;
    memory_of(gpu()).copy_to_host(&value, out_.data(), sizeof(value));
    return value;
  }

  std::unique_ptr<compiler::Runner> runner;

 private:
  Buffer in_{gpu(), sizeof(float)};
  Buffer out_{gpu(), sizeof(float)};
};

kernels::ConvolutionProblem small_convolution(ConvolutionKind kind, std::int64_t window) {
  const Shape image = {1, 8, 6, 6};
  const Dims padding = {window / 2, window / 2};
  return {kind, DType::Float32, image, {8, 8, window, window}, image, {1, 1}, padding, {1, 1}, 1,
          true};
}

kernels::CallRef plan_afresh(const auto& problem, bool tune) {
  const ScopedTuning tuning(tune);
  return cuda::make_planner(cuda::Context::of(gpu()))->plan(problem_of(problem), tune);
}

TEST(LoadedKernels, AreThoseThatProgramsHoldAndTheMostRecent) {
  const ScopedSetting<cache_enabled, set_cache_enabled> in_memory_only(false);
  cuda::KernelCache kernels(cuda::Context::of(gpu()), /*capacity=*/1);
  const sim::Counters before = sim::counters();
  const auto expect_loaded = [&](std::int64_t modules) {
    EXPECT_EQ((sim::counters() - before).modules, sim::simulated() ? modules : 0);
  };
  Polynomial square(2, kernels);
  static_cast<void>(Polynomial(3, kernels));
  static_cast<void>(Polynomial(2, kernels));
  expect_loaded(1);
  static_cast<void>(Polynomial(3, kernels));
  static_cast<void>(Polynomial(3, kernels));
  expect_loaded(2);
  EXPECT_EQ(kernels.kernels_compiled(), 3);

  // Its kernel is still queued when the program goes, on a thread that has never used CUDA.
  square.queue(3);
  std::thread([&] { square.runner.reset(); }).join();
  expect_loaded(1);
  EXPECT_EQ(square.result(), 12);
}

TEST(CudnnPlans, OutliveTheirQueuedWork) {
  cuda::Context& context = cuda::Context::of(gpu());
  const auto problem = small_convolution(ConvolutionKind::Forward, 1);
  std::vector<float> values(problem.x.numel(), 1);
  const Buffer ones(gpu(), values.size() * sizeof(float));
  const Buffer out(gpu(), ones.bytes());
  memory_of(gpu()).copy_from_host(ones.data(), values.data(), ones.bytes());
  auto call = plan_afresh(problem, /*tune=*/false);
  const Buffer workspace(gpu(), call->workspace_bytes());
  call->run({std::array<const void*, 2>{ones.data(), ones.data()}, std::array{out.data()},
             workspace.data(), context.work_stream()});
  std::thread([&] { call.reset(); }).join();
  memory_of(gpu()).copy_to_host(values.data(), out.data(), out.bytes());
  EXPECT_EQ(values, std::vector<float>(values.size(), 8));
}

TEST(PinnedMemory, StaysBoundedAndIsGivenBack) {
  WEFT_SIMULATED_ONLY();
  constexpr std::int64_t kMiB = 1 << 20;
  memory_of(gpu()).empty_cache();
  const sim::Counters before = sim::counters();
  const auto pinned = [&] { return (sim::counters() - before).pinned_bytes; };
  static_cast<void>(staging_buffer(gpu(), 9 * kMiB));
  static_cast<void>(start_upload(staging_buffer(gpu(), 11 * kMiB), gpu()));
  EXPECT_EQ(pinned(), 12 * kMiB);
  // Keeping them all would take 156 MiB.
  for (const std::int64_t size : {16, 24, 32, 48, 1, 2, 3, 4, 6, 8}) {
    static_cast<void>(staging_buffer(gpu(), size * kMiB));
  }
  EXPECT_LT(pinned(), 100 * kMiB);
  empty_cache(gpu());
  EXPECT_EQ(pinned(), 0);
}

// The device is full, but for blocks that Weft has cached. They suffice for the test's few small
// buffers, which would otherwise empty the cache themselves.
sim::MemoryLimit nearly_full() {
  std::deque<Buffer> cached;
  for (int i = 0; i < 8; ++i) cached.emplace_back(gpu(), sizeof(float));
  return {0, 0};
}

TEST(CachedBlocks, MakeRoomForKernelsPlansAndGraphs) {
  WEFT_SIMULATED_ONLY();
  cuda::Context& context = cuda::Context::of(gpu());
  {
    cuda::KernelCache kernels(context);
    const sim::MemoryLimit limit = nearly_full();
    EXPECT_NO_THROW(Polynomial(2, kernels));
  }
  {
    const sim::MemoryLimit limit = nearly_full();
    const auto problem = small_convolution(ConvolutionKind::Forward, 3);
    EXPECT_NE(plan_afresh(problem, /*tune=*/false), nullptr);
  }
  const Tensor x = ones({2, 2}).to(gpu());
  const auto cube = jit([&] { return matmul(matmul(x, x), x); });
  cube();
  const sim::MemoryLimit limit = nearly_full();
  const sim::Counters before = sim::counters();
  EXPECT_EQ(cube().to_vector<float>(), std::vector<float>(4, 4));
  EXPECT_EQ((sim::counters() - before).captures, 2) << "the first finds no room";
  EXPECT_EQ((sim::counters() - before).replays, 1);
}

class DiskCache : public FileTest {
 protected:
  const ScopedSetting<cache_directory, set_cache_directory> directory_{folder_.string()};
  const ScopedSetting<cache_enabled, set_cache_enabled> enabled_{true};
  cuda::Context& context_ = cuda::Context::of(gpu());
};

TEST_F(DiskCache, AKernelRunsAsItWasStored) {
  for (const int compiled : {1, 0}) {
    cuda::KernelCache kernels(context_);
    Polynomial square(2, kernels);
    square.queue(static_cast<float>(3 + compiled));
    EXPECT_EQ(square.result(), compiled == 1 ? 20 : 12);
    EXPECT_EQ(kernels.kernels_compiled(), compiled);
  }

  const cache::Folder folder(folder_);
  ASSERT_EQ(folder.files().size(), 2);
  for (const cache::File& file : folder.files()) {
    if (file.kind != cache::Kind::Kernel) continue;
    EXPECT_THAT(std::string(value_of(folder.read(file.name)->texts, "registers")),
                testing::MatchesRegex("[1-9][0-9]?"));
  }
}

TEST_F(DiskCache, ATunedChoiceIsRecalled) {
  const auto expect_recalled = [&](const auto& problem) {
    const auto chosen = plan_afresh(problem, /*tune=*/true);
    const CacheStats before = cache_stats();
    const auto recalled = plan_afresh(problem, /*tune=*/true);
    EXPECT_EQ(cache_stats().hits - before.hits, 1) << to_string(problem);
    EXPECT_EQ(recalled->name(), chosen->name());
    EXPECT_EQ(recalled->workspace_bytes(), chosen->workspace_bytes());
  };
  expect_recalled(kernels::MatmulProblem{.m = 32, .n = 16, .k = 24});
  using enum kernels::ConvolutionKind;
  for (const auto kind : {Forward, DataGradient, WeightGradient}) {
    for (const std::int64_t window : {1, 3}) expect_recalled(small_convolution(kind, window));
  }
}

TEST_F(DiskCache, ALackOfMemoryIsNotStoredAsALackOfPlans) {
  WEFT_SIMULATED_ONLY();
  const auto plan = [&] {
    return plan_afresh(small_convolution(ConvolutionKind::Forward, 3), true);
  };
  memory_of(gpu()).empty_cache();
  {
    const sim::MemoryLimit full(0, 0);
    EXPECT_OUT_OF_MEMORY(plan(), "cuDNN could not plan a call");
  }
  EXPECT_NE(plan(), nullptr);
}

}  // namespace
}  // namespace weft::test
