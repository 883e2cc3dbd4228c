// A program can only report that it failed with a number. This lets that number stand for a text.
#pragma once

#include <cstdint>
#include <string>

namespace weft {

// Gives a positive number. The calling thread keeps its latest few texts.
std::int64_t note_failure_text(std::string text);
// On the same thread.
std::string failure_text(std::int64_t number);

}  // namespace weft
