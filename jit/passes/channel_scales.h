#pragma once

#include "jit/passes/call_site.h"

namespace weft::compiler {

// Where a convolution's result is only scaled and shifted by channel, as by a batch norm in
// inference, scales the weights instead. The shift is then a bias, which the call can add. It does
// this only for a back end whose convolutions take a tail.
ir::Graph fold_channel_scales(ir::Graph graph, const Target& target, const Claims& claims);

}  // namespace weft::compiler
