#include "jit/cpu/kernel_cache.h"

#include <gtest/gtest.h>

#include <bit>

#include "jit/loop/builder.h"

namespace weft::cpu {
namespace {

// Stores exp(0) + `addend`, which takes a function from the math library.
Code load(KernelCache& cache, double addend) {
  loop::Builder b("add", 1);
  const int out = b.add_parameter(loop::Parameter::Kind::WritePointer, DType::Float32, "out");
  const loop::Id first = b.literal(DType::Int32, std::int64_t{0});
  const loop::Id one = b.apply(loop::Opcode::Exp, {b.load(out, first, 1, {})});
  b.store(out, first, b.add(one, b.literal(DType::Float32, addend)), {});
  return cache.load(std::vector{std::move(b).finish()})[0];
}

float run(const Code& code) {
  float result = 0;
  const auto address = std::bit_cast<std::uint64_t>(&result);
  (*code)(&address, 0, 1);
  return result;
}

TEST(KernelCache, UnloadsWhatNeitherItNorAProgramHolds) {
  KernelCache cache(find_processor("native"), /*capacity=*/2);
  const Code held = load(cache, 1);
  const std::weak_ptr<const KernelFunction> dropped = load(cache, 2);
  EXPECT_FALSE(dropped.expired());
  EXPECT_EQ(run(load(cache, 3)), 4);
  EXPECT_EQ(run(load(cache, 4)), 5);
  EXPECT_TRUE(dropped.expired());

  EXPECT_EQ(run(load(cache, 1)), 2);  // Compiled again, beside the copy that is still held.
  EXPECT_EQ(run(held), 2);
  EXPECT_EQ(cache.compiled(), 5);
}

}  // namespace
}  // namespace weft::cpu
