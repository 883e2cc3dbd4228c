#pragma once

#include <weft/tensor.h>

namespace weft {

/// Elements that an op chose, and where it found them.
struct ValuesAndIndices {
  Tensor values;
  /// int64.
  Tensor indices;
};

}  // namespace weft
