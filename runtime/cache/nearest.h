// Explaining a miss. Every miss ends by writing its entry, so the newest entry is the latest miss.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "runtime/cache/entry.h"

namespace weft::cache {

// Keys of one kind compare by this, and a greater one is nearer to `key`: first by which fields are
// equal, in order, and then by how much of the others is.
std::vector<std::size_t> nearness(const Key& key, const Key& other);

// The first place at which a field differs.
struct Difference {
  std::string field;
  std::size_t line = 0;  // From 1; 0 when both values are a single line.
  // Of a long line, only the part around the difference.
  std::string before;
  std::string after;
};

std::vector<Difference> differences(const Key& before, const Key& after);

}  // namespace weft::cache
