// Checks that datasets and transforms share.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/check.h"

namespace weft::data {

inline void check_index(std::string_view name, std::int64_t index, std::int64_t size) {
  if (index < 0 || index >= size) {
    fail("{}: the index {} is out of range for a dataset of size {}", name, index, size);
  }
}

inline void check_probability(std::string_view name, std::string_view option, double p) {
  if (!(p >= 0 && p <= 1)) fail("{}: {} must be from 0 to 1, but is {}", name, option, p);
}

}  // namespace weft::data
