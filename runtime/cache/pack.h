// Many entries as one file, to take to another machine. A pack names no file: each entry's name
// follows from its key.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cache/entry.h"

namespace weft::cache {

std::string make_pack(std::span<const Entry> entries);
// Throws Error unless the pack and every entry in it are whole and well formed.
std::vector<Entry> parse_pack(std::string_view bytes);

}  // namespace weft::cache
