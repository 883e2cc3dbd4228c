#include "pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <weft/error.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <string>

namespace llm {
namespace {

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

// Tokenizers are written for Oniguruma, whose \s is Unicode's White_Space. PCRE2's also has U+180E.
std::string with_unicode_spaces(std::string_view expression) {
  std::string result;
  for (std::size_t at = 0; at < expression.size(); ++at) {
    const std::string_view item = expression.substr(at, expression[at] == '\\' ? 2 : 1);
    result += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
    at += item.size() - 1;
  }
  return result;
}

}  // namespace

Pattern::Pattern(std::string_view expression, bool literal) {
  const std::string source = literal ? std::string(expression) : with_unicode_spaces(expression);
  const std::uint32_t options =
      literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_ = {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                         PCRE2_UTF | options, &error, &offset, nullptr),
           pcre2_code_free};
  if (!code_) {
    throw weft::Error("the pattern '" + std::string(expression) + "': " + pcre2_message(error));
  }
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where that fails, PCRE2 interprets.
}

void Pattern::split(std::string_view text, const Visit& visit) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!match || !context) throw std::bad_alloc();
  // One long word may be gone over a few times, but a pattern that backtracks without end fails.
  pcre2_set_match_limit(context.get(),
                        std::min<std::size_t>(100'000 + 16 * text.size(), UINT32_MAX));
  const PCRE2_SIZE* const found = pcre2_get_ovector_pointer(match.get());

  std::size_t at = 0;
  while (at < text.size()) {
    // Checking the encoding for each match would take quadratic time.
    const int status =
        pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                    PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART, match.get(), context.get());
    if (status == PCRE2_ERROR_NOMATCH) return visit(text.substr(at), false);
    if (status < 0) throw weft::Error("the tokenizer's pattern failed: " + pcre2_message(status));
    if (found[0] > at) visit(text.substr(at, found[0] - at), false);
    if (found[1] > found[0]) visit(text.substr(found[0], found[1] - found[0]), true);
    at = found[1];
  }
}

}  // namespace llm
