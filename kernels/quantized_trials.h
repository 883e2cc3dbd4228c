#pragma once

#include "kernels/call_kind.h"

namespace weft::kernels {

// Has tuning hold the calls of a quantized_kind() to sums that the host works out in float64, with
// codes of every value.
void check_quantized_in_trials(CallKind& kind);

}  // namespace weft::kernels
