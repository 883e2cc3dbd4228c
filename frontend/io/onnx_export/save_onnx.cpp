// Export has three steps: trace the function, make the traces one graph, and translate its nodes.
#include <weft/onnx_export.h>
#include <weft/version.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "frontend/io/onnx/model_file.h"
#include "frontend/io/onnx/tensor_data.h"
#include "frontend/io/onnx_export/general_graph.h"
#include "frontend/io/onnx_export/nodes.h"
#include "frontend/io/onnx_export/shortcuts.h"
#include "frontend/io/onnx_export/traces.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace weft::io::exporting {
namespace {

// The first to have Gelu. ONNX Runtime has run it since version 1.17.
constexpr std::int64_t kOpset = 20;
constexpr std::int64_t kIrVersion = 9;

Names chosen_names(const Names& given, std::string_view kind, std::size_t count) {
  if (!given.empty() && given.size() != count) {
    fail("{}_names has {} names, but the number of {}s is {}", kind, given.size(), kind, count);
  }
  Names names = given;
  while (names.size() < count) {
    names.push_back(count == 1 ? std::string(kind) : format_text("{}_{}", kind, names.size()));
  }
  return names;
}

std::vector<DynamicSize> dynamic_sizes(const SaveOnnxOptions& options,
                                       const detail::Tensors& examples, const Names& inputs) {
  if (options.dynamic_dims.size() > examples.size()) {
    fail("dynamic_dims has {} lists, but the number of inputs is {}", options.dynamic_dims.size(),
         examples.size());
  }
  std::vector<DynamicSize> sizes;
  for (std::size_t input = 0; input < options.dynamic_dims.size(); ++input) {
    const Shape& shape = examples[input].shape();
    std::set<std::size_t> seen;
    for (const auto& [given, name] : options.dynamic_dims[input]) {
      const auto dim = static_cast<std::size_t>(given < 0 ? given + std::ssize(shape) : given);
      if (dim >= shape.size())
        fail("dynamic_dims: '{}' is {}, and has no dimension {}", inputs[input], shape, given);
      if (!seen.insert(dim).second)
        fail("dynamic_dims: dimension {} of '{}' is given twice", dim, inputs[input]);
      const std::string label = name.empty() ? format_text("{}_dim{}", inputs[input], dim) : name;
      auto size = std::ranges::find(sizes, label, &DynamicSize::name);
      if (size == sizes.end()) size = sizes.insert(size, {label, {}, name.empty()});
      size->places.push_back({input, dim});
      const std::int64_t first = examples[size->places[0].input].shape()[size->places[0].dim];
      if (first != shape[dim])
        fail("dynamic_dims: '{}' is both {} and {} in the examples", label, first, shape[dim]);
    }
  }
  return sizes;
}

// With the names of the dynamic sizes.
onnx::ValueInfo named_info(const std::string& name, const ir::Type& type,
                           const std::map<std::int32_t, std::string>& size_names) {
  onnx::ValueInfo info = value_info(name, type);
  for (std::size_t dim = 0; dim < type.rank(); ++dim) {
    const auto found = size_names.find(type.shape[dim].id());
    if (found != size_names.end()) info.shape.value()[dim].name = found->second;
  }
  return info;
}

// The values of the graph's weights. One that has no name of the user's, or a `taken` one, is
// numbered.
std::vector<Written> write_weights(GraphWriter& out, const std::vector<trace::ArrayRef>& weights,
                                   const StateDict& named, std::set<std::string>& taken) {
  std::map<const trace::Array*, std::string> given;
  for (const auto& [name, tensor] : named) {
    given.emplace(detail::impl_of(tensor, "weights").cell->value.get(), name);
  }
  std::map<const trace::Array*, std::string> written;
  std::vector<Written> values;
  out.set_origin("tensor");
  for (const trace::ArrayRef& array : weights) {
    std::string& name = written[array.get()];
    if (name.empty()) {
      name = given[array.get()];
      if (name.empty() || !taken.insert(name).second) name = out.new_name();
      out.add_initializer(onnx::to_tensor_data(detail::make_tensor({array}), name));
    }
    values.push_back({name, array->type(), array->type().shape});
  }
  return values;
}

onnx::Graph export_graph(const Traces& traces, const Names& inputs,
                         const SaveOnnxOptions& options) {
  const auto [symbols, graph, weights] = generalize_traces(traces, inputs.size());
  const Names outputs = chosen_names(options.output_names, "output", graph.outputs().size());
  std::set<std::string> taken;
  for (const Names& names : {inputs, outputs}) {
    for (const std::string& name : names) {
      if (name.empty() || !taken.insert(name).second)
        fail("the name '{}' is empty or is given twice", name);
    }
  }

  std::vector<GraphWriter::SymbolSource> sources;
  std::map<std::int32_t, std::string> size_names;
  for (const DynamicSize& size : traces.dynamic) {
    size_names[symbols->all()[sources.size()].id()] = size.name;
    sources.push_back(
        {inputs[size.places[0].input], static_cast<std::int64_t>(size.places[0].dim)});
  }
  GraphWriter out(std::move(sources));
  onnx::Graph result;
  result.name = "main";
  std::vector<Written> values;
  for (const std::string& name : inputs) {
    const ir::Type& type = graph.type(graph.inputs()[values.size()]);
    values.push_back({name, type, type.shape});
    result.inputs.push_back(named_info(name, type, size_names));
  }
  std::ranges::move(write_weights(out, weights, options.weights, taken),
                    std::back_inserter(values));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    result.outputs.push_back(named_info(outputs[i], graph.type(graph.outputs()[i]), size_names));
  }
  values = write_graph(out, graph, values);
  std::move(out).finish(result, values);
  check_guards(*symbols, traces);
  return result;
}

onnx::Model export_model(const detail::TensorFunction& function, const detail::Tensors& examples,
                         const SaveOnnxOptions& options) {
  const Names inputs = chosen_names(options.input_names, "input", examples.size());
  for (std::size_t i = 0; i < examples.size(); ++i) {
    if (!examples[i].defined()) fail("the example of '{}' is an undefined tensor", inputs[i]);
  }
  const Traces traces =
      trace_at_many_sizes(function, examples, dynamic_sizes(options, examples, inputs));
  onnx::Model model;
  model.ir_version = kIrVersion;
  model.opsets = {{"", kOpset}};
  model.producer_name = "weft";
  model.producer_version = version();
  model.metadata = options.metadata;
  model.graph = export_graph(traces, inputs, options);
  check_shortcuts(model, traces, function, examples);
  return model;
}

}  // namespace
}  // namespace weft::io::exporting

void weft::detail::save_flat_onnx(const std::filesystem::path& path, const TensorFunction& function,
                                  const Tensors& examples, const io::SaveOnnxOptions& options) {
  naming_errors("save_onnx", path, [&] {
    io::onnx::write_model(path, io::exporting::export_model(function, examples, options));
  });
}
