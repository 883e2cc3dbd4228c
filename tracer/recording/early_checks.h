// Deciding an op's checks when it is recorded, so that it throws where eager code would.
//
// That is possible when they look only at integers which are computed already, or follow from such
// integers by a few ops. Bounds on those prove most checks without touching an element, and so
// without waiting for a GPU. The rest run at once, as a small program of their own.
#pragma once

#include <cstddef>
#include <span>

#include "tracer/recording/recording.h"

namespace weft::trace {

// Throws the error of a check that fails. Whether the checks are settled depends only on what has
// been recorded, and never on values, so it cannot make a function compile again.
Recording::Checks decide_checks(const Recording& recording, const ir::Op& op,
                                std::span<const Operand> operands,
                                std::span<const ir::TensorType> types,
                                const ir::InferredCall& call);

// Gives the integer outputs of a sealed recording the bounds that follow from its inputs', so that
// later ops can check them without reading them.
void pass_on_ranges(const Recording& recording);

}  // namespace weft::trace
