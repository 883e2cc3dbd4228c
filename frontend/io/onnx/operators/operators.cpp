#include "frontend/io/onnx/operators/operators.h"

#include <string>
#include <unordered_map>

namespace weft::io::onnx {

const Operator* find_operator(const Node& node) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Operator> all;
    for (const auto family :
         {elementwise_operators, shape_operators, index_operators, reduction_operators,
          product_operators, convolution_operators, pool_operators, resampling_operators,
          norm_operators, attention_operators, recurrent_operators, quantized_operators,
          signal_operators, control_operators, detection_operators}) {
      for (Operator op : family()) {
        op.on_host = find_host_function(op.name);
        all.emplace(op.name, op);
      }
    }
    return all;
  }();
  // A dot in a file's op type must not reach another domain.
  if (node.op_type.find('.') != std::string::npos) return nullptr;
  const auto found =
      table.find(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type);
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace weft::io::onnx
