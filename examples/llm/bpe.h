// Byte-pair encoding: a word starts as its bytes, and neighbours merge in the order of a list.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace llm {

// An id, from 0 to kMaxToken.
using Token = std::int64_t;
using Tokens = std::vector<Token>;
inline constexpr Token kMaxToken = INT32_MAX;

struct Bpe {
  struct Merge {
    std::size_t rank;
    Token result;
  };

  // Merges that are added earlier are made first.
  void add_merge(Token left, Token right, Token result);
  // Appends the tokens of `word`, in time n log n.
  void encode(std::string_view word, Tokens& tokens) const;

  // A byte that has none becomes `unknown`, or else is dropped.
  std::array<std::optional<Token>, 256> byte_tokens;
  std::optional<Token> unknown;
  // Whether a run of such bytes becomes one token.
  bool fuses_unknown = false;
  // Words that are a token whatever the merges would make of them.
  std::unordered_map<std::string, Token> whole_words;

 private:
  const Merge* merge_of(Token left, Token right) const;

  std::unordered_map<std::int64_t, Merge> merges_;
  std::size_t merge_count_ = 0;
};

}  // namespace llm
