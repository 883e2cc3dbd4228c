// LAPACK and cuSOLVER have each routine under two names, one for each real type.
#pragma once

#include <type_traits>

namespace weft {

template <typename Real>
auto routine_for(auto for_float, auto for_double) {
  if constexpr (std::is_same_v<Real, float>) {
    return for_float;
  } else {
    return for_double;
  }
}

}  // namespace weft
