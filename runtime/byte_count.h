#pragma once

#include <cstdint>
#include <string_view>

namespace weft {

// Reads "1048576", "1024K", "1M" or "2G", in powers of 1024. An Error starts with `setting`.
std::int64_t parse_byte_count(std::string_view setting, std::string_view text);

}  // namespace weft
