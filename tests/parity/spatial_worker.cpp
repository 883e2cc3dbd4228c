// Runs the calls that spatial_cases.py draws, forward and backward: every other one jitted.
//   parity_worker spatial DEVICE CALLS INPUTS RESULTS
// A line of CALLS is a function's name and its settings, as in `max_pool_2d kernel_size=3,2`.
#include <weft/interpolate.h>
#include <weft/weft.h>

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "tests/parity/worker.h"

namespace weft::test {
namespace {

using Tensors = std::vector<Tensor>;

class Call {
 public:
  explicit Call(const std::string& line) {
    std::istringstream words(line);
    words >> name;
    for (std::string word; words >> word;) {
      const std::size_t equals = word.find('=');
      settings_[word.substr(0, equals)] = word.substr(equals + 1);
    }
  }

  std::string text(const std::string& key) const {
    return settings_.contains(key) ? settings_.at(key) : "";
  }
  bool flag(const std::string& key) const { return text(key) == "True"; }
  std::int64_t integer(const std::string& key) const { return std::stoll(text(key)); }
  // Empty for a setting that is left out.
  template <typename T = std::int64_t>
  std::vector<T> list(const std::string& key) const {
    std::vector<T> values;
    std::istringstream entries(text(key));
    for (T value{}; entries >> value; entries.ignore()) values.push_back(value);
    return values;
  }

  bool is(const char* family) const { return name.starts_with(family); }
  // The one of three functions that has the rank in the name.
  template <typename Function>
  Function of(Function one, Function two, Function three) const {
    return name.ends_with("1d") ? one : (name.ends_with("2d") ? two : three);
  }

  std::string name;

 private:
  std::map<std::string, std::string> settings_;
};

Tensors both(const ValuesAndIndices& pooled) { return {pooled.values, pooled.indices}; }

Tensors pytorch_pool(const Call& call, const Tensors& x) {
  const Sizes window = call.list("kernel_size");
  const Sizes stride = call.list("stride");
  const Sizes padding = call.list("padding");
  const std::vector size = call.list("output_size");
  if (call.is("max_pool")) {
    const MaxPoolOptions options{window, stride, padding, call.list("dilation"),
                                 call.flag("ceil_mode")};
    if (!call.flag("return_indices"))
      return {call.of(max_pool_1d, max_pool_2d, max_pool_3d)(x[0], options)};
    return both(call.of(max_pool_1d_with_indices, max_pool_2d_with_indices,
                        max_pool_3d_with_indices)(x[0], options));
  }
  if (call.is("avg_pool")) {
    AvgPoolOptions options{window, stride, padding, call.flag("ceil_mode"),
                           call.flag("count_include_pad")};
    if (!call.text("divisor_override").empty())
      options.divisor_override = call.integer("divisor_override");
    return {call.of(avg_pool_1d, avg_pool_2d, avg_pool_3d)(x[0], options)};
  }
  if (call.is("max_unpool")) {
    return {call.of(max_unpool_1d, max_unpool_2d, max_unpool_3d)(x[0], x[1],
                                                                 {window, stride, padding, size})};
  }
  if (call.is("adaptive_avg_pool")) {
    return {call.of(adaptive_avg_pool_1d, adaptive_avg_pool_2d, adaptive_avg_pool_3d)(x[0], size)};
  }
  if (!call.flag("return_indices")) {
    return {call.of(adaptive_max_pool_1d, adaptive_max_pool_2d, adaptive_max_pool_3d)(x[0], size)};
  }
  return both(call.of(adaptive_max_pool_1d_with_indices, adaptive_max_pool_2d_with_indices,
                      adaptive_max_pool_3d_with_indices)(x[0], size));
}

Tensor tensorflow_pool(const Call& call, const Tensor& x) {
  const std::map<std::string, Padding> paddings = {{"VALID", Padding::Valid},
                                                   {"SAME", Padding::Same},
                                                   {"SAME_LOWER", Padding::SameLower},
                                                   {"EXPLICIT", Padding::Explicit}};
  const TfPoolOptions options{
      call.list("pool_size"),
      call.list("strides"),
      paddings.at(call.text("padding")),
      call.list("padding_before"),
      call.list("padding_after"),
      call.flag("channels_last") ? DataFormat::ChannelsLast : DataFormat::ChannelsFirst};
  return call.is("tf_max_pool")
             ? call.of(tf_max_pool_1d, tf_max_pool_2d, tf_max_pool_3d)(x, options)
             : call.of(tf_avg_pool_1d, tf_avg_pool_2d, tf_avg_pool_3d)(x, options);
}

Tensor convolution(const Call& call, const Tensors& x) {
  const Sizes stride = call.list("stride");
  const Sizes padding = call.list("padding");
  const Sizes dilation = call.list("dilation");
  const std::int64_t groups = call.integer("groups");
  const Tensor bias = x.size() > 2 ? x[2] : Tensor();
  if (call.is("conv_transpose")) {
    using Function =
        Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const ConvTransposeOptions&);
    return call.of<Function>(conv_transpose1d, conv_transpose2d, conv_transpose3d)(
        x[0], x[1], bias, {stride, padding, call.list("output_padding"), groups, dilation});
  }
  using Function = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const ConvOptions&);
  const ConvPadding named =
      padding.empty() ? ConvPadding(call.text("padding").c_str()) : ConvPadding(padding);
  return call.of<Function>(conv1d, conv2d, conv3d)(x[0], x[1], bias,
                                                   {stride, named, dilation, groups});
}

Tensor resize(const Call& call, const Tensor& x) {
  using enum InterpolationMode;
  const std::map<std::string, InterpolationMode> modes = {
      {"nearest", Nearest}, {"nearest-exact", NearestExact},
      {"linear", Linear},   {"bilinear", Bilinear},
      {"bicubic", Bicubic}, {"trilinear", Trilinear},
      {"lanczos", Lanczos}, {"area", Area}};
  return interpolate(
      x, {call.list("size"), call.list<double>("scale_factor"), modes.at(call.text("mode")),
          call.flag("align_corners"), call.flag("recompute_scale_factor"), call.flag("antialias")});
}

Tensors forward(const Call& call, const Tensors& x) {
  if (call.is("interpolate")) return {resize(call, x[0])};
  if (call.is("conv")) return {convolution(call, x)};
  if (call.is("tf_")) return {tensorflow_pool(call, x[0])};
  return pytorch_pool(call, x);
}

// The results, and then the gradient of each real input. The result's own is 1, 2, ..., 7, 1, ...
Tensors forward_and_backward(const Call& call, const Tensors& x) {
  Tensors results = forward(call, x);
  const Tensor y = results[0];
  std::vector<double> weights;
  weights.reserve(y.numel());
  for (std::int64_t i = 0; i < y.numel(); ++i) weights.push_back(static_cast<double>(i % 7 + 1));
  y.backward(tensor(weights, {.dtype = y.dtype(), .device = y.device()}).reshape(y.shape()));
  for (const Tensor& input : x) {
    if (input.requires_grad()) results.push_back(input.grad());
  }
  return results;
}

std::string key(std::size_t call, std::size_t position) {
  return std::to_string(call) + '.' + std::to_string(position);
}

}  // namespace

// A refused call has no results, and prints its number and the error.
WORKER(spatial) {
  const StateDict inputs = io::load_safetensors(args.at(2), {.device = Device(args.at(0))});
  StateDict results;
  std::ifstream calls(args.at(1));
  std::size_t number = 0;
  for (std::string line; std::getline(calls, line); ++number) {
    Tensors x;
    while (inputs.contains(key(number, x.size()))) {
      const Tensor& input = inputs.at(key(number, x.size()));
      x.push_back(input.is_floating_point() ? input.requires_grad_() : input);
    }
    const auto step = [&] { return forward_and_backward(Call(line), x); };
    try {
      Tensors given = number % 2 == 0 ? step() : jit(step)();
      // The read reports any index out of range.
      given[0].to_vector<double>();
      for (std::size_t i = 0; i < given.size(); ++i) results[key(number, i)] = given[i].detach();
    } catch (const InternalError&) {
      std::cerr << "in " << line << '\n';
      throw;
    } catch (const Error& error) {
      const std::string message = error.what();
      std::cout << number << ' ' << message.substr(0, message.find('\n')) << '\n';
    }
  }
  io::save_safetensors(args.at(3), results);
}

}  // namespace weft::test
