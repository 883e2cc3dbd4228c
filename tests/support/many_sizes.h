// Checks programs that serve many sizes against the reference interpreter at each of those.
#pragma once

#include <weft/device.h>

#include <set>
#include <string>
#include <vector>

#include "tests/support/differential.h"

namespace weft::test {

struct SizesOutcome {
  int graphs = 0;
  int programs = 0;
  // Pairs of a graph and sizes that were checked.
  int runs = 0;
  // The sizes after a graph's first that were asked of programs with estimated heuristics, as a
  // jitted function's are, and how many of them needed no new program.
  int asked = 0;
  int served = 0;
  // The mean over the runs.
  double tight_share = 0;
  std::set<std::string> launches;
  // Each with its seed, its sizes and its graph, shrunk.
  std::vector<std::string> failures;

  double served_share() const { return asked == 0 ? 1 : static_cast<double>(served) / asked; }
};

// One line of counts.
std::string to_string(const SizesOutcome& outcome);

// Compiles each random graph with symbols, and resizes the program. Some have guarded heuristics,
// as eager ops do, and must then give the very bits that a program compiled at those sizes gives.
// Stops after a few failures. `WEFT_LOG=debug` shows each graph and its sizes before it runs.
SizesOutcome check_at_many_sizes(ir::Executor& executor, Device device, Seeds seeds);

}  // namespace weft::test
