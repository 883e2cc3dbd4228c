// The upper level of the disk cache: programs, with their launches and memory plans.
#pragma once

#include <memory>

#include "jit/plan/backend.h"
#include "tracer/ir/executor.h"

namespace weft::compiler {

// The fields of a program's key, apart from those of its back end.
cache::Fields describe_program(const ir::Graph& graph, const ir::Signature& signature);

// Takes the plan from the disk cache, or makes it and leaves it there, and loads it.
std::shared_ptr<ir::Program> find_or_compile(const ir::Graph& graph, const ir::Signature& signature,
                                             Backend& backend);

}  // namespace weft::compiler
