// NumPy's .npy format. Errors say only the cause.
#pragma once

#include <weft/tensor.h>

#include "frontend/io/elements.h"
#include "frontend/io/source.h"

namespace weft::io {

// Where the array is, once the header has been checked.
StoredArray find_npy_array(const Source& source);

Tensor read_npy(const Source& source, Device device = Device::cpu());

}  // namespace weft::io
