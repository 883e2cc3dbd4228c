// The contents of an ONNX file as plain structs, so that nothing else depends on protobuf. The
// fields are those of onnx.proto.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <variant>
#include <vector>

#include "frontend/io/source.h"

namespace weft::io::onnx {

// TensorProto.DataType. A file may hold any other number too.
enum class ElementType : std::int32_t {
  Undefined = 0,
  Float = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Double = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
};

// Where a tensor's elements are, if they are in a file of their own.
struct ExternalData {
  // Relative to the model's folder.
  std::string location;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> length;
};

// Elements that have been found in a file, and are left there until they are needed.
struct StoredBytes {
  Source file;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

// Fewer bytes than this are always read, since they may be a shape or a scale.
constexpr std::uint64_t kMinStoredBytes = 4096;

struct TensorData {
  std::string name;
  ElementType type = ElementType::Undefined;
  std::vector<std::int64_t> dims;
  // Row-major and little-endian, whichever field of the file held them.
  std::string bytes;
  // Set while the elements' file has not been looked for.
  std::optional<ExternalData> external;
  // Set in place of `bytes`, and only if ReadOptions asks for that.
  std::optional<StoredBytes> stored;

  std::uint64_t byte_size() const { return stored ? stored->length : bytes.size(); }
};

// A fixed size, a named one that may change, or neither.
struct Dimension {
  std::optional<std::int64_t> size;
  std::string name;
};

struct ValueInfo {
  std::string name;
  // Undefined for a value that is not a tensor, or has no declared type.
  ElementType type = ElementType::Undefined;
  // Absent if not even the rank is known.
  std::optional<std::vector<Dimension>> shape;
  // False for a sequence, a map, an optional value or a sparse tensor.
  bool is_tensor = true;
};

struct Graph;

// In a function's body, the value of the calling node's attribute of this name.
struct AttributeReference {
  std::string name;
};

// std::monostate stands for the kinds that Weft does not read, such as a type.
using Attribute =
    std::variant<std::monostate, std::int64_t, float, std::string, std::vector<std::int64_t>,
                 std::vector<float>, std::vector<std::string>, TensorData, std::shared_ptr<Graph>,
                 AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string op_type;
  // An empty name leaves out an optional input or output.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string name;
  // Empty for the standard one, also where the file says "ai.onnx".
  std::string domain;
  std::string overload;
};

struct Graph {
  std::string name;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<TensorData> initializers;
  // Each comes after those whose outputs it reads.
  std::vector<Node> nodes;
};

// The version of each domain's operator set.
using Opsets = std::map<std::string, std::int64_t>;

struct Function {
  std::string name;
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // With their defaults, or std::monostate where there is none.
  Attributes attributes;
  std::vector<Node> nodes;
  Opsets opsets;
};

struct Model {
  std::int64_t ir_version = 10;
  Opsets opsets;
  std::string producer_name;
  std::string producer_version;
  std::map<std::string, std::string> metadata;
  Graph graph;
  std::vector<Function> functions;
};

// Null if the node has no such attribute, or one of another kind.
template <typename T>
const T* find_attribute(const Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

// The graphs among the node's attributes.
std::vector<Graph*> subgraphs(const Node& node);

// Calls `visit` with each node, and then with those of the graphs among its attributes.
void for_each_node(const std::vector<Node>& nodes, const std::function<void(const Node&)>& visit);

using NameSet = std::unordered_set<std::string>;

// Removes the nodes and the initialisers that no output depends on, and gives the names that are
// still read. No two values may have the same name, whichever graphs they are in.
NameSet drop_dead_values(Graph& graph);

}  // namespace weft::io::onnx
