// Choosing among the candidates for a problem.
#pragma once

#include "kernels/call_kind.h"
#include "kernels/tuning_device.h"

namespace weft::kernels {

// The call of the candidate that is expected to be fastest. Null if none takes the problem.
CallRef cheapest(const CallKind& kind, const Problem& problem);

// Times the candidates that the cost model cannot tell apart, and gives the fastest whose result
// agrees with a trusted one. Each that disagrees is dropped with a warning, and if all are, the
// result is null. The choice goes to the disk cache, so that all this is done once.
CallRef autotune(const CallKind& kind, const Problem& problem, TuningDevice& device);

}  // namespace weft::kernels
