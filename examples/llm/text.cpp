#include "text.h"

#include <weft/error.h>

#include <fstream>
#include <iterator>
#include <utility>

namespace llm {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

// The start of the first character of a text.
struct Sequence {
  // How many bytes it should have, or 0 if none starts with such a byte.
  std::size_t length;
  // How many of those are there and in range.
  std::size_t valid;
};

// By the Unicode standard's table of well-formed byte sequences.
Sequence first_sequence(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {1, 1};
  if (lead < 0xC2 || lead > 0xF4) return {0, 1};
  Sequence sequence{lead < 0xE0 ? 2U : lead < 0xF0 ? 3U : 4U, 1};
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (; sequence.valid < sequence.length && sequence.valid < text.size(); ++sequence.valid) {
    const auto next = static_cast<unsigned char>(text[sequence.valid]);
    if (next < std::exchange(low, 0x80) || next > std::exchange(high, 0xBF)) break;
  }
  return sequence;
}

// A surrogate with no partner, or an odd byte at the end, gives invalid UTF-8.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<unsigned char>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t character = unit(at);
    if (character >> 10 == 0x36 && at + 3 < bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      character = 0x10000 + ((character & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(text, character);
  }
  return bytes.size() % 2 == 0 ? text : text + '\xFF';
}

}  // namespace

void append_utf8(std::string& text, char32_t character) {
  const int more = int{character >= 0x80} + int{character >= 0x800} + int{character >= 0x10000};
  text += static_cast<char>((more == 0 ? 0 : 0xFF80 >> more) | character >> 6 * more);
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (character >> 6 * i & 0x3F));
}

std::size_t valid_utf8_length(std::string_view text) {
  std::size_t at = 0;
  while (at < text.size()) {
    const auto [length, valid] = first_sequence(text.substr(at));
    if (valid != length) break;
    at += length;
  }
  return at;
}

std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw weft::Error("cannot open the file '" + path.string() + "'");
  }
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    bytes = from_utf16(bytes, bytes[0] == '\xFE');
  }
  if (const std::size_t valid = valid_utf8_length(bytes); valid != bytes.size()) {
    throw weft::Error("'" + path.string() + "' is not UTF-8 text, at byte " +
                      std::to_string(valid));
  }
  std::string text;
  for (std::size_t at = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < bytes.size(); ++at) {
    if (bytes[at] != '\r' || bytes[at + 1] != '\n') text += bytes[at];
  }
  return text;
}

std::string Utf8Stream::push(std::string_view bytes) {
  held_ += bytes;
  std::string whole;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const auto [length, valid] = first_sequence(rest);
    if (valid < length && valid == rest.size()) break;
    whole += valid == length ? rest.substr(0, length) : kReplacement;
    rest.remove_prefix(valid);
  }
  held_.erase(0, held_.size() - rest.size());
  return whole;
}

std::string Utf8Stream::finish() {
  return std::string(std::exchange(held_, {}).empty() ? "" : kReplacement);
}

}  // namespace llm
