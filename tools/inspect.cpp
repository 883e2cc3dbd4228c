// `weft inspect`: what a file of weights or an ONNX model holds. It reads no file's tensors, apart
// from those within an ONNX file itself.
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "frontend/io/npy.h"
#include "frontend/io/onnx/model_file.h"
#include "frontend/io/onnx/tensor_data.h"
#include "frontend/io/weight_files/stored_tensors.h"
#include "runtime/base/file.h"
#include "runtime/base/wording.h"
#include "tools/json.h"
#include "tools/subcommands.h"

namespace weft::tools {
namespace {

namespace onnx = io::onnx;

Json described_array(const std::string& name, const io::StoredArray& array) {
  return {{"name", name},
          {"dtype", array.foreign_dtype.empty() ? to_string(array.dtype) : array.foreign_dtype},
          {"shape", array.shape.to_vector()}};
}

Json described_weights(const std::filesystem::path& path) {
  Json tensors = Json::array();
  if (path.extension() == ".npy") {
    naming_errors("inspect", path, [&] {
      tensors.push_back(described_array(path.stem(), io::find_npy_array(io::Source::file(path))));
    });
  } else {
    for (const auto& [name, tensor] : io::list_weights("inspect", path)) {
      tensors.push_back(described_array(name, tensor.array));
    }
  }
  return {{"tensors", tensors}};
}

// A size that may change is its name, or "?". The shape is null if not even the rank is known.
Json described_values(const std::vector<onnx::ValueInfo>& values) {
  Json list = Json::array();
  for (const onnx::ValueInfo& value : values) {
    Json shape = value.shape ? Json::array() : Json();
    for (const auto& [size, name] : value.shape.value_or(std::vector<onnx::Dimension>())) {
      shape.push_back(size ? Json(*size) : Json(name.empty() ? "?" : name));
    }
    const std::string dtype = value.is_tensor ? onnx::type_name(value.type) : "not a tensor";
    list.push_back({{"name", value.name}, {"dtype", dtype}, {"shape", shape}});
  }
  return list;
}

Json described_model(const std::filesystem::path& path, bool with_nodes) {
  onnx::Model model = naming_errors("inspect", path, [&] {
    return onnx::read_model(path, {.external_data = false, .lazily = true});
  });
  Json tensors = Json::array();
  std::set<std::string> initialized;
  for (const onnx::TensorData& data : model.graph.initializers) {
    tensors.push_back(
        {{"name", data.name}, {"dtype", onnx::type_name(data.type)}, {"shape", data.dims}});
    initialized.insert(data.name);
  }
  // Older files list their initialisers among the inputs too.
  std::erase_if(model.graph.inputs,
                [&](const auto& input) { return initialized.contains(input.name); });
  std::map<std::string, std::int64_t> ops;
  const auto count = [&](const onnx::Node& node) {
    ++ops[node.domain.empty() ? node.op_type : node.domain + '.' + node.op_type];
  };
  onnx::for_each_node(model.graph.nodes, count);
  for (const onnx::Function& function : model.functions) onnx::for_each_node(function.nodes, count);
  onnx::Opsets opsets;
  for (const auto& [domain, version] : model.opsets)
    opsets[domain.empty() ? "ai.onnx" : domain] = version;
  Json contents = {{"producer", format_text("{} {}", model.producer_name, model.producer_version)},
                   {"opsets", opsets},
                   {"metadata", model.metadata},
                   {"inputs", described_values(model.graph.inputs)},
                   {"outputs", described_values(model.graph.outputs)},
                   {"ops", ops},
                   {"tensors", tensors}};
  if (!with_nodes) return contents;
  for (const onnx::Node& node : model.graph.nodes) {
    contents["nodes"].push_back(
        {{"op", node.op_type}, {"inputs", node.inputs}, {"outputs", node.outputs}});
  }
  return contents;
}

// A file's own text may hold anything, such as a terminal's control codes.
std::string printable(const Json& value) {
  if (!value.is_string()) return value.dump();
  const std::string quoted = format_text("{:?}", value.get<std::string>());
  return quoted.substr(1, quoted.size() - 2);
}

std::string printable_list(const Json& values) {
  std::vector<std::string> parts;
  for (const Json& value : values) parts.push_back(printable(value));
  return listed(parts);
}

void print_typed_names(std::string_view title, const Json& values) {
  constexpr std::size_t kWidest = 64;
  std::size_t width = 0;
  for (const Json& value : values)
    width = std::clamp(printable(value["name"]).size(), width, kWidest);
  print_line("{}:", title);
  for (const Json& value : values) {
    print_line("  {:<{}}  {}[{}]", printable(value["name"]), width, printable(value["dtype"]),
               value["shape"].is_null() ? "..." : printable_list(value["shape"]));
  }
}

void print_entries(std::string_view title, const Json& entries) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : entries.items())
    parts.push_back(printable(key) + ' ' + printable(value));
  if (!parts.empty()) print_line("{}: {}", title, listed(parts));
}

void print_contents(const Json& contents) {
  if (contents.contains("ops")) {
    print_line("producer: {}", printable(contents["producer"]));
    for (const char* title : {"opsets", "metadata", "ops"}) print_entries(title, contents[title]);
    for (const char* title : {"inputs", "outputs"}) print_typed_names(title, contents[title]);
  }
  print_typed_names("tensors", contents["tensors"]);
  double elements = 0;
  for (const Json& tensor : contents["tensors"]) {
    double count = 1;
    for (const Json& size : tensor["shape"]) count *= size.get<double>();
    elements += count;
  }
  print_line("{}, {:.0f} elements", counted(std::ssize(contents["tensors"]), "tensor"), elements);
  for (const Json& node : contents.value("nodes", Json::array())) {
    print_line("{} = {}({})", printable_list(node["outputs"]), printable(node["op"]),
               printable_list(node["inputs"]));
  }
}

ExitCode run_inspect(const Arguments& arguments) {
  const std::filesystem::path path = arguments.get("FILE");
  const Json contents = path.extension() == ".onnx"
                            ? described_model(path, arguments.has("--nodes"))
                            : described_weights(path);
  if (arguments.has("--json")) {
    print_json(contents);
  } else {
    print_contents(contents);
  }
  return ExitCode::Success;
}

}  // namespace

Command inspect_command() {
  return {
      .name = "inspect",
      .summary = "List the tensors of a file of weights, or what an ONNX model has",
      .parameters =
          {{"FILE", ".onnx, .safetensors, .pt, .pth, .bin, .npz, .npy, a .json index or a folder"},
           {"--nodes", "List an ONNX model's nodes too"},
           json_flag()},
      .run = run_inspect};
}

}  // namespace weft::tools
