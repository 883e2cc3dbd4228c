// Lets the algorithm for a problem change with its size, while its weights stay packed.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "kernels/products.h"

namespace weft::cpu {

// Runs `calls[chosen]`, but packs the weights for both, one after the other. Both must pack them.
std::shared_ptr<const kernels::ProductCall> with_joint_packing(
    std::array<std::shared_ptr<const kernels::ProductCall>, 2> calls, std::size_t chosen);

}  // namespace weft::cpu
