// Reads and writes ONNX files. Errors say only the cause: see naming_errors().
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include "frontend/io/onnx/model.h"

namespace weft::io::onnx {

struct ReadOptions {
  // Whether to read the elements that are in other files.
  bool external_data = true;
  // Whether to leave large tensors in their files, as StoredBytes, for to_tensor() to read.
  bool lazily = false;
};

// A tensor's file must be named by a relative path that stays inside the model's folder. It may be
// a symbolic link only to a file in that folder, or in the one that holds the model's real file, as
// in Hugging Face's cache.
Model read_model(const std::filesystem::path& path, const ReadOptions& options = {});

// From a file's bytes. External data is left unread.
Model parse_model(std::string_view bytes);

struct WriteOptions {
  // If the initialisers take more bytes than this, the large ones go to PATH.data. Protobuf cannot
  // write a message of 2 GiB.
  std::uint64_t max_inline_bytes = std::uint64_t{3} << 29;
  // Whether the model must pass ONNX's checker, with its type and shape inference.
  bool check = true;
};

// Replaces each file in one step.
void write_model(const std::filesystem::path& path, Model model, const WriteOptions& options = {});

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

}  // namespace weft::io::onnx
