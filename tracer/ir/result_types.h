// The types that an op gives, without applying it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/base/hash.h"
#include "tracer/ir/op.h"

namespace weft::ir {

struct InferredCall {
  std::vector<Type> results;
  // Whether the op is a Check, or expands to some.
  bool has_checks = false;
  // A recording shares these, rather than copy and hash the attributes for each op.
  Attributes attributes = {};
  Hash key = {};  // Stands for the op, its attributes and the types of its operands.
};

// A primitive's results come from its shape rule, and a composite's from running its definition.
// Throws Error when the op refuses its operands, and InternalError when the number of operands or
// the kinds of the attributes are not the op's.
//
// Thread-safe. Recent answers are remembered, and finding one does not allocate.
std::shared_ptr<const InferredCall> infer_call(const Op& op, std::span<const Type> inputs,
                                               const Attributes& attributes);

// The same without the cache, and so with no attributes or key.
InferredCall infer_afresh(const Op& op, std::span<const Type> inputs, const Attributes& attributes);

// The results of infer_call().
std::shared_ptr<const std::vector<Type>> result_types(const Op& op, std::span<const Type> inputs,
                                                      const Attributes& attributes);

}  // namespace weft::ir
