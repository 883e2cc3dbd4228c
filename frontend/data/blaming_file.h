#pragma once

#include <weft/data/dataset.h>

#include <string>

#include "runtime/base/check.h"

namespace weft::data {

// Calls `body`, whose errors are those of a file. `path` may be empty.
template <typename Body>
auto blaming_file(const std::string& path, const Body& body) {
  try {
    return body();
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    throw BadExampleError(path.empty() ? error.what()
                                       : format_text("'{}': {}", path, error.what()));
  }
}

}  // namespace weft::data
