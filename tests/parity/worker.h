// Weft's side of each comparison with PyTorch: `parity_worker NAME ARGS...` runs WORKER(NAME).
#pragma once

#include <string>
#include <vector>

namespace weft::test {

using Args = std::vector<std::string>;

bool add_worker(const char* name, void (*worker)(const Args&));

}  // namespace weft::test

// Heads a function of `args`, which throws to fail. TF32 is off.
#define WORKER(name)                                         \
  static void name##_worker(const ::weft::test::Args& args); \
  [[maybe_unused]] static const bool name##_is_added =       \
      ::weft::test::add_worker(#name, name##_worker);        \
  static void name##_worker([[maybe_unused]] const ::weft::test::Args& args)
