#include "bpe.h"

#include <functional>
#include <queue>
#include <tuple>

namespace llm {

void Bpe::add_merge(Token left, Token right, Token result) {
  merges_[left << 32 | right] = {merge_count_++, result};
}

const Bpe::Merge* Bpe::merge_of(Token left, Token right) const {
  const auto found = merges_.find(left << 32 | right);
  return found == merges_.end() ? nullptr : &found->second;
}

void Bpe::encode(std::string_view word, Tokens& tokens) const {
  if (!whole_words.empty()) {
    const auto whole = whole_words.find(std::string(word));
    if (whole != whole_words.end()) return tokens.push_back(whole->second);
  }

  // A linked list. A symbol that has merged into the one before it has no `next`.
  struct Symbol {
    Token token;
    std::size_t previous;
    std::size_t next;
  };
  constexpr std::size_t kNone = SIZE_MAX;
  std::vector<Symbol> symbols;
  symbols.reserve(word.size());
  bool after_unknown = false;
  for (const unsigned char byte : word) {
    const std::optional<Token> known = byte_tokens[byte];
    if (const auto token = known                            ? known
                           : after_unknown && fuses_unknown ? std::nullopt
                                                            : unknown) {
      symbols.push_back({*token, symbols.empty() ? kNone : symbols.size() - 1, symbols.size() + 1});
    }
    after_unknown = !known;
  }

  const auto merge_at = [&](std::size_t at) -> const Merge* {
    if (at == kNone || symbols[at].next >= symbols.size()) return nullptr;
    return merge_of(symbols[at].token, symbols[symbols[at].next].token);
  };
  // The rank, the position and the result of each merge that was possible at some time.
  using Candidate = std::tuple<std::size_t, std::size_t, Token>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto propose = [&](std::size_t at) {
    if (const Merge* merge = merge_at(at)) candidates.emplace(merge->rank, at, merge->result);
  };
  for (std::size_t at = 0; at < symbols.size(); ++at) propose(at);
  while (!candidates.empty()) {
    const auto [rank, at, result] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(at);
    if (merge == nullptr || merge->result != result) continue;
    Symbol& left = symbols[at];
    Symbol& right = symbols[left.next];
    left = {result, left.previous, right.next};
    right.next = kNone;
    if (left.next < symbols.size()) symbols[left.next].previous = at;
    propose(left.previous);
    propose(at);
  }
  for (std::size_t at = 0; at < symbols.size(); at = symbols[at].next) {
    tokens.push_back(symbols[at].token);
  }
}

}  // namespace llm
