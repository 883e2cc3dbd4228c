/// @file
/// What Weft throws.
#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace weft {

/// What Weft throws. The message names the operation and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bug in Weft itself, never a mistake in the calling program.
class InternalError : public Error {
 public:
  using Error::Error;
};

/// A device, or the host, has no room for a tensor or for a program's working memory. What came
/// before the op that did not fit is done, and nothing after it, so a program may free some tensors
/// and try again.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace weft
#pragma GCC visibility pop
