// scan() against the same loop written out, and how few programs it takes.
#include <tuple>
#include <utility>
#include <vector>

#include "tests/frontend/modes.h"

namespace weft {
namespace {

class Scanning : public test::ModeTest {
 protected:
  static Tensor drawn(const Shape& shape) {
    return (randn(shape, {.dtype = DType::Float64, .device = device()}) * 0.5).requires_grad_();
  }
};

using Pair = std::pair<Tensor, Tensor>;
using Body = std::function<Pair(const Tensor&, const Tensor&)>;

Pair looped(const Body& body, const Tensor& first, const Tensor& xs, bool reverse) {
  return scan(body, first, xs, {.reverse = reverse});
}

Pair written_out(const Body& body, const Tensor& first, const Tensor& xs, bool reverse) {
  Tensor carry = first;
  std::vector<Tensor> ys(xs.size(0));
  for (std::int64_t i = 0; i < xs.size(0); ++i) {
    const std::int64_t t = reverse ? xs.size(0) - 1 - i : i;
    std::tie(carry, ys[t]) = body(carry, xs[t]);
  }
  return {carry, stack(ys)};
}

// A loss through either kind of loop, whose body uses `w` from around it.
auto loss_by(decltype(looped)* loop, bool reverse = false) {
  return [=](const Tensor& w, const Tensor& first, const Tensor& xs) {
    const auto [last, ys] = loop(
        [&](const Tensor& h, const Tensor& x) {
          const Tensor next = tanh(matmul(h, w) + matmul(x, w.t()));
          return Pair(next, (next * x).sum({-1}));
        },
        first, xs, reverse);
    return sin(last).sum() + square(ys).sum();
  };
}

void expect_close(const std::vector<Tensor>& ours, const std::vector<Tensor>& expected) {
  ASSERT_EQ(ours.size(), expected.size());
  for (std::size_t i = 0; i < ours.size(); ++i) {
    EXPECT_TRUE(allclose(ours[i], expected[i], {.rtol = 1e-10, .atol = 1e-11}))
        << i << ours[i] << expected[i];
  }
}

TEST_P(Scanning, HasTheValuesAndTwoDerivativesOfTheLoopWrittenOut) {
  const std::vector<Tensor> inputs = {drawn({3, 3}), drawn({2, 3}), drawn({4, 2, 3})};
  for (const bool reverse : {false, true}) {
    const auto results = jit([&](decltype(looped)* loop) {
      const Tensor loss = loss_by(loop, reverse)(inputs[0], inputs[1], inputs[2]);
      std::vector<Tensor> all = autograd::grad({loss}, inputs, {.create_graph = true});
      const Tensor size = square(all[0]).sum() + square(all[1]).sum() + square(all[2]).sum();
      for (const Tensor& second : autograd::grad({size}, inputs)) all.push_back(second);
      all.push_back(loss);
      return all;
    });
    expect_close(results(looped), results(written_out));
  }
}

TEST_P(Scanning, GoesThroughVmapAndJvp) {
  const Tensor w = drawn({2, 3, 3});
  const Tensor first = drawn({2, 3});
  const Tensor xs = drawn({4, 2, 3});
  const auto results = jit([&](decltype(looped)* loop) {
    const auto of_w = [&](const Tensor& each) { return loss_by(loop)(each, first, xs); };
    const auto of_first = [&](const Tensor& each) {
      return loss_by(loop)(w[0], each, xs.select(1, 0));
    };
    return std::vector{vmap(grad(of_w))(w), vmap(of_first)(first), jvp(of_w, w[0], w[1]).second};
  });
  expect_close(results(looped), results(written_out));
}

TEST_P(Scanning, Nests) {
  const std::vector<Tensor> inputs = {drawn({2}), drawn({3, 4, 2}), drawn({2})};
  const auto results = jit([&](decltype(looped)* loop) {
    const Body inner = [&](const Tensor& h, const Tensor& x) {
      return Pair(sin(h * inputs[2] + x), h);
    };
    const Body outer = [&](const Tensor& h, const Tensor& rows) {
      return loop(inner, h, rows, true);
    };
    const auto [last, ys] = loop(outer, inputs[0], inputs[1], false);
    std::vector<Tensor> all = autograd::grad({last.sum() + square(ys).sum()}, inputs);
    all.push_back(ys);
    return all;
  });
  expect_close(results(looped), results(written_out));
}

TEST_P(Scanning, TakesTreesNoSequenceAndNoSteps) {
  const auto fibonacci = jit([&](std::int64_t steps) {
    const auto body = [](const Pair& last, std::nullptr_t) {
      return std::pair(Pair(last.second, last.first + last.second), last.first);
    };
    return scan(body, Pair(zeros({}, here()), ones({}, here())), nullptr, {.length = steps});
  });
  const auto [pair, all] = fibonacci(7);
  EXPECT_VALUES(all, 0, 1, 1, 2, 3, 5, 8);
  EXPECT_VALUES(pair.second, 21);
  EXPECT_EQ(fibonacci(0).second.shape(), Shape{0});
  EXPECT_VALUES(fibonacci(0).first.second, 1);
}

TEST_P(Scanning, DrawsAnewInEachStepAndTheBackwardSeesTheSameDraws) {
  const Tensor xs = ones({6, 64}, here()).requires_grad_();
  const auto dropped = jit([&] {
    const auto body = [](std::nullptr_t, const Tensor& x) {
      return std::pair(nullptr, dropout(x, 0.5));
    };
    Tensor ys = scan(body, nullptr, xs).second;
    xs.set_grad({});
    ys.sum().backward();
    return ys;
  });
  const Tensor first = dropped();
  EXPECT_TRUE(equal(first, xs.grad()));
  EXPECT_FALSE(equal(first[0], first[1]));
  EXPECT_FALSE(equal(first, dropped()));
  EXPECT_EQ(dropped.stats().programs, if_jitted(1));
}

TEST_P(Scanning, ACheckInTheBodyFailsTheCall) {
  const Tensor table = floats({1, 2, 3});
  const auto total = jit([&](const Tensor& places) {
    const auto body = [&](const Tensor& sum, const Tensor& place) {
      return std::pair(sum + index_select(table, 0, place), nullptr);
    };
    return scan(body, zeros({1}, here()), places).first.clone();
  });
  EXPECT_VALUES(total(tensor({{0}, {2}}, here())), 4);
  EXPECT_ERROR(total(tensor({{0}, {7}}, here())).sum().item<float>(), "index 7");
}

TEST_P(Scanning, AnyNumberOfStepsTakesTwoPrograms) {
  const Tensor w = drawn({3, 3});
  const Tensor first = drawn({2, 3});
  const auto gradient =
      jit([&](const Tensor& xs) { return autograd::grad({loss_by(looped)(w, first, xs)}, {w}); });
  for (const std::int64_t steps : {5, 7, 11, 40, 13}) {
    const Tensor xs = drawn({steps, 2, 3}).detach();
    expect_close(gradient(xs), autograd::grad({loss_by(written_out)(w, first, xs)}, {w}));
  }
  EXPECT_EQ(gradient.stats().programs, if_jitted(2));
}

WEFT_IN_EVERY_MODE(Scanning);

TEST(Scan, RowsThatNeverMeetRunApartOnAnyNumberOfThreads) {
  const TensorOptions wide{.dtype = DType::Float64};
  const Tensor w = randn({64, 64}, wide) / 8;  // As many rows as the batch has.
  const Tensor first = randn({64, 64}, wide);
  const Tensor xs = randn({3, 64, 64}, wide);
  const Body apart = [&](const Tensor& h, const Tensor& x) {
    return Pair(softmax(matmul(h, w) + x, 1) + first, h.sum({1}));
  };
  const Body together = [&](const Tensor& h, const Tensor& x) {
    return Pair(matmul(w, h) + x, h.sum({1}));
  };
  for (const Body* body : {&apart, &together}) {
    const auto run = jit([&] { return looped(*body, first, xs, false); });
    const Pair expected = written_out(*body, first, xs, false);
    const int threads = get_num_threads();
    for (const int count : {1, 3, threads}) {
      set_num_threads(count);
      const auto [last, ys] = run();
      expect_close({last, ys}, {expected.first, expected.second});
    }
    EXPECT_EQ(run.explain().find("in 4 parts") != std::string::npos, body == &apart)
        << run.explain();
  }
}

TEST(Scan, PartsOnOneThreadMultiplyByTheirOwnWeights) {
  const TensorOptions wide{.dtype = DType::Float64};
  const Tensor w = randn({4, 64, 64}, wide) / 8;  // A matrix for each row of the batch.
  const Tensor first = randn({4, 16, 64}, wide);
  const Tensor xs = randn({3, 4, 16, 64}, wide);
  const Body body = [&](const Tensor& h, const Tensor& x) {
    return Pair(tanh(matmul(h, w) + x), h.sum({1}));
  };
  const auto run = jit([&] { return looped(body, first, xs, false); });
  const Pair expected = written_out(body, first, xs, false);
  const int threads = get_num_threads();
  for (const int count : {1, threads}) {
    set_num_threads(count);
    const auto [last, ys] = run();
    expect_close({last, ys}, {expected.first, expected.second});
  }
  EXPECT_NE(run.explain().find("in 2 parts"), std::string::npos) << run.explain();
}

TEST(Scan, NamesWhatIsWrong) {
  const auto grows = [](const Tensor& carry, const Tensor& x) { return Pair(cat({carry, x}), x); };
  EXPECT_ERROR(scan(grows, ones({2}), ones({3, 1})),
               "tensor 0 of the carry is float32[2], but the body makes it float32[3]");
  EXPECT_ERROR(scan(grows, ones({2}), ones({})), "has no dimension");
  EXPECT_ERROR(scan(grows, ones({2}), ones({3, 1}), {.length = 4}), "there are 4 steps");
  const auto reads = [](const Tensor& carry, const Tensor& x) {
    return Pair(carry * x.item<float>(), x);
  };
  EXPECT_ERROR(scan(reads, ones({2}), ones({3})), "scan");
}

}  // namespace
}  // namespace weft
