// What a program is compiled from: the ops as they were recorded.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/base/hash.h"
#include "tracer/ir/executor.h"
#include "tracer/recording/checks.h"

namespace weft::trace {

struct Source {
  ir::Graph graph;
  ir::Signature signature;
  // For each check that the ops expand to, whether it is known to pass.
  std::vector<bool> settled_checks = {};
};

// With its checks lowered, and its composites expanded unless a back end may claim them: what an
// executor takes.
ir::CheckedGraph lower(const Source& source);

// A recording's key in two parts.
struct Sizes {
  // All but the sizes. It is the same in every process.
  Hash family;
  // The dimensions of each input, and then the magnitudes of the sizes in each node's attributes.
  // Their signs are part of the family.
  std::vector<std::int64_t> slots;
};

// A source with constant sizes, with `slots` in the place of its own.
Source with_slots(const Source& source, std::span<const ir::Size> slots);

}  // namespace weft::trace
