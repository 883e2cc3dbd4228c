#include "runtime/base/failure_text.h"

#include <array>
#include <utility>

namespace weft {
namespace {

struct FailureTexts {
  std::array<std::string, 64> latest;
  std::int64_t count = 0;
};

thread_local FailureTexts failure_texts;

}  // namespace

std::int64_t note_failure_text(std::string text) {
  auto& [latest, count] = failure_texts;
  latest[++count % std::ssize(latest)] = std::move(text);
  return count;
}

std::string failure_text(std::int64_t number) {
  const auto& [latest, count] = failure_texts;
  const bool is_kept = number > 0 && number <= count && count - number < std::ssize(latest);
  return is_kept ? latest[number % std::ssize(latest)] : "an exception";
}

}  // namespace weft
