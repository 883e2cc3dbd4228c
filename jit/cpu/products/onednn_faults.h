// The problems that some of oneDNN's implementations accept and then get wrong.
#pragma once

#include <string_view>

#include "kernels/products.h"

namespace weft::cpu {

// Whether the implementation of that name may compute a wrong result, write out of bounds or hang.
bool onednn_is_unsound(std::string_view implementation, const kernels::ConvolutionProblem& problem);
// Whether any may.
bool onednn_is_unsound(const kernels::MatmulProblem& problem);

}  // namespace weft::cpu
