// Weights that the CPU keeps packed between calls are never stale, and cost no memory for long.
#include <gmock/gmock.h>

#include <dlpack/dlpack.h>

#include <functional>
#include <vector>

#include "frontend/tensor/jit_state.h"
#include "tests/frontend/modes.h"

#if WEFT_WITH_CPU
namespace weft::test {
namespace {

class PackedWeights : public ModeTest {
 protected:
  PackedWeights() { set_tuning_enabled(false); }

  static std::size_t allocated() { return memory_stats(Device::cpu()).allocated_bytes; }

  // Through the calls that find, make and use the packed weights.
  static void expect_always(const std::function<Tensor()>& call, const Tensor& wanted) {
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(equal(call(), wanted)) << "call " << i;
  }

  static Tensor small_integers(const Shape& shape) {
    return randint(-2, 3, shape).to(DType::Float32);
  }

  NoGradGuard no_grad_;
  // Every algorithm gives these sums exactly, in bfloat16 too.
  Tensor x_ = small_integers({1, 32, 6, 6});
  Tensor weight_ = small_integers({64, 32, 1, 1});
};
INSTANTIATE_TEST_SUITE_P(, PackedWeights, testing::Values(kJitOnCpu),
                         testing::PrintToStringParamName());

TEST_P(PackedWeights, FollowEveryKindOfChange) {
  const auto jitted_negation = jit([&] { weight_.neg_(); });
  const std::vector<std::function<void()>> changes = {
      [&] { weight_.neg_(); },
      [&] { weight_[3].zero_(); },
      [&] { jitted_negation(); },
      [&] { weight_.copy_(small_integers(weight_.shape())); },
      [&] { weight_ = small_integers(weight_.shape()); },
      [&] { empty_cache(Device::cpu()); }};
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    const auto layer = [&] { return conv2d(x_.to(dtype), weight_.to(dtype)); };
    const auto jitted = jit(layer);
    for (const auto& change : changes) {
      expect_always([&] { return jitted(); }, layer());
      change();
    }
    EXPECT_THAT(jitted.explain(), testing::HasSubstr("constant"));
  }
}

TEST_P(PackedWeights, DependOnTheNumbersOfEachCall) {
  const auto layer = [&](int scale) { return conv2d(x_, weight_ * scale); };
  const auto jitted = jit(layer);
  for (const int scale : {2, 3}) expect_always([&] { return jitted(scale); }, layer(scale));
}

TEST_P(PackedWeights, ArePackedOnceWhenTiedOrScaled) {
  const Tensor weight = small_integers({128, 128});
  Tensor scales = small_integers({128, 1});
  const Tensor x = small_integers({20, 128});
  const std::size_t weight_bytes = weight.numel() * sizeof(float);
  const std::vector<std::function<Tensor()>> models = {
      [&] { return linear(relu(linear(x, weight)), weight); },
      [&] { return linear(x, weight * 2); },
      [&] { return linear(relu(linear(x, weight * scales)), weight * scales); }};
  for (const auto& model : models) {
    const Tensor wanted = model();
    empty_cache(Device::cpu());
    const std::size_t before = allocated();
    const auto jitted = jit(model);
    expect_always([&] { return jitted(); }, wanted);
    EXPECT_EQ(allocated(), before + weight_bytes);
    for (const auto& launch : detail::last_report(jitted).launches)
      EXPECT_EQ(launch.kind, "matmul");
  }

  const auto jitted = jit(models.back());
  for (int change = 0; change < 3; ++change) {
    expect_always([&] { return jitted(); }, models.back()());
    scales[change].add_(1);
  }
}

// Every result is held, so that no buffer comes back with the right contents by chance.
TEST_P(PackedWeights, AreRightWhenOtherResultsShareTheirKernels) {
  const Tensor weight = small_integers({64, 64});
  const Tensor other = small_integers({64, 64});
  const Tensor x = small_integers({32, 64});
  const Tensor first = small_integers({64});
  const Tensor second = small_integers({64});
  const Tensor rows = tensor({3, 3, 9});
  const std::vector<std::function<std::vector<Tensor>()>> models = {
      [&] {
        const Tensor y = matmul(x, weight);
        return std::vector{relu(y), y.reshape({-1}) + x.reshape({-1})};
      },
      [&] {
        const Tensor a = abs(first);
        const Tensor y = matmul(x, weight * a);
        const Tensor b = abs(second);
        return std::vector{a, b, matmul(y, other * b)};
      },
      [&] {
        const Tensor tripled = weight * 3;
        const Tensor added = weight.index_add(0, rows, other.narrow(0, 0, 3));
        return std::vector{tripled, matmul(x, added), matmul(-x, added)};
      }};
  for (const auto& model : models) {
    const auto jitted = jit(model);
    const std::vector<std::vector<Tensor>> calls = {jitted(), jitted(), jitted()};
    const std::vector<Tensor> wanted = model();
    for (const std::vector<Tensor>& found : calls) {
      for (std::size_t i = 0; i < wanted.size(); ++i) EXPECT_TRUE(equal(found[i], wanted[i])) << i;
    }
  }
}

TEST_P(PackedWeights, AreNotKeptWiderThanTheirSource) {
  const Tensor narrow = randint(-2, 3, {512, 512}).to(DType::Int8);
  const Tensor scales = small_integers({512, 1});
  const Tensor x = small_integers({20, 512});
  const std::vector<std::function<Tensor()>> models = {
      [&] { return linear(x, narrow.to(DType::Float32)); },
      [&] { return linear(x, narrow.to(DType::Float32) * scales); }};
  for (const auto& model : models) {
    const Tensor wanted = model();
    empty_cache(Device::cpu());
    const std::size_t before = allocated();
    const auto jitted = jit(model);
    expect_always([&] { return jitted(); }, wanted);
    EXPECT_LE(allocated(), before + narrow.numel());
  }
}

TEST_P(PackedWeights, OfEverChangingScalesStayBounded) {
  const Tensor weight = small_integers({256, 256});
  const Tensor x = small_integers({20, 256});
  const auto jitted = jit([&](int scale) { return linear(x, weight * scale); });
  const std::size_t before = allocated();
  for (int call = 0; call < 200; ++call) jitted(2 + call / 2);
  EXPECT_LE(allocated(), before + 12 * weight.numel() * sizeof(float));
}

TEST_P(PackedWeights, AreToldApartByHowTheyAreMade) {
  const Tensor square = small_integers({64, 64});
  const Tensor x = small_integers({20, 64});
  const std::vector<std::function<Tensor()>> products = {
      [&] { return matmul(x, square); },
      [&] { return matmul(x, square.t()); },
      [&] { return matmul(x, -square); },
      [&] { return matmul(x, abs(square)); },
      [&] { return matmul(x, square.flip({0})); },
      [&] { return matmul(x.reshape({40, 32}), square.reshape({32, 128})); }};
  for (const auto& product : products) {
    const auto jitted = jit(product);
    expect_always([&] { return jitted(); }, product());
  }
}

TEST_P(PackedWeights, AreNotKeptFromMemoryThatOthersCanWrite) {
  std::vector<float> outside(static_cast<std::size_t>(weight_.numel()), 1);
  const Tensor borrowed = borrow(outside.data(), weight_.shape());
  const auto jitted = jit([&](const Tensor& weight) { return conv2d(x_, weight); });
  expect_always([&] { return jitted(borrowed); }, conv2d(x_, borrowed));
  outside[0] = 2;
  expect_always([&] { return jitted(borrowed); }, conv2d(x_, borrowed));

  expect_always([&] { return jitted(weight_); }, conv2d(x_, weight_));
  DLManagedTensorVersioned* exported = to_dlpack(weight_);
  for (int write = 0; write < 2; ++write) {
    *static_cast<float*>(exported->dl_tensor.data) += 1;
    expect_always([&] { return jitted(weight_); }, conv2d(x_, weight_));
  }
  exported->deleter(exported);
}

TEST_P(PackedWeights, AreSharedBetweenProgramsAndGoWithTheirTensor) {
  const std::size_t weight_bytes = weight_.numel() * sizeof(float);
  const Tensor larger = small_integers({3, 32, 6, 6});
  const auto jitted = jit([&](const Tensor& x) { return conv2d(x, weight_); });
  const std::size_t before = allocated();
  jitted(x_);
  EXPECT_EQ(allocated(), before);
  for (int call = 0; call < 2; ++call) {
    jitted(x_);
    jitted(larger);
  }
  EXPECT_EQ(allocated(), before + weight_bytes);
  empty_cache(Device::cpu());
  EXPECT_EQ(allocated(), before);
  jitted(x_);
  jitted(x_);
  weight_ = Tensor();
  EXPECT_EQ(allocated(), before - weight_bytes);
}

}  // namespace
}  // namespace weft::test
#endif
