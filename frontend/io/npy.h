// NumPy's .npy format. Errors say only the cause.
#pragma once

#include <weft/tensor.h>

#include "frontend/io/source.h"

namespace weft::io {

Tensor read_npy(const Source& source, Device device = Device::cpu());

}  // namespace weft::io
