// Which values must be in memory, and whose memory that is.
#pragma once

#include <optional>
#include <vector>

#include "jit/passes/layouts.h"

namespace weft::compiler {

struct Homes {
  // For a library operand or an output: the value whose bytes it is. That is the value itself when
  // it has to be copied. For any other value, itself.
  std::vector<ir::ValueId> root;
  // Whether a library call reads the value's bytes, or the caller gets them.
  std::vector<bool> required;
  // For the new value of an updated tensor: the input that it overwrites.
  std::vector<std::optional<ir::ValueId>> overwrites;
  // Whether the value is an input that arrives as a number, with no memory at all.
  std::vector<bool> is_number;

  // The value that names the memory in which `value` is stored.
  ir::ValueId memory(ir::ValueId value) const { return overwrites[value].value_or(root[value]); }
};

// Looks through the views that move no bytes. Each output gets memory of its own.
Homes find_homes(const LaidOutGraph& laid_out, const ir::Signature& signature);

}  // namespace weft::compiler
