// For a test file that is compiled with WEFT_MPIRUN and WEFT_SOURCE_DIR.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string_view>

// Ranks start only in a network of their own.
#define WEFT_NEEDS_RANKS()                                                             \
  if (std::string_view(WEFT_MPIRUN).empty()) GTEST_SKIP() << "built without Open MPI"; \
  if (std::system("MPIRUN=true '" WEFT_SOURCE_DIR "/scripts/local_mpirun'") != 0)      \
  GTEST_SKIP() << "no network namespace can be made"
