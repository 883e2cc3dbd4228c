// Keeps idle OpenMP threads from spinning while other work wants their processors.
//
// Spinning halves the time of a small step when Weft has its processors to itself. When it shares
// them, a thread spins away its turn waiting for one that has no processor, and every parallel
// region takes milliseconds.
#pragma once

namespace weft {

// For a thread that is about to start a parallel region of that size. Most calls only read the
// clock. It does nothing if OMP_WAIT_POLICY or GOMP_SPINCOUNT is set.
void watch_for_contention(int threads);

// Whether idle threads are being kept from spinning.
bool spinning_is_suspended();

}  // namespace weft
