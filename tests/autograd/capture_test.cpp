#include "autograd/capture.h"

#include "frontend/tensor/tensor_impl.h"
#include "tests/frontend/modes.h"
#include "tracer/ir/expand.h"

namespace weft {
namespace {

using autograd::Variable;

// The identity transformation: `function` is captured, and its graph applied as one op.
Tensor through_graph(const std::function<Tensor(Tensor)>& function, const Tensor& x) {
  const ir::TensorType type{x.dtype(), x.shape()};
  Tensor result;
  detail::current_trace().batch([&] {
    auto captured = autograd::Capture::run({&type, 1}, x.device(), [&](std::vector<Variable> in) {
      return std::vector{detail::read(function(detail::make_tensor(in[0])), "test")};
    });
    const Variable argument = detail::read(x, "test");
    result = detail::make_tensor(
        apply(*ir::graph_op("whole", captured.graph), captured, {&argument, 1}, x.device())[0]);
  });
  return result;
}

class Capture : public test::ModeTest {};

TEST_P(Capture, TakesOutsideValuesAndNumbersAsInputs) {
  const Tensor w = leaf({2, 5});
  const Tensor x = leaf({3});
  const auto f = jit([&](double k) {
    const Tensor pending = w * 1;
    const auto body = [&](Tensor a) {
      a.mul_(pending[0]);
      return a * k + a.detach() * w[1].detach() + w[1];
    };
    Tensor y = through_graph(body, x);
    EXPECT_EQ(y.grad_fn().op_type_name(), "whole");
    y.backward();
    return y;
  });
  EXPECT_VALUES(f(0), 35);
  w.set_grad({});
  x.set_grad({});
  EXPECT_VALUES(f(10), 95);
  EXPECT_VALUES(x.grad(), 20);
  EXPECT_VALUES(w.grad(), 30, 1);
}

TEST_P(Capture, ComposesWithGradAndItself) {
  const auto cube = [](Tensor x) { return through_graph([&](Tensor a) { return a * a * x; }, x); };
  const auto slope = [&](Tensor x) { return through_graph(grad(cube), x); };
  EXPECT_VALUES(jit(slope)(floats({2})), 12);
  EXPECT_VALUES(jit(grad(slope))(floats({3})), 18);
}

TEST_P(Capture, MayRunTheBackwardPassOfAnOuterTape) {
  const Tensor x = leaf({2});
  jit([&] {
    const Tensor y = x * x * x;
    const auto pull = [&](Tensor v) {
      return autograd::grad({y}, {x}, {.grad_outputs = {v}, .create_graph = true})[0];
    };
    through_graph(pull, floats({10})).backward();
  })();
  EXPECT_VALUES(x.grad(), 120);
}

INSTANTIATE_TEST_SUITE_P(, Capture, testing::Values(test::kEagerOnCpu, test::kJitOnCpu),
                         testing::PrintToStringParamName());

struct Doubled : autograd::Function<Doubled> {
  Tensor forward(const Tensor& x) { return x; }
  Tensor backward(const Tensor& gradient) { return gradient * 2; }
};

TEST(CaptureLimits, AreErrors) {
  const Tensor x = ones({1});
  Tensor escaped;
  EXPECT_ERROR(through_graph([](Tensor a) { return a * a.item<float>(); }, x), "cannot read");
  EXPECT_ERROR(through_graph([&](Tensor a) { return x.add_(a); }, x), "only its own results");
  EXPECT_VALUES(through_graph([&](Tensor a) { return escaped = a * x.item<float>(); }, x), 1);
  EXPECT_ERROR(escaped.item<float>(), "escaped");

  const auto doubled = [](Tensor a) { return Doubled::apply(a); };
  EXPECT_VALUES(through_graph(grad(doubled), x), 2);
  EXPECT_ERROR(through_graph(doubled, ones({1}).requires_grad_()), "custom function");
}

}  // namespace
}  // namespace weft
