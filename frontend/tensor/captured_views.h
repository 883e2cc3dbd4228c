// A captured graph usually takes a view of a tensor from outside as an input of its own.
#pragma once

#include "tracer/recording/trace.h"

namespace weft::detail {

// While it lives, the current capture takes the whole tensor instead, and records the view's ops.
// That loses the view's history, so it is for a graph that is not differentiated from outside.
// A write through a view also records the same ops at every size.
class CapturedViewsGuard {
 public:
  CapturedViewsGuard() : previous_(trace_) { trace_ = &trace::Trace::current(); }
  ~CapturedViewsGuard() { trace_ = previous_; }
  CapturedViewsGuard(const CapturedViewsGuard&) = delete;
  CapturedViewsGuard& operator=(const CapturedViewsGuard&) = delete;

  static bool applies_to(const trace::Trace& trace) { return trace_ == &trace; }

 private:
  static inline thread_local const trace::Trace* trace_ = nullptr;
  const trace::Trace* previous_;
};

}  // namespace weft::detail
