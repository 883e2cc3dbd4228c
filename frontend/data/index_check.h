#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/base/check.h"

namespace weft::data {

inline void check_index(std::string_view name, std::int64_t index, std::int64_t size) {
  if (index < 0 || index >= size) {
    fail("{}: the index {} is out of range for a dataset of size {}", name, index, size);
  }
}

}  // namespace weft::data
