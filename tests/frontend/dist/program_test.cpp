// Collectives in programs: saved, cached and on a GPU. These use the primitives directly, in a
// world of one, where the public functions would only copy.
#include <weft/weft.h>

#include "frontend/dist/exchange.h"
#include "frontend/tensor/jit_state.h"
#include "jit/executors.h"
#include "tests/frontend/io/files.h"
#include "tests/frontend/modes.h"
#include "tracer/ir/collectives.h"
#include "tracer/text/saved_ir.h"

namespace weft::test {
namespace {

using dist::Collective;

Tensor exchanged(Collective::Kind kind, const Tensor& x) {
  const dist::Parcel parcel{x.shape(), Layout::row_major(x.shape().size())};
  const dist::Exchange exchange("exchange", {.kind = kind, .reduction = dist::Reduction::Mean},
                                {&parcel, 1});
  return exchange.finish(exchange.start({&x, 1})).front();
}

// Has a collective whose result is not used, and two that are alike.
Tensor five_collectives(const Tensor& x) {
  exchanged(Collective::Kind::AllReduce, x);
  const Tensor sum =
      exchanged(Collective::Kind::AllReduce, x * 2) + exchanged(Collective::Kind::AllReduce, x * 2);
  return exchanged(Collective::Kind::AllGather, exchanged(Collective::Kind::Broadcast, sum) + x);
}

std::int64_t collectives_in(const ir::ProgramReport& report) {
  return std::ranges::count(report.launches, "collective", &ir::LaunchReport::kind);
}

class OneRank : public ModeTest {};
WEFT_IN_EVERY_MODE(OneRank);

// With WEFT_TEST_DEVICE=gpu this is the real NCCL, and needs no MPI.
TEST_P(OneRank, CollectivesGiveItsOwnValues) {
  if (GetParam().on_gpu && !WEFT_WITH_NCCL) GTEST_SKIP() << "built without NCCL";
  auto f = jit(five_collectives);
  for (const float k : {1.F, 2.F, 3.F, 4.F}) EXPECT_VALUES(f(floats({k, -1})), 5 * k, -5);
  EXPECT_EQ(collectives_in(detail::last_report(f)), if_jitted(5));
}

class Stored : public FileTest {};

TEST_F(Stored, CollectivesSurviveTheDiskCache) {
  if (!WEFT_WITH_CPU) GTEST_SKIP() << "the interpreter caches nothing";
  const std::string usual = cache_directory();
  set_cache_directory(folder_);
  set_cache_enabled(true);
  EXPECT_VALUES(jit(five_collectives)(tensor({1.F, 2.F})), 5, 10);
  const CacheStats before = cache_stats();
  auto again = jit(five_collectives);
  EXPECT_VALUES(again(tensor({3.F, 4.F})), 15, 20);
  EXPECT_EQ(collectives_in(detail::last_report(again)), 5);
  EXPECT_EQ(cache_stats().misses, before.misses);
  EXPECT_GT(cache_stats().hits, before.hits);
  set_cache_enabled(false);
  set_cache_directory(usual);
}

TEST_F(Stored, CollectivesSurviveSavedIr) {
  auto f = jit(five_collectives);
  f(tensor({1.F, 2.F}));
  f.save_ir(folder_ / "saved.weft");
  std::string text = read(folder_ / "saved.weft");
  const auto compile = [&] {
    const auto saved = ir::parse_saved_ir(text).at(0);
    return compiler::compiling_executor().compile(saved.graph, saved.signature);
  };
  EXPECT_EQ(collectives_in(compile()->report()), 5);

  text.replace(text.find("\"mean\""), 6, "\"mode\"");
  EXPECT_ERROR(compile(), "'mode' is not a reduction");
}

TEST(CollectivePrimitives, RefuseWhatTheyCannotRun) {
  const auto apply = [](const Collective& collective, const ir::Type& type) {
    ir::Builder builder;
    return ir::apply_collective(collective, builder.input(type)).type();
  };
  const Collective gather{.kind = Collective::Kind::AllGather, .ranks = 3};
  EXPECT_EQ(apply(gather, {DType::Bool, {2}}).shape, Shape({6}));
  EXPECT_ERROR(apply(gather, {DType::Float32, {1 << 29}}), "at most 2 GiB");
  EXPECT_ERROR(apply({}, {DType::Float32, {2, 2}}), "x must be a vector");
  EXPECT_ERROR(apply({}, {DType::Float16, {2}}), "x must be int32, int64, float32 or float64");
  EXPECT_ERROR(apply({.ranks = 0}, {DType::Int32, {2}}), "there cannot be 0 ranks");
  EXPECT_ERROR(apply({.reduction = dist::Reduction::Mean}, {DType::Int32, {2}}), "only reals");
  EXPECT_ERROR(apply({.kind = Collective::Kind::Broadcast, .root = 1}, {DType::Int32, {2}}),
               "there is no rank 1 among 1");

  const dist::Parcel parcel{{1}, Layout::row_major(1)};
  const Tensor x = ones({1});
  EXPECT_ERROR(dist::Exchange("exchange", {.ranks = 2}, {&parcel, 1}).start({&x, 1}),
               "the program is for 2 ranks, but this job has 1");
}

}  // namespace
}  // namespace weft::test
