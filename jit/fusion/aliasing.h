// Which values must be in memory, and whose memory that is.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "jit/passes/layouts.h"

namespace weft::compiler {

struct Aliases {
  // For a call's operand or an output: the value whose bytes it is. That is the value itself when
  // it has to be copied. For any other, itself.
  std::vector<ir::ValueId> root;
  // Whether a call reads the value's bytes, or the caller gets them.
  std::vector<bool> required;
  // For a value that is written over another, in whole or in part: that other value.
  std::vector<std::optional<ir::ValueId>> overwrites;
  // Whether the value is an input that arrives as a number, with no memory at all.
  std::vector<bool> is_number;
  // Whether the value is one of several writes to slices that together cover all of it, so that
  // each is stored in its place, in any order. The first names the memory.
  std::vector<bool> is_piece;

  // The value that names the memory in which `value` is stored.
  ir::ValueId memory(ir::ValueId value) const;
};

// Looks through the views that move no bytes. Each output gets memory of its own.
//
// An updated input that is changed only by scatters and writes to slices gets them directly, unless
// it is in `rewritten`. Any other is written whole, and any other scatter works on a copy, which
// a chain of them shares. A concatenation is stored piece by piece.
Aliases find_aliases(const LaidOutGraph& laid_out, const ir::Signature& signature,
                     const std::set<ir::ValueId>& rewritten);

// A line for each value that must be in memory, or that lies in another's.
std::string to_string(const Aliases& aliases);

}  // namespace weft::compiler
