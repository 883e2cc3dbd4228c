// The table of the ONNX ops that Weft has code for. Each file of this folder adds a family.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

#include "frontend/io/onnx/import/call.h"
#include "frontend/io/onnx/model.h"

namespace weft::io::onnx {

// Before 7, broadcasting followed other rules.
constexpr std::int64_t kOldestOpset = 7;
constexpr std::int64_t kLatestOpset = 29;

// The inputs that an op reads on the host, such as a shape or the axes: from `first` to before
// `end`.
struct HostInputs {
  std::size_t first = std::numeric_limits<std::size_t>::max();
  std::size_t end = std::numeric_limits<std::size_t>::max();

  bool contains(std::size_t input) const { return input >= first && input < end; }
};

// Computes a node whose inputs are all host arrays, or declines to.
using HostFunction = std::optional<HostArray> (*)(const Call&);

struct Operator {
  using Function = Results (*)(const Call&);

  Operator(std::string_view op_type, Function function, HostInputs read = {})
      : name(op_type), run(function), host_inputs(read) {}
  // From a lambda that captures nothing, and gives anything that Results can be made of.
  template <typename Lambda>
    requires std::is_empty_v<Lambda>
  Operator(std::string_view op_type, Lambda /*lambda*/, HostInputs read = {})
      : Operator(op_type, +[](const Call& call) -> Results { return Lambda()(call); }, read) {}

  // Of an op that is not standard, with the domain and a dot in front.
  std::string_view name;
  Function run;
  HostInputs host_inputs;
  HostFunction on_host = nullptr;
};

// Null if there is none.
const Operator* find_operator(const Node& node);
HostFunction find_host_function(std::string_view op_type);

using Operators = std::vector<Operator>;
Operators elementwise_operators();
Operators shape_operators();
Operators index_operators();
Operators reduction_operators();
Operators product_operators();
Operators convolution_operators();
Operators pool_operators();
Operators resampling_operators();
Operators norm_operators();
Operators attention_operators();
Operators recurrent_operators();
Operators quantized_operators();
Operators signal_operators();
Operators control_operators();
Operators detection_operators();

// The Softmax op with the node's axis, which before opset 13 stood for all from there on.
Tensor softmax_along_axis(const Call& call, const Tensor& input);

}  // namespace weft::io::onnx
