// Says why a recording found no program, by comparing it with the nearest one that has.
#pragma once

#include <span>
#include <string>

#include "tracer/recording/compiled.h"

namespace weft::trace {

struct Miss {
  // "input 0: float32[8, 3] became float32[4, 3]".
  std::string reason;
  // Whether the same ops have been compiled before, for other sizes.
  bool resized = false;
};

// Of equally near `known` programs, the first counts. Those without a source are passed over.
Miss explain_miss(const Source& source, std::span<const CompiledRef> known);

}  // namespace weft::trace
