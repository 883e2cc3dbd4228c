// The inside of a jitted function, for the frontend and for tests.
#pragma once

#include <weft/jit.h>

#include <memory>
#include <source_location>

#include "frontend/tensor/working_set.h"
#include "tracer/ir/executor.h"
#include "tracer/recording/function.h"

namespace weft::detail {

struct JitState {
  std::shared_ptr<trace::Function> function;
  std::source_location made_at;
  WorkingSet working_set = {};
};

struct JitAccess {
  static const JitState& state(const JitBase& jitted) { return *jitted.state_; }
};

// What the last call ran: the reports of its programs, joined.
ir::ProgramReport last_report(const JitBase& jitted);

}  // namespace weft::detail
