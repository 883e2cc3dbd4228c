#pragma once

#include <weft/tensor.h>

#include <vector>

#include "tracer/recording/function.h"

namespace weft::ops {

// The one-argument where(), with its break reported as `reading`.
std::vector<Tensor> coordinates_of(const Tensor& mask, const trace::Break& reading);

}  // namespace weft::ops
