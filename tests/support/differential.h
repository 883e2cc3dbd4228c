// Checks an executor against the reference interpreter.
#pragma once

#include <weft/device.h>

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "runtime/base/hash.h"
#include "tests/support/sample.h"
#include "tracer/ir/executor.h"

namespace weft::test {

struct Verdict {
  // The first thing that was wrong; empty when nothing was.
  std::string fault;
  // The share of the outputs' elements whose tolerance is under 5% of their size, or of 1.
  double tight_share = 1;
  // The names of what the program launches.
  std::vector<std::string> launches;
  // Of the outputs' values, with all NaNs alike.
  Hash bits;
};

// Compiles the sample and runs it on its inputs and on variations of them: several times if it is
// `repeated`. Checks the values, and the rest of what ir::Program promises.
Verdict check_sample(ir::Executor& executor, const Sample& sample);

// The same for a program that exists, with that many runs. It throws Error at a fault.
Verdict check_program(ir::Program& program, const Sample& sample, int run_count);

struct Seeds {
  std::uint32_t first = 0;
  std::uint32_t count = 0;

  friend bool operator==(const Seeds&, const Seeds&) = default;
};

// What `WEFT_TEST_SEEDS=FIRST:COUNT` asks for, or else `otherwise`.
Seeds chosen_seeds(Seeds otherwise);

struct Failure {
  std::uint32_t seed;
  std::string fault;
  // The shrunken sample.
  std::filesystem::path file;
};

// With the start of the file, and how to run it again.
std::string to_string(const Failure& failure);

struct Tally {
  int graphs = 0;
  // The mean over them. Near 0, the check would say nothing.
  double tight_share = 0;
};

struct Outcome {
  Tally forward;
  // The graphs that went through the differentiating pass, and so have both directions.
  Tally backward;
  std::vector<Failure> failures;
  std::set<std::string> launches;
};

// One line of counts.
std::string to_string(const Outcome& outcome);

// Stops after a few failures, whose files go in `folder`. `WEFT_LOG=debug` shows each sample before
// it runs, which finds one that crashes.
Outcome check_random_graphs(ir::Executor& executor, Device device, Seeds seeds,
                            const std::filesystem::path& folder = std::filesystem::current_path());

// Checks the sample in a file, on `device` whatever the file says.
Verdict replay(ir::Executor& executor, Device device, const std::filesystem::path& file);

}  // namespace weft::test
