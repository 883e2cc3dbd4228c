// The second half of fusion: which stages share a kernel.
//
// A group runs over one domain. Its stages are computed either at every point of it, or once for
// each point of the kept axes. That one form covers element-wise chains, producers fused into
// reductions, sibling reductions, their epilogues, and kernels such as softmax that keep a row and
// go over it again.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "jit/fusion/stages.h"
#include "jit/loop/target.h"

namespace weft::compiler {

struct Group {
  std::vector<int> stages;  // Ascending. A call is alone.
  Domain domain;

  bool is_per_element(const Stage& stage) const {
    return same(stage.domain.extents, domain.extents);
  }
  // A pattern of `stage`, over the group's axes.
  Pattern widen(const Stage& stage, const Pattern& pattern) const;
};

struct Grouping {
  std::vector<Group> groups;  // In the order of their first stages.
  std::vector<std::string> refusals;
};

// Merges a stage with its producers, and with stages that read the same large tensor, wherever that
// is right and the scheduler agrees. A stage whose value is in `unfused` is left alone.
Grouping form_groups(const ir::Graph& graph, const Stages& stages, const Target& target,
                     const std::set<ir::ValueId>& unfused);

// A line for each group, and for each refusal.
std::string to_string(const Grouping& grouping, const Stages& stages);

}  // namespace weft::compiler
