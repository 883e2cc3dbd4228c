// A program as boxes and arrows: the nodes that each kernel computes, and what passes between them.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "jit/plan/backend.h"
#include "tracer/text/saved_ir.h"

namespace weft::tools {

struct Drawing {
  struct Node {
    // A primitive, a claimed composite, "input", "number", "output" or "update".
    std::string op;
    std::string type;
    std::string origin;                 // For the last four, which input or output it is.
    std::vector<std::size_t> operands;  // Earlier nodes.
  };

  // A fused kernel, a library call with its epilogue, a loop or a collective. A value that two of
  // them compute has a node in each.
  struct Group {
    std::string kind;  // As in a LaunchReport.
    std::vector<std::size_t> nodes;
  };

  std::vector<Node> nodes;
  std::vector<Group> groups;
};

Drawing draw(std::span<const ir::SavedProgram> programs, compiler::Backend& backend);

// With `collapse`, a group is one node that lists its ops.
std::string to_dot(const Drawing& drawing, bool collapse);

}  // namespace weft::tools
