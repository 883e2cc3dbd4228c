// What each launch is called, and what it reads, writes and computes.
#pragma once

#include "jit/plan/planned_program.h"
#include "jit/planning/launches.h"

namespace weft::compiler {

// `launches` are lowered, and are the steps of `plan`. A kernel has one floating-point operation
// for each arithmetic primitive at each point where that varies, be it `add` or `exp`, and one for
// each element that is reduced.
ReportForm describe_launches(const Launches& launches, const Plan& plan, ir::Size result_bytes,
                             const ir::Symbols& symbols);

}  // namespace weft::compiler
