#pragma once

#include "kernels/call_kind.h"

namespace weft::kernels {

// Makes autotuning compare the calls of a quantized_kind() with sums that the host computes in
// float64, with codes of every value.
void check_quantized_in_trials(CallKind& kind);

}  // namespace weft::kernels
