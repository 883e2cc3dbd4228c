// The types that an op gives, without applying it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tracer/op.h"

namespace weft::ir {

// A primitive's come from its shape rule, and a composite's from running its definition. Throws
// Error when the op refuses its operands, and InternalError when the number of operands or the
// kinds of the attributes are not the op's.
//
// Thread-safe. Recent answers are remembered, and finding one does not allocate.
std::shared_ptr<const std::vector<Type>> result_types(const Op& op, std::span<const Type> inputs,
                                                      const Attributes& attributes);

}  // namespace weft::ir
