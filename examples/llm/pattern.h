// A tokenizer's regular expressions, through PCRE2.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace llm {

class Pattern {
 public:
  using Visit = std::function<void(std::string_view piece, bool is_match)>;

  // A `literal` one matches only its own text.
  explicit Pattern(std::string_view expression, bool literal = false);

  // Visits the matches in `text`, which must be valid UTF-8, and the stretches between them, in
  // order. No piece is empty.
  void split(std::string_view text, const Visit& visit) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace llm
