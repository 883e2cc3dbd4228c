#include "runtime/base/environment.h"

#include <algorithm>
#include <string>

#include "runtime/base/check.h"

namespace weft {

std::optional<bool> as_switch(std::string_view text) {
  std::string word(text);
  std::ranges::transform(word, word.begin(), [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  });
  if (word == "1" || word == "on" || word == "true" || word == "yes") return true;
  if (word == "0" || word == "off" || word == "false" || word == "no") return false;
  return std::nullopt;
}

bool environment_switch(const char* name, bool otherwise) {
  const std::string_view text = environment(name);
  if (text.empty()) return otherwise;
  if (const std::optional<bool> on = as_switch(text)) return *on;
  fail("{}: expected 1, on, true or yes, or 0, off, false or no, but got '{}'", name, text);
}

}  // namespace weft
