// Writes the nodes of an ONNX graph, whose values are known by their names.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/io/onnx/model.h"
#include "runtime/types/number.h"
#include "tracer/ir/type.h"

namespace weft::io::exporting {

using Names = std::vector<std::string>;
using Integers = std::vector<std::int64_t>;

// A value of the IR, in the ONNX graph. ONNX's element-wise ops broadcast by themselves, so a
// broadcast is written only when some other op needs it.
struct Written {
  std::string name;
  ir::Type type;
  // The shape of the tensor `name`, which broadcasts to that of `type`.
  ir::Extents stored;
  // What all its elements are, if that is known: a number, or a size that may change.
  std::optional<Number> number = std::nullopt;
  std::optional<ir::Size> size = std::nullopt;
};

// Equal nodes are written once, and those that no output needs are dropped at the end.
class GraphWriter {
 public:
  // Where each symbol's value comes from.
  struct SymbolSource {
    std::string input;
    std::int64_t dim;
  };
  explicit GraphWriter(std::vector<SymbolSource> symbols) : symbols_(std::move(symbols)) {}

  // The op that is being written, which the names of its nodes and its errors mention.
  void set_origin(std::string_view origin) { origin_ = origin; }
  std::string new_name();

  std::string op(const std::string& type, Names inputs, onnx::Attributes attributes = {});
  // Never merged with an equal node.
  Names append(const std::string& type, Names inputs, onnx::Attributes attributes,
               std::size_t outputs);
  // A value that cannot be written. It is an error only if an output turns out to need it.
  std::string unsupported(std::string_view reason);

  // Constants.
  void add_initializer(onnx::TensorData data) { initializers_.push_back(std::move(data)); }
  std::string constant(DType dtype, const Integers& dims, const std::vector<Number>& elements);
  std::string scalar(DType dtype, Number value) { return constant(dtype, {}, {value}); }
  Written filled(const ir::Type& type, Number value);

  // An int64 vector, and an int64 scalar.
  std::string sizes(const ir::Extents& sizes);
  std::string scalar_size(ir::Size size);
  // 0, 1, and so on below `count`.
  std::string range(ir::Size count);

  // The value in its whole shape, in its own dtype or in another.
  std::string dense(const Written& value) { return dense(value, value.type.dtype); }
  std::string dense(const Written& value, DType dtype);
  // The value as it is stored, in another dtype.
  std::string cast(const Written& value, DType dtype);
  std::string cast(const std::string& name, DType from, DType to);
  std::string reshape(const std::string& name, const ir::Extents& shape);
  std::string slice(const std::string& name, std::int64_t dim, ir::Size start, ir::Size end,
                    std::int64_t step = 1);

  // The graph of the nodes that `write` adds. They may read the values around them.
  std::shared_ptr<onnx::Graph> subgraph(std::vector<onnx::ValueInfo> inputs,
                                        const std::function<std::vector<Written>()>& write);

  // Gives `values` the names of the graph's outputs. Throws if they need an unsupported value.
  void finish(onnx::Graph& graph, const std::vector<Written>& values) &&;

 private:
  struct Scope {
    std::vector<onnx::Node> nodes;
    std::map<std::string, std::string> written;
  };

  std::string size(ir::Size size);

  std::vector<SymbolSource> symbols_;
  std::vector<Scope> scopes_ = std::vector<Scope>(1);
  std::vector<onnx::TensorData> initializers_;
  std::map<std::string, std::string> constants_;
  std::map<std::string, std::string> refusals_;
  std::string_view origin_;
  std::size_t names_ = 0;
};

// Sizes that may change are left open.
onnx::ValueInfo value_info(std::string name, const ir::Type& type);

// The type in which ONNX defines, and its runtimes implement, the arithmetic of `dtype`.
DType working_type(DType dtype);

}  // namespace weft::io::exporting
