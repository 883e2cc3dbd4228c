// The safetensors format. Errors say only the cause.
#pragma once

#include <weft/io.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "frontend/io/elements.h"
#include "frontend/io/source.h"

namespace weft::io {

// Either function may be empty.
struct Selection {
  // Sees the metadata, and may throw, before anything else in the header is interpreted.
  std::function<void(const Metadata&)> check = nullptr;
  // Whether to read the tensor with this name.
  std::function<bool(const std::string&)> wants = nullptr;
};

// Where each tensor is, once the whole header has been checked.
std::map<std::string, StoredArray> list_safetensors(const Source& source,
                                                    const Selection& selection = {});

StateDict read_safetensors(const Source& source, Device device = Device::cpu(),
                           const Selection& selection = {});

void write_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                       const Metadata& metadata);

}  // namespace weft::io
