// Turns what cuSOLVER gives into the results that kernels/linalg.h specifies.
#include "call_support.cuh"

WEFT_DEVICE Index matrix_number() {
  return static_cast<Index>(blockIdx.x) * Factorizations::kThreads + threadIdx.x;
}

// Pivot i says with which row, counted from 1, row i changed places.
extern "C" __global__ void __launch_bounds__(Factorizations::kThreads)
    rows_of_pivots(Factorizations given) {
  const Index matrix = matrix_number();
  if (matrix >= given.batch) return;
  const int* pivots = global<int>(given.integers) + matrix * given.order;
  Index* rows = global<Index>(given.result) + matrix * given.order;
  for (Index i = 0; i < given.order; ++i) rows[i] = i;
  for (Index i = 0; i < given.order; ++i) {
    const Index other = least(greatest<Index>(pivots[i] - 1, 0), given.order - 1);
    const Index row = rows[i];
    rows[i] = rows[other];
    rows[other] = row;
  }
}

extern "C" __global__ void __launch_bounds__(Factorizations::kThreads)
    spoil_unconverged(Factorizations given) {
  const Index matrix = matrix_number();
  if (matrix >= given.batch || global<int>(given.integers)[matrix] == 0) return;
  Real* values = global<Real>(given.result) + matrix * given.order;
  for (Index i = 0; i < given.order; ++i) values[i] = __int_as_float(0x7fc00000);
}
