// Linked into a program, this puts it on the simulated device when WEFT_TEST_DEVICE=simulated.
#include <weft/error.h>

#include <cstdio>
#include <cstdlib>

#include "tests/sim/sim.h"

namespace {

[[gnu::constructor]] void choose_device() {
  try {
    weft::sim::choose_device(/*simulate_by_default=*/false);
  } catch (const weft::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    std::_Exit(1);
  }
  if (weft::sim::simulated()) std::fputs("CUDA device: simulated, not a GPU\n", stderr);
}

}  // namespace
