// Reads the words, numbers and strings of the IR's text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/types/number.h"

namespace weft::ir {

// Reads from the left, past spaces and comments. Throws Error, which starts with "line:column: ".
class Scanner {
 public:
  explicit Scanner(std::string_view text);

  // Where the next token starts.
  std::size_t position() const { return position_; }
  bool at_end() const { return position_ == text_.size(); }
  bool at(char mark) const { return !at_end() && text_[position_] == mark; }

  bool accept(char mark);
  bool accept(std::string_view keyword);
  void expect(char mark);
  void expect(std::string_view keyword);

  // `what` completes "expected ...".
  std::string_view word(std::string_view what);
  // "%3", with its sign.
  std::string_view value_name();
  // A word or a string.
  std::string name(std::string_view what);
  std::string string();
  std::int64_t integer();
  Number number();

  [[noreturn]] void fail_at(std::size_t position, std::string_view message) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  std::string_view word_at(std::size_t position) const;
  void advance(std::size_t count);
  char escaped(std::size_t& position) const;

  std::string_view text_;
  std::size_t position_ = 0;
};

}  // namespace weft::ir
