// Reads and writes ONNX files. Errors say only the cause: see naming_errors().
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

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

}  // namespace weft::io::onnx
