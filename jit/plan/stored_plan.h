// A planned program as bytes, which only the same build of Weft can read.
#pragma once

#include <string>
#include <string_view>

#include "jit/pipeline.h"

namespace weft::compiler {

struct StoredPlan {
  PlannedProgram program;
  std::string bytes;
};

// plan_program(), and its result as bytes.
StoredPlan plan_for_storing(const ir::Graph& graph, const ir::Signature& signature,
                            Backend& backend);

// Has `backend` plan the library calls again. Throws Error if one now runs by another algorithm,
// for which the plan may have set too little memory aside.
PlannedProgram restore_plan(std::string_view bytes, Backend& backend);

}  // namespace weft::compiler
