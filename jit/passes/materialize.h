#pragma once

#include "jit/passes/constant_operands.h"
#include "jit/passes/layouts.h"

namespace weft::compiler {

// Says what must be in memory, with WithLayout nodes, which cost nothing unless bytes have to move.
// Every operand of a call, a loop or a collective is one, but for a number that a loop passes on,
// and so is every output. An update's output is two of them, so that the new value can be stored
// apart before it overwrites the old. The tensor that a scatter writes into is one as well: the
// copy that it works on.
//
// Each claimed node becomes a node of the op "call", whose operands are the buffers that it reads.
// Its CallSite says how it views them. Only the body of a loop has `invariant`.
LaidOutGraph materialize(const LaidOutGraph& laid_out, const ir::Signature& signature,
                         const Target& target, const Claims& claims,
                         const std::optional<InvariantInputs>& invariant);

}  // namespace weft::compiler
