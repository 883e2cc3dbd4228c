#pragma once

#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {

// The attributes `dtype` and `shape` of an op that makes a new tensor, and the type that they give.
std::vector<AttributeSpec> type_attributes();
Type requested_type(const Call& call);

}  // namespace weft::ir::ops
