// main() for a test program that uses CUDA: on the simulated device, unless WEFT_TEST_DEVICE=gpu.
#include <gtest/gtest.h>
#include <weft/device.h>
#include <weft/error.h>

#include <cstdio>

#include "runtime/memory/memory.h"
#include "tests/sim/sim.h"

namespace {

// Fails a test that broke one of the device's rules, even if no call told it so.
class ViolationListener : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    for (const std::string& violation : weft::sim::take_violations()) ADD_FAILURE() << violation;
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  try {
    weft::sim::choose_device(/*simulate_by_default=*/true);
    // Says why, when there is no GPU.
    if (!weft::sim::simulated()) weft::memory_of(weft::Device::cuda());
  } catch (const weft::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  if (weft::sim::simulated()) {
    testing::UnitTest::GetInstance()->listeners().Append(new ViolationListener);
  }
  std::puts(weft::sim::simulated() ? "CUDA device: simulated, not a GPU"
                                   : "CUDA device: a real GPU");
  return RUN_ALL_TESTS();
}
