// Programs for recordings that no jitted function keeps. Their kernels take all sizes as arguments.
#pragma once

#include "tracer/recording/compiled.h"

namespace weft::trace {

class Recording;

// For a sealed recording, at its sizes alone.
CompiledRef compile_generic(const Recording& recording);

// From caches that the whole process shares. A new size of a known op is not planned again, unless
// planning would choose otherwise for it.
CompiledRef eager_program_for(const Recording& recording, Hash key);

}  // namespace weft::trace
