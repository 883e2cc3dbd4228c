// The byte-level BPE tokenizers of Hugging Face's tokenizer.json.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "bpe.h"

namespace llm {

class Tokenizer {
 public:
  // From the file's text. A part that is not implemented is refused by name.
  explicit Tokenizer(std::string_view json);
  static Tokenizer load(const std::filesystem::path& path);

  // With whatever the file puts around a text, such as a token that marks its start. Throws unless
  // `text` is UTF-8.
  Tokens encode(std::string_view text) const;
  // The bytes of one token, which may be part of a character. Empty for an id that it lacks.
  std::string_view bytes_of(Token token) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace llm
