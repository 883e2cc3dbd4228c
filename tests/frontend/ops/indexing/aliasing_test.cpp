// Writing through the derived views, the methods in place, and indices that are out of range.
#include <gtest/gtest.h>
#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/weft.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "tests/frontend/modes.h"
#include "tests/frontend/ops/indexing/expression.h"

namespace weft::test {
namespace {

class Aliasing : public ModeTest {
 protected:
  // 0, 1, ... in the given shape, after `change`.
  static Tensor changed(const Shape& shape, const std::function<void(const Tensor&)>& change) {
    const Tensor x = counting(shape, 0, device());
    jit(change)(x);
    return x;
  }
};

TEST_P(Aliasing, PiecesAndMovedDimensionsAreViews) {
  const Tensor x = changed({2, 3}, [](const Tensor& base) {
    base.split({1, 2}, 1)[0].fill_(-1);
    base.chunk(2, 1)[1].neg_();
    base.unbind()[1].unflatten(0, {1, -1}).mT().movedim(0, 1).squeeze({0, 1})[1].fill_(9);
  });
  EXPECT_VALUES(x, -1, 1, -2, -1, 9, -5);
}

TEST_P(Aliasing, ADiagonalIsAView) {
  EXPECT_VALUES(changed({2, 3}, [](const Tensor& x) { x.diagonal(1).mul_(10); }),  //
                0, 10, 2, 3, 4, 50);
  EXPECT_VALUES(changed({2, 3}, [](const Tensor& x) { x.diagonal(1, 1, 0).fill_(-1); }),  //
                0, 1, 2, -1, 4, 5);
}

TEST_P(Aliasing, WindowsAreWritableUnlessTheyOverlap) {
  const Tensor x = changed({7}, [](const Tensor& base) { base.unfold(0, 2, 3).neg_(); });
  EXPECT_VALUES(x, 0, -1, 2, -3, -4, 5, 6);
  EXPECT_ERROR(x.unfold(0, 3, 2).zero_(), "zero_: cannot write through unfold()");
}

TEST_P(Aliasing, ASmallRegionCanBeWrittenFromItsOwnTensor) {
  const Tensor x = changed({2, 40}, [](const Tensor& base) {
    base[{1, Slice(3, 9, 2)}].add_(base[{1, Slice(1, 7, 2)}]);
  });
  EXPECT_VALUES(x.index({1, Slice(1, 9, 2)}), 41, 84, 88, 92);
}

TEST_P(Aliasing, GradientsFlowThroughAWriteToASmallRegion) {
  const Tensor weight = ones({2, 16}, here()).requires_grad_();
  const Tensor value = leaf({5});
  const Tensor x = weight * 2;
  jit([&] {
    x[1].narrow(0, 3, 1).copy_(value * 3);
    x.sum().backward();
  })();
  EXPECT_VALUES(weight.grad().index({Slice(), 3}), 2, 0);
  EXPECT_VALUES(value.grad(), 3);
}

TEST_P(Aliasing, AMethodInPlaceReturnsItsTensorAndKeepsItsType) {
  const Tensor x = floats({1, 4, 9});
  EXPECT_TRUE(
      jit([&] { return x.sqrt_().pow_(3).clamp_(2, 20).masked_fill_(x == 8, 0); })().is_same(x));
  EXPECT_VALUES(x, 2, 0, 20);
  const Tensor whole = x.new_full({2}, 7, {.dtype = DType::Int32});
  EXPECT_VALUES(whole %= 4, 3, 3);
  EXPECT_EQ(whole.new_zeros({1}).type_as(x).device(), device());
  EXPECT_ERROR(whole.exp_(), "exp_: a float32 result cannot be written to a tensor of int32");
  EXPECT_ERROR(whole.masked_fill_(ones({2, 2}, here()) > 0, 1), "masked_fill_: the result has");
}

TEST_P(Aliasing, DrawsInPlaceFillOnlyTheirView) {
  const Tensor x = changed({5}, [](const Tensor& base) {
    base[0].bernoulli_(1);
    base[1].bernoulli_(base[0] - 1);
    base[2].random_(7, 8);
    base[3].exponential_().sign_().lerp_(base[2], 0.5).addcmul_(base[2], base[2], {.value = 2});
  });
  EXPECT_VALUES(x, 1, 0, 7, 102, 4);
}

TEST_P(Aliasing, AnIndexOutOfRangeLeavesTheTensorAsItWas) {
  const Tensor x = floats({1, 2, 3, 4}).view({2, 2});
  const Tensor good = tensor({0, 1}, here());
  const Tensor bad = tensor({0, 2}, here());
  const auto fails = [&](const std::function<Tensor()>& body) { jit(body)().to_vector<float>(); };
  EXPECT_ERROR(fails([&] { return x.index_put_({good, bad}, 9); }),
               "index_put: the index 2 is out of range for dimension 1, of size 2");
  EXPECT_ERROR(fails([&] { return x.index_add_(0, bad, x); }), "index_add: the index 2 is out of");
  EXPECT_ERROR(fails([&] { return x.copy_(embedding(bad, x)); }),
               "embedding: the id 2 is out of range for a table of 2 rows");
  EXPECT_VALUES(x, 1, 2, 3, 4);
}

INSTANTIATE_TEST_SUITE_P(, Aliasing, testing::Values(kEagerOnCpu, kJitOnCpu, kJitOnCuda),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
