#pragma once

#include <functional>
#include <memory>

#include "jit/plan/backend.h"

namespace weft::compiler {

// A back end that plans for a device which is not there, and loads nothing. NVIDIA's libraries
// choose an algorithm only with a GPU, so it assumes that they have one for each dtype that
// `takes`.
std::unique_ptr<Backend> absent_backend(const Target& target,
                                        const std::function<bool(DType)>& takes);

}  // namespace weft::compiler
