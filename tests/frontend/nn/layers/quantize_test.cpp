// quantize(), and the layers that it leaves.
#include <unistd.h>
#include <weft/io.h>

#include <filesystem>
#include <limits>

#include "tests/frontend/modes.h"

namespace weft::test {
namespace {

class Quantize : public ModeTest {};
WEFT_IN_EVERY_MODE(Quantize);

// No size is a multiple of a tile or of a group.
struct TiedModel : nn::Module {
  TiedModel() { head.weight = table.weight; }

  nn::Embedding table{37, 70};
  nn::Linear up{70, 45};
  nn::Linear down{45, 70};
  nn::Linear head{70, 37, {.bias = false}};
  WEFT_MEMBERS(table, up, down, head)

  Tensor operator()(const Tensor& ids) const { return head(down(tanh(up(table(ids))))); }
};

Tensor exact(const Tensor& x) { return x.detach().to(Device::cpu()).to(DType::Float64); }

double distance(const Tensor& actual, const Tensor& expected) {
  const Tensor miss = exact(actual) - exact(expected);
  return std::sqrt((miss * miss).sum().item<double>() /
                   (exact(expected) * exact(expected)).sum().item<double>());
}

Tensor exact_weight(const nn::QuantizedWeight& weight) {
  nn::QuantizedWeight copy;
  copy.codes = weight.codes.to(Device::cpu());
  copy.scales = weight.scales.to(Device::cpu());
  copy.format = exact(weight.format);
  return copy.dequantize();
}

Tensor some_ids(Device device) { return tensor({3, 36, 0, 17, 16}, {.device = device}); }

TEST(QuantizedWeight, ErrsLessThanScalingByTheLargestAtAnyMagnitude) {
  manual_seed(0);
  // Taking the largest of 32 normal numbers to the last of even levels leaves 0.0054 and 0.086.
  const Tensor weight = randn({50, 256});
  for (const double magnitude : {1.0, 1e-30, 1e30}) {
    const Tensor scaled = weight * magnitude;
    EXPECT_LT(distance(nn::QuantizedWeight(scaled, 8).dequantize(), scaled), 0.0051);
    EXPECT_LT(distance(nn::QuantizedWeight(scaled, 4).dequantize(), scaled), 0.078);
  }
}

TEST(QuantizedWeight, KeepsZerosAndTakesHalfABitForScales) {
  const Tensor weight = randn({32, 64}) * (rand({32, 1}) > 0.3) * (rand({32, 64}) > 0.5);
  for (const int bits : {8, 4}) {
    const nn::QuantizedWeight quantized(weight, bits);
    EXPECT_EQ((quantized.dequantize() * (weight == 0)).abs().max().item<double>(), 0);
    EXPECT_EQ(32 * quantized.codes.numel() + 16 * quantized.scales.numel(),
              weight.numel() * (2 * bits + 1) / 2);
  }
  EXPECT_EQ(nn::QuantizedWeight(randn({3, 20}), 4, 4096).group_size(), 32);
}

TEST(QuantizedWeight, ConvertsALargeWeightAPartAtATime) {
  nn::Linear layer(1030, 2100);
  const Tensor last = layer.weight.detach()[2099].clone();
  const std::size_t before = memory_stats(Device::cpu()).allocated_bytes;
  nn::quantize(layer, {.bits = 4});
  EXPECT_LT(memory_stats(Device::cpu()).allocated_bytes + 1030 * 2100 * 3, before);
  EXPECT_LT(distance(embedding(tensor(2099), *layer.quantized), last), 0.08);
}

TEST_P(Quantize, MultipliesInBothDirectionsAsFloat64Does) {
  struct Case {
    int bits;
    std::int64_t group_size;
    DType dtype;
    double tolerance;
  };
  for (const Case& each : {Case{8, 32, DType::Float32, 1e-6}, Case{4, 48, DType::Float32, 1e-6},
                           Case{4, 32, DType::BFloat16, 4e-3}, Case{8, 16, DType::Float16, 5e-4}}) {
    nn::Linear layer(101, 35);
    layer.to(each.dtype);
    nn::quantize(layer, {.bits = each.bits, .group_size = each.group_size});
    const Tensor weight = exact_weight(*layer.quantized);
    layer.to(device());
    const auto both = jit([&](const Tensor& x, const Tensor& gradient) {
      const Tensor y = layer(x);
      y.backward(gradient);
      return y;
    });
    for (const std::int64_t rows : {19, 1}) {
      // The simulated device takes seconds to compile each kernel.
      if (GetParam().on_gpu && rows == 1 && each.dtype != DType::BFloat16) continue;
      const Tensor x = randn({2, rows, 101}).to(each.dtype).to(device()).requires_grad_();
      const Tensor gradient = randn({2, rows, 35}).to(each.dtype).to(device());
      const Tensor y = both(x, gradient);
      EXPECT_EQ(y.dtype(), each.dtype);
      EXPECT_LT(distance(y, linear(exact(x), weight, exact(layer.bias))), each.tolerance);
      EXPECT_LT(distance(x.grad(), matmul(exact(gradient), weight)), each.tolerance);
    }
  }
}

TEST(QuantizedLinear, MakesNoWideCopyInEitherDirectionAndServesAnyNumberOfRows) {
  nn::Linear layer(1024, 2048);
  nn::quantize(layer, {.bits = 4});
  const auto step = jit([&](const Tensor& x) { relu(layer(x)).square().sum().backward(); });
  const auto run = [&](std::int64_t rows) {
    const std::size_t before = memory_stats(Device::cpu()).allocated_bytes;
    step(ones({rows, 1024}).requires_grad_());
    // The weight takes 8 MiB in float32. Each thread has a block of panels.
    EXPECT_LT(step.stats().peak_bytes, (1 << 20) + get_num_threads() * (300 << 10));
    EXPECT_LT(memory_stats(Device::cpu()).allocated_bytes, before + (1 << 20));
  };
  for (const std::int64_t rows : {1, 3, 5, 7}) run(rows);
  step.freeze();
  for (const std::int64_t rows : {2, 8, 17, 29}) run(rows);
}

TEST_P(Quantize, KeepsTiedWeightsTiedInTheMostBits) {
  TiedModel model;
  const Tensor wide = model(some_ids(Device::cpu()));
  nn::quantize(model, {.layer_bits = [](const std::string& name) {
                 return name == "table" ? 8 : name == "down" ? 0 : 4;
               }});
  model.to(device());
  ASSERT_NE(model.head.quantized, nullptr);
  EXPECT_EQ(model.head.quantized, model.table.quantized);
  EXPECT_EQ(model.head.quantized->bits(), 8);
  EXPECT_EQ(model.up.quantized->bits(), 4);
  EXPECT_EQ(model.down.quantized, nullptr);
  EXPECT_EQ(model.parameters().size(), 3);
  EXPECT_EQ(model.buffers().size(), 6);
  EXPECT_LT(distance(jit(model)(some_ids(device())), wide), 0.1);
}

TEST_P(Quantize, LooksUpRowsWithoutAWideTable) {
  nn::Embedding table(3001, 70);
  nn::quantize(table, {.bits = 4});
  table.to(device());
  const auto look_up = jit(table);
  const Tensor ids = tensor({3000, 0, 17, 17}, here()).reshape({2, 2});
  EXPECT_EQ(
      distance(look_up(ids), embedding(ids.to(Device::cpu()), exact_weight(*table.quantized))), 0);
  EXPECT_LT(look_up.stats().peak_bytes, 10'000);
  EXPECT_ERROR(look_up(ids + 1).to_vector<float>(), "3001 is out of range for a table of 3001");
}

TEST_P(Quantize, FollowsToAndAutocast) {
  TiedModel model;
  nn::quantize(model);
  const Tensor expected = model(some_ids(Device::cpu()));
  const Tensor weight = exact_weight(*model.up.quantized);
  model.to(device());
  {
    const AutocastGuard autocast(DType::BFloat16);
    const Tensor result = jit(model)(some_ids(device()));
    EXPECT_EQ(result.dtype(), DType::BFloat16);
    EXPECT_LT(distance(result, expected), 0.02);
  }
  model.to(DType::Float16);
  EXPECT_EQ(model.table(some_ids(device())).dtype(), DType::Float16);
  EXPECT_EQ(distance(exact_weight(*model.up.quantized), weight), 0);
}

TEST_P(Quantize, ConvertsOnTheWeightsDevice) {
  const Tensor weight = randn({16, 32});
  const auto convert = jit([](const Tensor& wide) { return nn::QuantizedWeight(wide, 4); });
  const nn::QuantizedWeight converted = convert(weight.to(device()));
  EXPECT_EQ(converted.codes.device(), device());
  EXPECT_LT(distance(exact_weight(converted), weight), 0.085);
}

TEST(QuantizedLinear, MapsOverInputsAndOverWeights) {
  const nn::QuantizedWeight first(randn({5, 40}), 4);
  const nn::QuantizedWeight second(randn({5, 40}), 4);
  const Tensor x = randn({2, 3, 40});
  const auto apply = [&](const Tensor& input, const Tensor& codes, const Tensor& scales) {
    nn::QuantizedWeight weight;
    weight.codes = codes;
    weight.scales = scales;
    weight.format = first.format;
    return linear(input, weight);
  };
  const Tensor mapped =
      jit(vmap(apply))(x, stack({first.codes, second.codes}), stack({first.scales, second.scales}));
  EXPECT_LT(distance(mapped, stack({linear(x[0], first), linear(x[1], second)})), 1e-6);
}

TEST(QuantizedState, LoadsExactlyIntoAModelWithWideWeights) {
  TiedModel saved;
  nn::quantize(saved, {.bits = 4, .group_size = 16});
  const auto path = std::filesystem::path(testing::TempDir()) /
                    ("weft_quantized_" + std::to_string(getpid()) + ".safetensors");
  io::save_safetensors(path, saved.state_dict());
  const StateDict state = io::load_safetensors(path);
  std::filesystem::remove(path);

  TiedModel loaded;
  loaded.load_state_dict(state);
  EXPECT_FALSE(loaded.up.weight.defined());
  EXPECT_EQ(loaded.head.quantized, loaded.table.quantized);
  EXPECT_EQ(distance(loaded(some_ids(Device::cpu())), saved(some_ids(Device::cpu()))), 0);
}

TEST(QuantizedState, ChangesNothingIfItDoesNotFit) {
  nn::Linear saved(64, 10, {.bias = false});
  nn::quantize(saved);
  nn::Linear longer(64, 12, {.bias = false});
  EXPECT_ERROR(longer.load_state_dict(saved.state_dict()),
               "quantized.format is [10, 64, 8, 32, 0]");
  EXPECT_TRUE(longer.weight.defined());
  EXPECT_EQ(longer.quantized, nullptr);

  // Its codes have the same shape.
  nn::Linear other(128, 10, {.bias = false});
  nn::quantize(other, {.bits = 4, .group_size = 64});
  EXPECT_ERROR(other.load_state_dict(saved.state_dict()), "quantized.format is");
  EXPECT_ERROR(saved.load_state_dict(longer.state_dict()), "unexpected: weight");
}

TEST(QuantizeErrors, LeaveEveryLayerAsItWas) {
  TiedModel model;
  EXPECT_ERROR(nn::quantize(model, {.bits = 3}), "bits must be 8 or 4, but is 3");
  EXPECT_ERROR(nn::quantize(model, {.group_size = 24}), "multiple of 16, but is 24");
  EXPECT_ERROR(nn::quantize(model, {.layer_bits = [](auto& name) { return name == "up" ? 2 : 8; }}),
               "layer 'up': bits must be");
  for (const float bad : {std::nanf(""), -std::numeric_limits<float>::infinity()}) {
    model.down.weight.detach()[3][4].fill_(bad);
    EXPECT_ERROR(nn::quantize(model), "layer 'down': the weight must be finite");
  }
  EXPECT_TRUE(model.buffers().empty());

  nn::quantize(model.up);
  EXPECT_ERROR(nn::quantize(model), "layer 'up': it is quantised already");
  EXPECT_TRUE(model.table.weight.defined());
  EXPECT_ERROR(linear(ones({70}), model.up.weight), "pass *layer.quantized");
  EXPECT_ERROR(model.up(ones({69})), "expects 70 features");
}

TEST(QuantizeErrors, NameALayerThatWouldNotSaveItsCodes) {
  struct Extended : nn::Linear {
    using Linear::Linear;
    WEFT_MEMBERS(weight, bias)
  } layer(4, 4);
  EXPECT_ERROR(nn::quantize(layer), "WEFT_MEMBERS_WITH_BASE");
}

TEST(QuantizeLayers, LeavesAWeightThatAnotherMemberHolds) {
  struct Shared : nn::Module {
    nn::Embedding table{5, 16};
    nn::Parameter output = table.weight;
    WEFT_MEMBERS(table, output)
  } model;
  nn::quantize(model);
  EXPECT_TRUE(model.table.weight.is_same(model.output));
}

TEST(QuantizeLayers, KeepsATransformerWorking) {
  nn::TransformerEncoderLayer layer(32, 2, {.dim_feedforward = 64});
  layer.eval();
  const Tensor x = randn({5, 2, 32});
  const Tensor wide = layer(x);
  nn::quantize(layer);
  EXPECT_NE(layer.self_attn.out_proj.quantized, nullptr);
  EXPECT_LT(distance(layer(x), wide), 0.01);
}

}  // namespace
}  // namespace weft::test
