// The first half of fusion: which values are computed once, at a place of their own.
//
// Every other value is inlined into each stage that needs it, through any views on the way. A stage
// reaches memory only if something outside its kernel reads it.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "jit/fusion/aliasing.h"
#include "jit/fusion/iteration.h"

namespace weft::compiler {

// The stride of an access along each axis of a domain; none when it is not that simple.
using Pattern = std::optional<ir::Extents>;

// For all sizes. Two that are not simple count as the same.
inline bool same(const Pattern& a, const Pattern& b) {
  return a && b ? ir::same(*a, *b) : !a && !b;
}

struct Access {
  ir::ValueId value;
  Pattern pattern;
  // Whether all of several points read the same element.
  bool uniform = false;
};

struct Stage {
  const ir::Node* node = nullptr;
  bool is_call = false;  // Or a collective.
  // A call, a scan or a partial write, which shares its kernel with no other stage.
  bool stands_alone = false;
  // A partial write that reads elements of its target which it may have overwritten by then.
  bool reads_own_target = false;
  Domain domain;
  std::vector<Access> reads;
  Pattern write;
  // Scalar expressions, as a measure of code.
  std::size_t size = 0;
  // How many calls come before it in the program.
  int calls_before = 0;

  ir::ValueId value() const { return node->outputs[0]; }
};

struct Stages {
  std::vector<Stage> list;  // In program order.
  std::vector<int> index;   // For each value, the stage that computes it, or -1.
};

// `forced` values become stages whatever they cost.
Stages choose_stages(const LaidOutGraph& laid_out, const Aliases& aliases,
                     const std::set<ir::ValueId>& forced);

// A line for each stage, with what it reads.
std::string to_string(const Stages& stages);

}  // namespace weft::compiler
