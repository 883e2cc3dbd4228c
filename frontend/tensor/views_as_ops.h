// Turns off the shortcuts that a trace takes with views.
#pragma once

#include "tracer/recording/trace.h"

namespace weft::detail {

// While it lives, the current capture records each use of a view as the view's own ops on the whole
// tensor, which are the same at every size. A view from outside then loses its history, so this is
// for a graph that is not differentiated from outside.
class ViewsAsOpsGuard {
 public:
  ViewsAsOpsGuard() : previous_(trace_) { trace_ = &trace::Trace::current(); }
  ~ViewsAsOpsGuard() { trace_ = previous_; }
  ViewsAsOpsGuard(const ViewsAsOpsGuard&) = delete;
  ViewsAsOpsGuard& operator=(const ViewsAsOpsGuard&) = delete;

  static bool applies_to(const trace::Trace& trace) { return trace_ == &trace; }

 private:
  static inline thread_local const trace::Trace* trace_ = nullptr;
  const trace::Trace* previous_;
};

}  // namespace weft::detail
