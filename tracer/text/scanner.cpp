#include "tracer/text/scanner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "runtime/base/check.h"
#include "runtime/base/parse.h"
#include "tracer/ir/spelling.h"

namespace weft::ir {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::size_t kMaxShownToken = 40;

constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63;
constexpr std::uint64_t kExponentBits = std::uint64_t{0x7FF} << 52;
constexpr std::string_view kNanWithFraction = "nan.";

std::optional<double> read_nan(std::string_view magnitude, bool negative) {
  std::optional<std::uint64_t> fraction;
  if (magnitude == "nan") fraction = kUsualNanFraction;
  if (magnitude.starts_with(kNanWithFraction)) {
    fraction = parse_number<std::uint64_t>(magnitude.substr(kNanWithFraction.size()), 16);
  }
  if (!fraction || *fraction == 0 || *fraction > kFractionBits) return std::nullopt;
  return std::bit_cast<double>((negative ? kSignBit : 0) | kExponentBits | *fraction);
}

std::optional<Number> read_number(std::string_view word) {
  const bool negative = word.starts_with('-');
  const std::string_view magnitude = word.substr(negative ? 1 : 0);
  if (std::ranges::all_of(magnitude, is_digit)) return parse_number<std::int64_t>(word);
  if (is_digit(magnitude.front()) || magnitude == "inf") return parse_number<double>(word);
  return read_nan(magnitude, negative);
}

}  // namespace

Scanner::Scanner(std::string_view text)
    : text_(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)) {
  advance(0);
}

void Scanner::advance(std::size_t count) {
  for (position_ += count; !at_end(); ++position_) {
    if (at('#')) {
      position_ = std::min(text_.find('\n', position_), text_.size() - 1);
    } else if (!at(' ') && !at('\n') && !at('\r') && !at('\t')) {
      return;
    }
  }
}

std::string_view Scanner::word_at(std::size_t position) const {
  const std::string_view rest = text_.substr(position);
  return {rest.begin(), std::ranges::find_if_not(rest, is_word_letter)};
}

bool Scanner::accept(char mark) {
  if (!at(mark)) return false;
  advance(1);
  return true;
}

bool Scanner::accept(std::string_view keyword) {
  if (word_at(position_) != keyword) return false;
  advance(keyword.size());
  return true;
}

void Scanner::expect(char mark) {
  if (!accept(mark)) fail_expecting(format_text("'{}'", mark));
}

void Scanner::expect(std::string_view keyword) {
  if (!accept(keyword)) fail_expecting(format_text("'{}'", keyword));
}

std::string_view Scanner::word(std::string_view what) {
  const std::string_view found = word_at(position_);
  if (found.empty()) fail_expecting(what);
  advance(found.size());
  return found;
}

std::string_view Scanner::value_name() {
  if (!at('%') || word_at(position_ + 1).empty()) fail_expecting("a value such as %0");
  const std::string_view found = text_.substr(position_, 1 + word_at(position_ + 1).size());
  advance(found.size());
  return found;
}

std::string Scanner::name(std::string_view what) {
  return at('"') ? string() : std::string(word(what));
}

// `position` moves from the backslash to the escape's last character.
char Scanner::escaped(std::size_t& position) const {
  const std::string_view rest = text_.substr(position + 1);
  if (rest.starts_with('"') || rest.starts_with('\\') || rest.starts_with('n')) {
    ++position;
    return rest.front() == 'n' ? '\n' : rest.front();
  }
  if (rest.starts_with('x') && rest.size() >= 3) {
    if (const auto byte = parse_number<unsigned>(rest.substr(1, 2), 16)) {
      position += 3;
      return static_cast<char>(*byte);
    }
  }
  fail_at(position, R"(expected one of the escapes \", \\, \n and \xHH)");
}

std::string Scanner::string() {
  if (!at('"')) fail_expecting("a string");
  std::string out;
  for (std::size_t i = position_ + 1; i < text_.size() && text_[i] != '\n'; ++i) {
    if (text_[i] == '"') {
      advance(i + 1 - position_);
      return out;
    }
    out += text_[i] == '\\' ? escaped(i) : text_[i];
  }
  fail_at(position_, "the string does not end on its line");
}

std::int64_t Scanner::integer() {
  const std::string_view found = word_at(position_);
  const auto value = parse_number<std::int64_t>(found);
  if (!value) fail_expecting("a 64-bit integer");
  advance(found.size());
  return *value;
}

Number Scanner::number() {
  const std::string_view found = word_at(position_);
  const std::optional<Number> value = read_number(found);
  if (!value) fail_expecting("a number that fits 64 bits");
  advance(found.size());
  return *value;
}

void Scanner::fail_at(std::size_t position, std::string_view message) const {
  const std::string_view before = text_.substr(0, position);
  fail("{}:{}: {:.1000}", 1 + std::ranges::count(before, '\n'), position - before.rfind('\n'),
       message);
}

void Scanner::fail_expecting(std::string_view what) const {
  if (at_end()) fail_at(position_, format_text("expected {}, but the text ends", what));
  const std::size_t length = std::clamp<std::size_t>(word_at(position_).size(), 1, kMaxShownToken);
  fail_at(position_, format_text("expected {}, but got {}", what,
                                 string_text(text_.substr(position_, length))));
}

}  // namespace weft::ir
