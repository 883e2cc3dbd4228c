#pragma once

#include <cstdlib>
#include <optional>
#include <string_view>

namespace weft {

// An environment variable; empty when it is not set. A set-user-ID program sees none, since its
// caller must not choose the files that it writes and executes.
inline std::string_view environment(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

// True for 1, on, true and yes, false for 0, off, false and no, in either case, and otherwise
// nothing. A variable that names a file or a folder never takes one of these words for the name.
std::optional<bool> as_switch(std::string_view text);

// A variable that is on or off. Throws Error if it is set to anything else.
bool environment_switch(const char* name, bool otherwise);

}  // namespace weft
