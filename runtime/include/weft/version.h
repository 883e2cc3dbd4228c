/// @file
/// Which release this is. A program compiles with any later one, unless the changelog gives an
/// upgrade step, and has to be compiled again for it.
#pragma once

#include <string>

/// @name The version of these headers
/// For `#if`.
/// @{
#define WEFT_VERSION_MAJOR 2
#define WEFT_VERSION_MINOR 0
#define WEFT_VERSION_PATCH 0
/// @}

#pragma GCC visibility push(default)
namespace weft {

/// The version of the library that is loaded, such as "2.0.0".
std::string version();

}  // namespace weft
#pragma GCC visibility pop
