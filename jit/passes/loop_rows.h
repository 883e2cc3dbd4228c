// Splitting a loop whose rows never meet, such as the sequences of a batch in a recurrent layer.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "jit/loop/target.h"
#include "tracer/ir/graph.h"

namespace weft::compiler {

struct RowSplit {
  std::int64_t parts = 1;
  // For one part: its outputs, and the inputs that are divided, have their share of the first
  // dimension.
  ir::Graph body;
  std::vector<bool> is_divided;  // By input.
};

// Each part can run all the steps on a thread of its own, where threads that share every step would
// wait for one another and pass the carries between their caches. None if rows depend on one
// another, if their number varies, or if what every part reads whole does not stay in a core's
// cache. The parts do not depend on the number of threads.
// A loop that `is_paired` with another has company already, and is split only into large parts.
std::optional<RowSplit> split_by_rows(const ir::Node& loop, const Target& target, bool is_paired);

// Whether all that one step reads stays in a core's cache.
bool fits_a_core(const ir::Node& loop, const Target& target);

}  // namespace weft::compiler
