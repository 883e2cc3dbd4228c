// The sizes in a call's attributes: taking them out, and putting others in their place.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tracer/ir/graph_hash.h"
#include "tracer/ir/op.h"

namespace weft::ir {

// Adds to `family` the op and its constant `attributes`, apart from the values of those that hold
// sizes, which it appends to `sizes`. The Number of a Constant is not a size.
void separate_sizes(const Op& op, const Attributes& attributes, Key& family,
                    std::vector<std::int64_t>& sizes);

// The inverse: constant `attributes`, with `sizes` in the place of their own.
Attributes with_sizes(const Op& op, const Attributes& attributes, std::span<const Size> sizes);
// The same, but takes as many as it needs from the front of `sizes`.
Attributes take_sizes(const Op& op, const Attributes& attributes, std::span<const Size>& sizes);

// Gives each attribute the alternative that its spec asks for. Constant sizes become plain
// integers, and so do those of an attribute that holds no sizes, which pins them.
void normalize_attributes(const Op& op, Attributes& attributes);

// The owner of their sizes. Null if they are all constant.
Symbols* symbols_in(const Attributes& attributes);

}  // namespace weft::ir
