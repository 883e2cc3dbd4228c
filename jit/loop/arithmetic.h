// What the element-wise primitives mean, in the loop IR's plainer instructions.
#pragma once

#include <vector>

#include "jit/loop/builder.h"
#include "tracer/ir/primitives.h"

namespace weft::loop {

// `dtype` is the result's.
Id emit_elementwise(Builder& builder, ir::Primitive primitive, DType dtype,
                    std::vector<Id> operands);

// 64 bits of Philox4x32-10, as the RandomBits primitive has them. All three are int64.
Id emit_random_bits(Builder& builder, Id seed, Id counter);

}  // namespace weft::loop
