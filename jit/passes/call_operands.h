// What memory a call reads: its operands where they lie, if it can, and otherwise copies.
#pragma once

#include <vector>

#include "jit/passes/constant_operands.h"
#include "jit/passes/tails.h"

namespace weft::compiler {

// A value, and the layout that it must be stored in.
struct Stored {
  ir::ValueId value = 0;
  Layout layout;
};

struct BoundCall {
  CallSite site;
  std::vector<Stored> operands;  // What each of the site's is a view of.
  std::vector<Layout> results;
  std::string_view origin;
};

// Looks through the views, and the conversions to a wider type, that the call absorbs. `constants`
// is null if nothing can be kept between runs.
BoundCall bind_call(const LaidOutGraph& laid_out, const ir::Signature& signature,
                    const ir::Node& node, const Claims& claims, const ConstantOperands* constants);

// The same for a product and its tail. Nothing if the back end has no way to compute those.
std::optional<BoundCall> bind_with_tail(const LaidOutGraph& laid_out,
                                        const ir::Signature& signature, const ir::Node& node,
                                        const FoundTail& tail, const Claims& claims);

}  // namespace weft::compiler
