#pragma once

#include "kernels/call_kind.h"

namespace weft::kernels {

// Makes autotuning compare the calls of an attention_kind() with the op's definition, which the
// host computes in float64 for a few dozen queries.
//
// A trial has the usual scale, and drops nothing. In one of the backward op only those queries have
// a gradient, and they have their true output and statistics. So the gradients of keys and values
// follow from those queries alone, and the host's work does not grow with the square of the length.
void check_attention_in_trials(CallKind& kind);

}  // namespace weft::kernels
