#include "runtime/cache/nearest.h"

#include <algorithm>

namespace weft::cache {
namespace {

constexpr std::size_t kContext = 60;

std::size_t common_prefix(std::string_view a, std::string_view b) {
  return static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

std::string line_around(std::string_view text, std::size_t at) {
  const std::size_t begin = text.substr(0, at).rfind('\n') + 1;
  const std::size_t end = std::min(text.find('\n', at), text.size());
  const std::size_t from = at - std::min(at - begin, kContext);
  const std::size_t to = std::min(end, at + kContext);
  return (from > begin ? "..." : "") + std::string(text.substr(from, to - from)) +
         (to < end ? "..." : "");
}

Difference compare(const std::string& field, std::string_view before, std::string_view after) {
  const std::size_t at = common_prefix(before, after);
  const bool has_lines = std::ranges::count(before, '\n') + std::ranges::count(after, '\n') > 0;
  const auto line = static_cast<std::size_t>(std::ranges::count(before.substr(0, at), '\n')) + 1;
  return {field, has_lines ? line : 0, line_around(before, at), line_around(after, at)};
}

}  // namespace

std::vector<std::size_t> nearness(const Key& key, const Key& other) {
  std::vector<std::size_t> score;
  std::size_t shared = 0;
  for (const Field& field : key.fields) {
    const std::string_view value = value_of(other.fields, field.name);
    score.push_back(value == field.value ? 1 : 0);
    shared += common_prefix(value, field.value);
  }
  score.push_back(shared);
  return score;
}

std::vector<Difference> differences(const Key& before, const Key& after) {
  std::vector<Difference> found;
  for (const Field& field : after.fields) {
    const std::string_view old = value_of(before.fields, field.name);
    if (old != field.value) found.push_back(compare(field.name, old, field.value));
  }
  for (const Field& field : before.fields) {
    if (std::ranges::count(after.fields, field.name, &Field::name) == 0) {
      found.push_back(compare(field.name, field.value, ""));
    }
  }
  return found;
}

}  // namespace weft::cache
