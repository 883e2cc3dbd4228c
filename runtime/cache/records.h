// The syntax that entries and packs share. It is text, apart from what the values hold:
//
//   weft cache entry 1            the magic line
//   checksum 6b1f...              of all that follows this line
//   key 4 device                  a record: its tag, the size of its value, and its name
//   cuda
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace weft::cache {

inline constexpr std::string_view kEntryMagic = "weft cache entry 1\n";
inline constexpr std::string_view kPackMagic = "weft cache pack 1\n";

std::string seal(std::string_view magic, std::string_view body);
// The body. Throws Error unless the magic line and the checksum are right.
std::string_view unseal(std::string_view magic, std::string_view bytes);

struct Record {
  std::string_view tag;
  std::string_view name;  // Printable ASCII.
  std::string_view value;
};

void append_record(std::string& body, const Record& record);
// Takes the first record off `body`. Throws Error when that is malformed.
Record take_record(std::string_view& body);

}  // namespace weft::cache
