// CUBINs and tuning choices that come back from disk. A fresh KernelCache or Planner knows as
// little as a new process does.
#include <weft/cache.h>

#include "jit/cuda/runners.h"
#include "jit/pipeline.h"
#include "kernels/cuda/planner.h"
#include "runtime/cache/folder.h"
#include "tests/cuda/training.h"
#include "tests/io/files.h"
#include "tracer/math.h"

namespace weft::test {
namespace {

class DiskCache : public FileTest {
 protected:
  const ScopedSetting<cache_directory, set_cache_directory> directory_{folder_.string()};
  const ScopedSetting<cache_enabled, set_cache_enabled> enabled_{true};
  cuda::Context& context_ = cuda::Context::of(gpu());
};

TEST_F(DiskCache, AKernelRunsAsItWasStored) {
  ir::Builder builder;
  const ir::Value x = builder.input({DType::Float32, {}});
  const ir::Graph graph = std::move(builder).finish(std::vector{x * x + x});
  const ir::Signature signature{.device = gpu(), .inputs = {Layout::row_major(0)}};
  const compiler::Plan plan = plan_program(graph, signature, compiler::cuda_backend(gpu())).plan;

  for (const int compiled : {1, 0}) {
    cuda::KernelCache kernels(context_);
    const Buffer in(gpu(), sizeof(float));
    const Buffer out(gpu(), sizeof(float));
    auto value = static_cast<float>(3 + compiled);
    memory_of(gpu()).copy_from_host(in.data(), &value, sizeof(value));
    const auto runner = cuda::direct_runner(context_, kernels, plan);
    runner->run(std::vector<compiler::Binding>{{reinterpret_cast<std::uintptr_t>(in.data())},
                                               {reinterpret_cast<std::uintptr_t>(out.data())}});
    memory_of(gpu()).copy_to_host(&value, out.data(), sizeof(value));
    EXPECT_EQ(value, compiled == 1 ? 20 : 12);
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
    const auto chosen = cuda::Planner(context_).plan(problem, /*tune=*/true);
    const CacheStats before = cache_stats();
    const auto recalled = cuda::Planner(context_).plan(problem, /*tune=*/true);
    EXPECT_EQ(cache_stats().hits - before.hits, 1) << to_string(problem);
    EXPECT_EQ(recalled->name(), chosen->name());
    EXPECT_EQ(recalled->workspace_bytes(), chosen->workspace_bytes());
  };
  expect_recalled(kernels::MatmulProblem{.m = 32, .n = 16, .k = 24});
  using enum kernels::ConvolutionKind;
  for (const auto kind : {Forward, DataGradient, WeightGradient}) {
    for (const std::int64_t window : {1, 3}) {
      const Shape image = {1, 8, 6, 6};
      expect_recalled(kernels::ConvolutionProblem{kind,
                                                  DType::Float32,
                                                  image,
                                                  {8, 8, window, window},
                                                  image,
                                                  {1, 1},
                                                  {window / 2, window / 2},
                                                  {1, 1},
                                                  1,
                                                  true});
    }
  }
}

}  // namespace
}  // namespace weft::test
