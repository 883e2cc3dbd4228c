#include <array>
#include <limits>
#include <sstream>
#include <type_traits>

#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/tensor_impl.h"
#include "tests/frontend/modes.h"

namespace weft {
namespace {

static_assert(!std::is_assignable_v<Tensor, Tensor>, "x[0] = y must not compile");

template <typename T>
concept IsDimOfSum = requires(Tensor x, T dim) { x.sum(dim); };
template <typename T>
concept IsDimOfNorm =
    requires(Tensor x, T dim) { x.norm(dim); } || requires(Tensor x, T dim) { norm(x, dim); };
static_assert(IsDimOfSum<int> && !IsDimOfSum<bool> && !IsDimOfSum<double>);
static_assert(IsDimOfNorm<Dims> && !IsDimOfNorm<int>, "PyTorch's x.norm(2) means p");

Tensor counting(const Shape& shape) {
  return arange(shape.numel(), {.dtype = DType::Float32}).reshape(shape).clone();
}

std::uint64_t buffer_of(const Tensor& tensor) {
  return detail::impl_of(tensor, "test").cell->value->storage().buffer->serial();
}

TEST(HostValues, LiteralsFollowPythonAndVectorsKeepTheirType) {
  EXPECT_EQ(tensor({1.5, 2.5}).dtype(), DType::Float32);
  EXPECT_EQ(tensor({1, 2}).dtype(), DType::Int64);
  EXPECT_EQ(tensor(true).dtype(), DType::Bool);
  EXPECT_EQ(tensor(std::vector<double>{1}).dtype(), DType::Float64);
  EXPECT_EQ(tensor({{1, 2, 3}, {4, 5, 6}}).shape(), (Shape{2, 3}));
  EXPECT_EQ(tensor(0.1, {.dtype = DType::Float64}).item<double>(), 0.1);
  EXPECT_EQ(tensor(std::vector{true, false}).to_vector<bool>(), (std::vector{true, false}));
  EXPECT_TRUE(tensor(std::vector<float>{}).to_vector<float>().empty());
}

TEST(HostValues, BadArgumentsAreNamed) {
  EXPECT_ERROR(tensor({{1, 2}, {3}}), "a later one has 1");
  EXPECT_ERROR(ones({2}).item<float>(),
               "item: expected 1 element, but the tensor float32[2] has 2");
  EXPECT_ERROR(from_host(nullptr, {2}, DType::Float32), "the pointer is null");
  EXPECT_ERROR(from_host("", {-1}, DType::Int8), "negative size");
  EXPECT_ERROR(from_host("", {1LL << 40, 1LL << 40}, DType::Int8), "too large");
  EXPECT_ERROR(tensor({1, 2}, {.requires_grad = true}), "only a floating-point tensor");
  EXPECT_ERROR(Tensor().shape(), "the tensor is undefined");
  EXPECT_ERROR(ones({1}) + Tensor(), "undefined");
  EXPECT_ERROR(ones({1}).to(Device::cuda(99)), "cuda:99");
  EXPECT_ERROR(ones({1}, {.device = Device::cuda(99)}), "cuda:99");
}

TEST(HostValues, BorrowedMemoryIsReadInPlaceAndNeverWritten) {
  std::array<float, 4> memory{0, 1, 2, 3};
  const Tensor x = borrow(memory.data() + 1, {3});
  const Tensor copy = x.clone();
  memory[1] = 10;
  EXPECT_VALUES(x * 2, 20, 4, 6);
  EXPECT_VALUES(copy, 1, 2, 3);
  x.add_(1);
  EXPECT_VALUES(x, 11, 3, 4);
  EXPECT_EQ(memory, (std::array<float, 4>{0, 10, 2, 3}));

  std::array<double, 3> out{};
  x.copy_to(std::span(out));
  EXPECT_EQ(out, (std::array<double, 3>{11, 3, 4}));
  EXPECT_ERROR(x.copy_to(std::span(memory)), "expected 4 elements");
}

TEST(HostValues, MemoryBorrowedInsideJitNeedNotOutliveTheBody) {
  const auto f = jit([] {
    std::vector<float> memory{1, 2};
    Tensor y = borrow(memory.data(), {2}) * 2;
    memory.assign(2, 0);
    return y;
  });
  EXPECT_VALUES(f(), 2, 4);
}

TEST(Dims, MayBeOneInteger) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(x.sum(0).to_vector<int>(), (std::vector{3, 5, 7}));
  EXPECT_EQ(x.argmax(-1, {.keepdim = true}).shape(), (Shape{2, 1}));
  EXPECT_EQ(x.norm({0}).shape(), Shape{3});
}

TEST(Views, ShowTheRightElements) {
  const Tensor x = counting({2, 3});
  EXPECT_VALUES(x.t(), 0, 3, 1, 4, 2, 5);
  EXPECT_VALUES(x.slice(1, -3, 100, 2), 0, 2, 3, 5);
  EXPECT_VALUES(x.narrow(1, -2, 1), 1, 4);
  EXPECT_VALUES(x[-1][1], 4);
  EXPECT_VALUES(x[0].expand({2, -1}), 0, 1, 2, 0, 1, 2);
  EXPECT_EQ(x.slice(0, 2, 1).shape(), (Shape{0, 3}));
  EXPECT_EQ(x.unsqueeze(-1).unsqueeze(1).shape(), (Shape{2, 1, 3, 1}));
  EXPECT_EQ(x.view({1, -1, 1}).squeeze().shape(), Shape{6});
  EXPECT_EQ(counting({2, 3, 4}).permute({-1, 0, 1}).flatten(1).shape(), (Shape{4, 6}));
}

TEST(Views, ReshapeAliasesWherePyTorchDoes) {
  const Tensor x = counting({2, 3, 4});
  EXPECT_TRUE(x.reshape({6, 4}).is_alias_of(x));
  EXPECT_TRUE(x.permute({2, 0, 1}).reshape({2, 2, 6}).is_alias_of(x));
  EXPECT_TRUE(x.slice(2, 0, 4, 2).reshape({12}).is_alias_of(x));
  EXPECT_TRUE(x.slice(2, 0, 3).reshape({6, 1, 3}).is_alias_of(x));
  EXPECT_FALSE(x.slice(2, 0, 3).reshape({18}).is_alias_of(x));
  EXPECT_FALSE(x.transpose(0, 1).reshape({6, 4}).is_alias_of(x));
  EXPECT_ERROR(x.transpose(0, 1).view({24}), "use reshape()");
  EXPECT_TRUE(x[1].is_contiguous());
  EXPECT_FALSE(x.select(2, 0).is_contiguous());
  EXPECT_TRUE(x.transpose(0, 2).contiguous().is_contiguous());
}

TEST(Views, BadArgumentsAreNamed) {
  const Tensor x = counting({2, 3});
  EXPECT_ERROR(x.reshape({4, -1}), "does not fit the 6 elements");
  EXPECT_ERROR(x.reshape({-1, -1}), "only one size");
  EXPECT_ERROR(x.reshape({-2, -3}), "negative size");
  EXPECT_ERROR(x.permute({0, 0}), "repeats dimension 0");
  EXPECT_ERROR(x.transpose(0, 2), "dimension 2 is out of range");
  EXPECT_ERROR(x.expand({4, 3}), "only a size of 1");
  EXPECT_ERROR(x.slice(0, 0, 2, 0), "step must be positive");
  EXPECT_ERROR(x.narrow(1, 2, 2), "do not fit");
  EXPECT_ERROR(x[2], "index 2 is out of range");
  EXPECT_ERROR(x[0][0][0], "no dimensions");
}

TEST(Views, ManyViewsOfViewsAreFreedWithoutRecursion) {
  Tensor x = counting({2, 3});
  for (int i = 0; i < 100'001; ++i) x = x.t();
  EXPECT_EQ(x.shape(), (Shape{3, 2}));
}

class Writes : public test::ModeTest {};

TEST_P(Writes, GoThroughEveryKindOfView) {
  const Tensor x = zeros({2, 3}, here());
  const Tensor row = x[1];
  jit([&] {
    x.t()[2].add_(1);
    x.view({3, 2}).slice(0, 0, 3, 2).add_(10);
    x.unsqueeze(0).permute({1, 2, 0})[1].mul_(2);
    x.detach().expand({1, 2, 3})[0][0][0].fill_(7);
  })();
  EXPECT_VALUES(x, 7, 10, 1, 0, 20, 22);
  EXPECT_VALUES(row, 0, 20, 22);
}

TEST_P(Writes, ReadAnOverlappingSourceFirst) {
  const Tensor x = floats({1, 2, 3, 4});
  jit([&] { x.slice(0, 1).copy_(x.slice(0, 0, 3)); })();
  EXPECT_VALUES(x, 1, 1, 2, 3);
}

TEST_P(Writes, KeepTheBufferAndItsLayout) {
  const Layout layout = Layout::channels_last(3);
  const Tensor x = dispatch::with_layout(counting({2, 2, 2}).to(device()), layout);
  const std::uint64_t buffer = buffer_of(x);
  jit([&] { x.mul_(2).add_(1); })();
  EXPECT_VALUES(x, 1, 3, 5, 7, 9, 11, 13, 15);
  jit([&] { x.copy_(tensor({1, 2})); })();
  EXPECT_VALUES(x, 1, 2, 1, 2, 1, 2, 1, 2);
  EXPECT_EQ(buffer_of(x), buffer);
  EXPECT_EQ(dispatch::layout_of(x), layout);
  EXPECT_EQ(dispatch::layout_of(zeros_like(x)), layout);
  EXPECT_EQ(dispatch::layout_of(x.to(Device::cpu(), DType::Float64)), layout);
}

TEST_P(Writes, LeaveCopiesAndSourcesAlone) {
  const Tensor a = floats({1, 2});
  const Tensor b = floats({3, 4});
  const Tensor before = jit([&] {
    Tensor old = a.clone();
    a.copy_(b);
    b.copy_(old);
    a.add_(10);
    return old;
  })();
  b.add_(100);
  EXPECT_VALUES(a, 13, 14);
  EXPECT_VALUES(b, 101, 102);
  EXPECT_VALUES(before, 1, 2);
}

TEST_P(Writes, ThatAreRefusedChangeNothing) {
  const Tensor x = tensor({1, 2}, here());
  jit([&] {
    EXPECT_ERROR(x.div_(2), "div_: a float32 result cannot be written to a tensor of int64");
    EXPECT_ERROR(x.add_(x.expand({2, 2})), "the result has the shape [2, 2]");
    EXPECT_ERROR(x.expand({2, 2}).zero_(), "repeats elements");
    EXPECT_ERROR(x.copy_(ones({3})), "does not broadcast");
    EXPECT_ERROR(x.normal_(), "floating-point");
  })();
  EXPECT_VALUES(x, 1, 2);
}

TEST_P(Writes, MovingALeafKeepsItsCellAndGradient) {
  const Tensor w = tensor({1.F, 2.F}).requires_grad_();
  const Tensor shared = w.detach();
  (w * w).sum().backward();
  dispatch::move_in_place(w, device(), DType::Float64);
  EXPECT_EQ(shared.dtype(), DType::Float64);
  EXPECT_EQ(w.grad().device(), device());
  (w * w).sum().backward();
  EXPECT_VALUES(w.grad(), 4, 8);
}

WEFT_IN_EVERY_MODE(Writes);

TEST(Printing, FollowsPyTorch) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(to_string(tensor({{1.F, -20.F}, {0.F, 4.F}})),
            "tensor([[  1., -20.],\n        [  0.,   4.]])");
  EXPECT_EQ(to_string(tensor({0.5F, kInfinity, std::nanf("")})),
            "tensor([0.5000,    inf,    nan])");
  EXPECT_EQ(to_string(tensor({1e-5F, 1.F})), "tensor([1.0000e-05, 1.0000e+00])");
  EXPECT_EQ(to_string(tensor(3, {.dtype = DType::Int8})), "tensor(3, dtype=int8)");
  EXPECT_EQ(to_string(arange(2000)), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])");
  EXPECT_EQ(to_string(zeros({0, 2})), "tensor([], size=[0, 2])");
  EXPECT_EQ(to_string(zeros({2, 1, 1})), "tensor([[[0.]],\n\n        [[0.]]])");
  std::ostringstream out;
  out << tensor(2.F).requires_grad_().exp().sum();
  EXPECT_EQ(out.str(), "tensor(7.3891, grad_fn=sum)");
}

}  // namespace
}  // namespace weft
