#pragma once

#include <string_view>

namespace weft::test {

// "Ġ" spells a space, "Ċ" a line feed, and "Ã©" the two bytes of "é".
inline constexpr std::string_view kTinyTokenizer = R"({
  "added_tokens": [{"id": 14, "content": "<e>"}, {"id": 15, "content": "<e>>"}],
  "normalizer": null,
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Digits", "individual_digits": true},
    {"type": "ByteLevel", "add_prefix_space": false}]},
  "post_processor": null,
  "decoder": {"type": "ByteLevel"},
  "model": {"type": "BPE",
    "vocab": {"a": 0, "b": 1, "c": 2, "Ġ": 3, "Ċ": 4, "1": 5, "Ã": 6, "©": 7,
              "bc": 8, "ab": 9, "aa": 10, "Ġa": 11, "11": 12, "abc": 13},
    "merges": ["b c", "a b", ["a", "a"], ["Ġ", "a"], "1 1"]}})";

}  // namespace weft::test
