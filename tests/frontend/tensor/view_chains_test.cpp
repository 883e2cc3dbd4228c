// A view of views costs the same however many it took to make.
#include <random>

#include "frontend/tensor/tensor_impl.h"
#include "jit/executors.h"
#include "tests/frontend/modes.h"

namespace weft {
namespace {

std::size_t steps_of(const Tensor& view) {
  std::size_t count = 0;
  for (const auto* step = detail::impl_of(view, "test").view.get(); step != nullptr;
       step = step->previous.get()) {
    ++count;
  }
  return count;
}

class ViewChains : public test::ModeTest {};

TEST_P(ViewChains, SlicesOfSlicesAreOneSlice) {
  Tensor rest = arange(1000, here());
  const auto consume = jit([&] {
    for (int i = 0; i < 80; ++i) rest = rest.slice(0, 8);
    return rest[0].clone();
  });
  EXPECT_VALUES(consume(), 640);
  EXPECT_EQ(steps_of(rest), 1);
}

TEST_P(ViewChains, SlicesOfSeveralDimensionsAreOneEach) {
  Tensor corner = arange(40, here()).expand({40, 40});
  for (int i = 0; i < 30; ++i) corner = corner.slice(0, 1).slice(1, 1);
  EXPECT_VALUES(corner[0].slice(0, 0, 2), 30, 31);
  EXPECT_EQ(steps_of(corner), 3);
}

TEST_P(ViewChains, TransposesCancel) {
  const Tensor whole = floats({0, 1, 2, 3, 4, 5}).view({2, 3});
  Tensor x = whole;
  const auto turn = jit([&] {
    x = x.t();
    x.add_(1);
  });
  for (int i = 0; i < 51; ++i) turn();
  EXPECT_VALUES(x, 51, 54, 52, 55, 53, 56);
  EXPECT_VALUES(whole, 51, 52, 53, 54, 55, 56);
  EXPECT_LE(steps_of(x), 2);
  EXPECT_LE(turn.stats().programs, 3);
}

WEFT_IN_EVERY_MODE(ViewChains);

Tensor some_view(const Tensor& x, std::mt19937& random) {
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
  if (x.dim() == 0) return x.unsqueeze(0);
  const std::int64_t dim = below(x.dim());
  const std::int64_t choice = below(24);
  if (choice == 0) return x.slice(dim, below(2), None, 1 + below(2));
  if (choice == 1 && x.size(dim) > 3) return x.narrow(dim, 1, x.size(dim) - 1);
  if (choice == 2 && x.dim() > 2 && dim > 0) return diagonal(x, below(3) - 1, 0, dim);
  if (choice == 3 && x.size(dim) > 4 && x.dim() < 5) return x.unfold(dim, 2, 2 + below(2));
  if (choice < 10 && x.dim() < 5) return x.unsqueeze(dim);
  if (choice < 16 && x.size(dim) == 1) return x.select(dim, 0);
  return x.transpose(0, dim);
}

// The oracle takes the same views of a copy that is made afresh at each step.
TEST(LongViewChains, StayShortAndShowTheSameElements) {
  trace::install_executor(compiler::interpreting_executor());
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const Tensor source = arange(7.0 * 9 * 11).view({7, 9, 11}).clone().requires_grad_();
    const Tensor whole = source.clone();
    Tensor view = whole;
    Tensor copy = whole.detach().clone();
    std::mt19937 random(seed);
    for (int step = 0; step < 60; ++step) {
      std::mt19937 same = random;
      view = some_view(view, random);
      copy = some_view(copy, same).clone();
      ASSERT_LE(steps_of(view), 18);
    }
    ASSERT_EQ(view.to_vector<float>(), copy.to_vector<float>());

    // Each element holds its own position.
    std::vector<float> factors(whole.numel(), 1);
    for (const std::int64_t position : copy.to_vector<std::int64_t>()) factors[position] = 3;
    view.mul_(2);
    (whole.sum() + view.sum() / 2).backward();
    EXPECT_EQ(source.grad().to_vector<float>(), factors);
  }
  trace::install_executor(compiler::compiling_executor());
}

}  // namespace
}  // namespace weft
