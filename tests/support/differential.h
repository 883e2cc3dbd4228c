// Checks an executor against the reference interpreter.
#pragma once

#include <weft/device.h>

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/sample.h"
#include "tracer/executor.h"

namespace weft::test {

struct Verdict {
  // The first thing that was wrong; empty when nothing was.
  std::string fault;
  // The share of the outputs' elements whose tolerance is under 5% of their size, or of 1.
  double tight_share = 1;
};

// Compiles the sample and runs it on its inputs and on variations of them: several times if it is
// `repeated`. Checks the values, and the rest of what ir::Program promises.
Verdict check_sample(ir::Executor& executor, const Sample& sample);

struct Seeds {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

// What `WEFT_TEST_SEEDS=FIRST:COUNT` asks for, or else `otherwise`.
Seeds chosen_seeds(Seeds otherwise);

struct Outcome {
  // For each sample that failed: its seed, its fault and its shrunken graph. Stops after a few.
  std::vector<std::string> failures;
  // The mean over the samples. Near 0, the check would say nothing.
  double tight_share = 0;
};

// `WEFT_LOG=debug` shows each sample before it runs, which finds one that crashes.
Outcome check_random_graphs(ir::Executor& executor, Device device, Seeds seeds);

}  // namespace weft::test
