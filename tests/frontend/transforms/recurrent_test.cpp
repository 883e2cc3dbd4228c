// The recurrent layers on each device. `./dev parity modules` holds them to PyTorch's.
#include <vector>

#include "tests/frontend/modes.h"

namespace weft {
namespace {

class Recurrence : public test::ModeTest {};

TEST_P(Recurrence, ALayerIsItsCellInALoop) {
  nn::LSTM layer(3, 20);
  nn::LSTMCell cell(3, 20);
  for (const auto& [name, value] : cell.state_dict())
    value.copy_(layer.state_dict().at(name + "_l0"));
  layer.to(device());
  cell.to(device());
  const Tensor x = randn({5, 2, 3}, here());
  const auto [outputs, last] = jit([&] {
    auto result = layer(x);
    (result.first.sum() + square(result.second.c).sum()).backward();
    return result;
  })();
  nn::LSTMState state;
  Tensor loss = zeros({}, here());
  for (std::int64_t t = 0; t < 5; ++t) {
    state = cell(x[t], state);
    loss = loss + state.h.sum();
    EXPECT_TRUE(allclose(outputs[t], state.h, {.atol = 1e-6}));
  }
  (loss + square(state.c).sum()).backward();
  EXPECT_TRUE(allclose(last.c[0], state.c, {.atol = 1e-6}));
  for (std::size_t i = 0; i < 4; ++i)
    EXPECT_TRUE(allclose(layer.parameters()[i].grad(), cell.parameters()[i].grad(), {.atol = 1e-5}))
        << i;
}

TEST_P(Recurrence, EachSequenceEndsAtItsOwnLength) {
  nn::GRU gru(2, 3, {.num_layers = 2, .batch_first = true, .bidirectional = true});
  gru.to(device());
  const Tensor x = randn({2, 4, 2}, here());
  x[1].narrow(0, 2, 2).fill_(NAN);
  const auto [outputs, last] = jit([&] { return gru(x, {}, {.lengths = tensor({4, 2})}); })();
  const auto [alone, its_last] = gru(x[1].narrow(0, 0, 2));
  EXPECT_TRUE(allclose(outputs[1], cat({alone, zeros({2, 6}, here())}), {.atol = 1e-6}));
  EXPECT_TRUE(allclose(last.select(1, 1), its_last, {.atol = 1e-6}));
  outputs.sum().backward();
  for (const Tensor& parameter : gru.parameters())
    EXPECT_TRUE(isfinite(parameter.grad()).all().item<bool>());
  EXPECT_ERROR(gru(x, {}, {.lengths = tensor({5, 2})}).first.sum().item<float>(),
               "lengths must be from 0 to the number of steps, but has 5");
}

TEST_P(Recurrence, TrainsUnderAutocast) {
  nn::LSTM lstm(4, 8);
  lstm.to(device());
  const Tensor x = randn({3, 2, 4}, here());
  const Tensor narrow = jit([&] {
    const AutocastGuard autocast(DType::BFloat16);
    Tensor outputs = lstm(x).first;
    outputs.sum().backward();
    return outputs;
  })();
  EXPECT_TRUE(allclose(narrow.to(DType::Float32), lstm(x).first, {.atol = 0.02}));
  EXPECT_EQ(lstm.weights[0].weight_hh.grad().dtype(), DType::Float32);
}

WEFT_IN_EVERY_MODE(Recurrence);

TEST(RecurrentLayers, PartsOfABatchGiveTheSameOnSeveralThreads) {
  const nn::LSTM lstm(16, 64);
  const Tensor x = randn({50, 64, 16}).requires_grad_();
  const auto gradient = jit([&] { return autograd::grad({square(lstm(x).first).sum()}, {x})[0]; });
  const int threads = get_num_threads();
  set_num_threads(1);
  const Tensor expected = gradient();
  set_num_threads(4);
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(allclose(gradient(), expected, {.atol = 1e-5}));
  set_num_threads(threads);
  EXPECT_NE(gradient.explain().find("in 4 parts"), std::string::npos);
}

TEST(RecurrentLayers, TheTwoDirectionsRunSideBySide) {
  const nn::LSTM lstm(16, 64, {.num_layers = 2, .bidirectional = true});
  const int threads = get_num_threads();
  for (const std::int64_t batch : {1, 8, 64}) {
    const Tensor x = randn({30, batch, 16}).requires_grad_();
    const auto gradient_of = [&] { return autograd::grad({square(lstm(x).first).sum()}, {x})[0]; };
    const Tensor expected = gradient_of();
    const auto gradient = jit(gradient_of);
    for (const int count : {1, 2, 3, 8}) {
      set_num_threads(count);
      EXPECT_TRUE(allclose(gradient(), expected, {.atol = 1e-5})) << batch << ", " << count;
    }
    set_num_threads(threads);
    // A loop with company needs no second part.
    EXPECT_EQ(gradient.explain().find("in 2 parts"), std::string::npos) << gradient.explain();
  }
}

TEST(RecurrentLayers, NameWhatIsWrong) {
  const nn::LSTM lstm(3, 4);
  EXPECT_ERROR(lstm(ones({5, 2, 2})), "LSTM: input [5, 2, 2] must have input_size=3 features");
  EXPECT_ERROR(lstm(ones({5, 2, 3}), {.c = ones({2, 4})}),
               "the cell state must be [1, 2, 4], but is [2, 4]");
  EXPECT_ERROR(nn::GRU(3, 4, {.proj_size = 2}), "only an LSTM has a proj_size");
  EXPECT_ERROR(nn::GRUCell(3, 4)(ones({1, 1, 3})), "GRUCell: input must have 1 or 2 dimensions");
}

}  // namespace
}  // namespace weft
