// The IDX format, which MNIST comes in.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "tracer/ir/type.h"

namespace weft::data {

struct IdxArray {
  ir::TensorType type;
  // Row-major, in the host's byte order.
  std::vector<std::uint8_t> elements;
};

// The file may be gzipped. Errors say only the cause.
IdxArray parse_idx(const std::filesystem::path& path);

}  // namespace weft::data
