// The problems that some of oneDNN's implementations accept and then get wrong.
#pragma once

#include <string_view>

#include "kernels/products.h"

namespace weft::kernels {

// Whether the implementation of that name may compute a wrong result, write out of bounds or hang.
bool onednn_is_unsound(std::string_view implementation, const ConvolutionProblem& problem);
// Whether any may.
bool onednn_is_unsound(const MatmulProblem& problem);

}  // namespace weft::kernels
