// The tensors of a file of weights in any format, found and checked but not yet read.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "frontend/io/elements.h"
#include "frontend/io/source.h"

namespace weft::io {

struct StoredTensor {
  // Tensors that lie in the same storage have the same pointer.
  std::shared_ptr<const Source> source;
  StoredArray array;
  // The file or the shard that has it.
  std::filesystem::path path = {};
};

using StoredTensors = std::map<std::string, StoredTensor>;

// `path` is what load_weights() takes. Errors name `function` and the file that is at fault.
StoredTensors list_weights(std::string_view function, const std::filesystem::path& path);

}  // namespace weft::io
