// UTF-8 text, and files of it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace llm {

void append_utf8(std::string& text, char32_t character);

// How many bytes at the start of `text` are whole, valid characters.
std::size_t valid_utf8_length(std::string_view text);

// A file in UTF-8 or UTF-16, as UTF-8 with no byte order mark and with "\n" for "\r\n".
std::string read_text(const std::filesystem::path& path);

// Turns the bytes of tokens, which may split a character, into whole characters.
class Utf8Stream {
 public:
  // The characters that `bytes` complete. Bytes that can be part of none become U+FFFD.
  std::string push(std::string_view bytes);
  // U+FFFD if a character was left unfinished.
  std::string finish();

 private:
  std::string held_;
};

}  // namespace llm
