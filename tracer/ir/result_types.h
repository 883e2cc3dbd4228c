// The types that an op gives, without applying it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/base/hash.h"
#include "tracer/ir/op.h"

namespace weft::ir {

struct InferredTypes {
  std::vector<Type> results;
  // Whether the op is a Check, or expands to some.
  bool has_checks = false;
};

// The results come from the op's shape rule, or else from running its definition. Throws Error when
// the op refuses its operands, and InternalError when the number of operands or the kinds of the
// attributes are not the op's.
InferredTypes infer_types(const Op& op, std::span<const Type> inputs, const Attributes& attributes);

// A call whose sizes are all constant.
struct InferredCall {
  std::vector<TensorType> results;
  bool has_checks = false;
  // A recording shares these, rather than copy and hash the attributes for each op.
  Attributes attributes = {};
  // Stands for the op, its attributes and the types of its operands.
  Hash key = {};
  // Likewise, but without any sizes: it has only the dtypes and ranks of the operands.
  Hash key_without_sizes = {};
  // Stands for the op's name and its attributes, apart from `attribute_sizes`. with_sizes() puts
  // those back. Unlike the keys, it is the same in every process.
  Hash family = {};
  std::vector<std::int64_t> attribute_sizes = {};

  std::size_t bytes() const;
};

// As infer_types(). Thread-safe. Recent answers are remembered, and finding one does not allocate.
// Other sizes of an op that has been met come from a template, without running its definition.
std::shared_ptr<const InferredCall> infer_call(const Op& op, std::span<const TensorType> inputs,
                                               const Attributes& attributes);

// The same, but remembers only the templates: for a caller that keeps the answer in its own cache.
std::shared_ptr<const InferredCall> infer_new_call(const Op& op, std::span<const TensorType> inputs,
                                                   const Attributes& attributes);

// The results of infer_call().
std::shared_ptr<const std::vector<TensorType>> result_types(const Op& op,
                                                            std::span<const TensorType> inputs,
                                                            const Attributes& attributes);

}  // namespace weft::ir
