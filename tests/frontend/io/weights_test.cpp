#include <gmock/gmock.h>
#include <weft/weft.h>

#include <filesystem>
#include <string>
#include <vector>

#include "frontend/tensor/dispatch.h"
#include "tests/frontend/io/files.h"

namespace weft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct Loadable : nn::Module {
  Loadable() {
    head.weight = table.weight;
    gain.detach() *= 0.5;
    nn::init::orthogonal_(conv.weight);
  }
  Tensor operator()(const Tensor& ids) const { return head(table(ids) * gain * steps); }

  nn::Embedding table{512, 64, {.padding_idx = 0}};
  nn::Linear head{64, 512};
  nn::Conv2d conv{2, 4, 3};
  nn::BatchNorm2d norm{4};
  nn::Parameter gain{randn({64}) * 0.1 + 1};
  nn::Buffer steps{arange(64.0), {.persistent = false}};
  WEFT_MEMBERS(table, head, conv, norm, gain, steps)
};

Loadable uninitialized(DType dtype = DType::Float32, Device device = Device::cpu()) {
  const nn::ConstructionGuard guard({.dtype = dtype, .device = device, .initialize = false});
  return {};
}

void expect_same_state(const nn::Module& got, const nn::Module& wanted) {
  const StateDict state = got.state_dict();
  for (const auto& [name, tensor] : wanted.state_dict()) {
    const Tensor& loaded = state.at(name);
    EXPECT_EQ(loaded.to_vector<double>(), tensor.to(loaded.dtype()).to_vector<double>()) << name;
  }
}

class Weights : public FileTest {
 protected:
  Weights() { io::save_safetensors(path_, saved_.state_dict()); }

  const Loadable saved_;
  const std::filesystem::path path_ = folder_ / "model.safetensors";
};

TEST(Construction, TakesTheGuardsDType) {
  const nn::ConstructionGuard guard({.dtype = DType::Float64});
  const Loadable net;
  for (const Tensor& parameter : net.parameters()) EXPECT_EQ(parameter.dtype(), DType::Float64);
  EXPECT_EQ(net.norm.running_var.dtype(), DType::Float64);
  EXPECT_EQ(net.norm.num_batches_tracked.dtype(), DType::Int64);
  EXPECT_EQ(net.steps.dtype(), DType::Float32);
  EXPECT_GT(net.head.bias.abs().sum().item<double>(), 0);
  EXPECT_THROW(const nn::ConstructionGuard inner({.dtype = DType::Int8}), Error);
}

TEST(Construction, WithNoInitialisationTakesNoMemoryAndDrawsNothing) {
  const RngState before = get_rng_state();
  const std::size_t peak = memory_stats(Device::cpu()).peak_allocated_bytes;
  const nn::ConstructionGuard guard({.initialize = false});
  const nn::Linear huge(1 << 20, 1 << 20);
  const nn::Embedding table(1 << 20, 1 << 20);
  const nn::Parameter own(empty({1 << 20, 1 << 20}).normal_() * 2);
  EXPECT_EQ(memory_stats(Device::cpu()).peak_allocated_bytes, peak);
  const Loadable net;
  const nn::MultiheadAttention attention(8, 2);
  EXPECT_EQ(get_rng_state(), before);
  EXPECT_THROW(nn::Buffer(randn({2}), {.persistent = false}), Error);
}

TEST(Construction, AWeightThatWasNeverLoadedIsAnError) {
  const auto never_loaded = ThrowsMessage<Error>(HasSubstr("nothing has been loaded"));
  Loadable net = uninitialized();
  net.to(DType::Float64);
  const Tensor ids = tensor({1, 2});
  EXPECT_THAT([&] { net(ids); }, never_loaded);
  EXPECT_THAT([&] { jit(net)(ids); }, never_loaded);
  EXPECT_THAT([&] { net.gain.to_vector<double>(); }, never_loaded);
  EXPECT_THAT([&] { net.gain.detach()[0].zero_(); }, never_loaded);
  EXPECT_THAT([&] { net.gain.detach().add_(1); }, never_loaded);
  nn::init::ones_(net.gain);
  EXPECT_EQ(net.gain.sum().item<double>(), 64);
}

TEST(Construction, ABufferThatIsNotPersistentMovesButIsNotSaved) {
  Loadable net;
  net.steps = ones({64});
  EXPECT_FALSE(net.state_dict().contains("steps"));
  EXPECT_EQ(net.named_buffers().front().first, "steps");
  net.to(DType::Float64);
  EXPECT_EQ(net.steps.dtype(), DType::Float64);
}

TEST_F(Weights, LoadInEachDTypeAndOnEachDevice) {
  for (const Device device : {Device::cpu(), best_device()}) {
    for (const DType dtype : {DType::Float32, DType::BFloat16}) {
      Loadable net = uninitialized(dtype, device);
      io::load_module(net, path_);
      expect_same_state(net, saved_);
      EXPECT_EQ(net.head.weight.dtype(), dtype);
      EXPECT_EQ(net.head.weight.device(), device);
      EXPECT_EQ(net.steps.device(), device);
      EXPECT_TRUE(net.head.weight.is_same(net.table.weight));
      EXPECT_EQ(dispatch::layout_of(net.conv.weight), Layout::channels_last(4));
    }
  }
}

TEST_F(Weights, LoadWithinTheGuardAndOverOtherValues) {
  Loadable drawn;
  const nn::ConstructionGuard guard({.initialize = false});
  Loadable net;
  for (Loadable* target : {&net, &drawn}) {
    io::load_module(*target, path_);
    expect_same_state(*target, saved_);
  }
}

TEST_F(Weights, AStateIsSharedUntilEitherSideChanges) {
  const StateDict state = io::load_safetensors(path_);
  Loadable net = uninitialized();
  const std::size_t before = memory_stats(Device::cpu()).allocated_bytes;
  net.load_state_dict(state);
  EXPECT_LT(memory_stats(Device::cpu()).allocated_bytes - before, 4096);
  net.gain.detach().zero_();
  state.at("head.bias").zero_();
  EXPECT_EQ(state.at("gain").to_vector<float>(), saved_.gain.to_vector<float>());
  EXPECT_EQ(net.head.bias.to_vector<float>(), saved_.head.bias.to_vector<float>());
}

TEST_F(Weights, OutliveTheirFileAndTrain) {
  Loadable net = uninitialized();
  io::load_module(net, path_);
  std::filesystem::resize_file(path_, 0);
  expect_same_state(net, saved_);
  optim::SGD optimizer(net.parameters(), {.lr = 1});
  net.gain.sum().backward();
  optimizer.step();
  EXPECT_EQ(net.gain.to_vector<float>(), (saved_.gain - 1).to_vector<float>());
}

TEST_F(Weights, ComeFromShardsUnderOtherNames) {
  StateDict first;
  StateDict second{{"junk", ones({1})}};
  for (const auto& [name, tensor] : saved_.state_dict()) {
    if (name != "head.weight") (name < "n" ? first : second)["model." + name] = tensor;
  }
  io::save_safetensors(folder_ / "1.safetensors", first);
  io::save_safetensors(folder_ / "2.safetensors", second);
  const auto index = write("index.json",
                           "\xEF\xBB\xBF{\"weight_map\":\r\n"
                           R"({"model.gain": "1.safetensors", "junk": "2.safetensors"}})");
  Loadable net = uninitialized();
  const auto load = [&](const std::filesystem::path& path) { io::load_module(net, path); };
  expect_refusal(load, index, "without the prefix 'model.'");
  io::load_module(net, index, {.rename = [](const std::string& name) {
                    return name.starts_with("model.") ? name.substr(6) : "";
                  }});
  expect_same_state(net, saved_);

  expect_refusal(load, write("a.json", "[]"), "weight_map");
  expect_refusal(load, write("b.json", R"({"weight_map": {"a": "../1"}})"),
                 "outside the model's folder");
  std::filesystem::remove(folder_ / "2.safetensors");
  EXPECT_THAT([&] { load(index); }, ThrowsMessage<Error>(HasSubstr("2.safetensors")));
}

TEST_F(Weights, ThatAreQuantisedLoadIntoAWideModule) {
  Loadable quantized;
  nn::quantize(quantized);
  io::save_safetensors(path_, quantized.state_dict());
  const nn::ConstructionGuard guard({.dtype = DType::Float32, .initialize = false});
  Loadable net;
  io::load_module(net, path_);
  expect_same_state(net, quantized);
  EXPECT_EQ(net.head.quantized->scales.dtype(), DType::BFloat16);
}

TEST_F(Weights, ThatDoNotFitChangeNothing) {
  io::save_safetensors(path_, {{"gain", zeros({64})}, {"head.bias", zeros({3})}});
  Loadable net;
  const auto load = [&](const std::filesystem::path& path) {
    return io::load_module(net, path, {.strict = false});
  };
  expect_refusal(load, path_, "head.bias is [3]");
  EXPECT_GT(net.gain.sum().item<double>(), 0);
  io::save_safetensors(path_, {{"gain", zeros({64})}, {"other", zeros({3})}});
  EXPECT_THAT(load(path_).unexpected_keys, ElementsAre("other"));
  EXPECT_EQ(net.gain.sum().item<double>(), 0);
}

// The file follows the layout in tracer/ops/quantized.h, and is never to be edited. No size is a
// multiple of a tile or of a group.
TEST(QuantizedFile, StillHoldsTheSameWeights) {
  struct Layers : nn::Module {
    nn::Linear in4{20, 18, {.bias = false}};
    nn::Linear in8{20, 18, {.bias = false}};
    WEFT_MEMBERS(in4, in8)
  } layers;
  io::load_module(layers, WEFT_FIXTURES "/quantized_v1.safetensors");
  std::vector<float> in4;
  std::vector<float> in8;
  for (int row = 0; row < 18; ++row) {
    for (int column = 0; column < 20; ++column) {
      const float scale = static_cast<float>(row + 1) * (column < 16 ? 0.25F : -0.5F);
      const int small_code = (3 * row + column) % 16 - 8;
      in4.push_back(scale * static_cast<float>(small_code * (std::abs(small_code) + 8)));
      in8.push_back(scale * static_cast<float>((31 * row + 13 * column) % 256 - 128));
    }
  }
  EXPECT_EQ(layers.in4.quantized->dequantize().to_vector<float>(), in4);
  EXPECT_EQ(layers.in8.quantized->dequantize().to_vector<float>(), in8);
}

}  // namespace
}  // namespace weft
