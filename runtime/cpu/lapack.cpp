#include "runtime/cpu/lapack.h"

#include <complex>

#define LAPACK_COMPLEX_CUSTOM
#define lapack_complex_float std::complex<float>    // NOLINT(readability-identifier-naming)
#define lapack_complex_double std::complex<double>  // NOLINT(readability-identifier-naming)
#include <cblas.h>
#include <lapacke.h>

#include <algorithm>

#include "runtime/base/fork.h"
#include "runtime/base/opened_library.h"
#include "runtime/base/processors.h"
#include "runtime/types/by_precision.h"

namespace weft {
namespace {

#define WEFT_BOTH_TYPES(prefix, name)    \
  WEFT_OPENED_FUNCTION(prefix##s##name); \
  WEFT_OPENED_FUNCTION(prefix##d##name)

struct OpenBlas : OpenedLibrary {
  OpenBlas() : OpenedLibrary("linear algebra", "libopenblas.so.0") {}

  WEFT_OPENED_FUNCTION(openblas_get_num_threads);
  WEFT_OPENED_FUNCTION(openblas_set_num_threads);
  WEFT_BOTH_TYPES(cblas_, trsm);
  WEFT_BOTH_TYPES(LAPACKE_, getrf_work);
  WEFT_BOTH_TYPES(LAPACKE_, potrf_work);
  WEFT_BOTH_TYPES(LAPACKE_, geqrf_work);
  WEFT_BOTH_TYPES(LAPACKE_, orgqr_work);
  WEFT_BOTH_TYPES(LAPACKE_, syevd_work);
  WEFT_BOTH_TYPES(LAPACKE_, gesdd_work);
};

const OpenBlas& openblas() {
  static const OpenBlas library;
  return library;
}

#define WEFT_FOR_T(prefix, name) \
  routine_for<T>(openblas().prefix##s##name, openblas().prefix##d##name)

constinit ForkSafeMutex lapack_turn;

}  // namespace

template <typename T>
int Lapack<T>::getrf(int n, T* a, int* pivots) {
  return WEFT_FOR_T(LAPACKE_, getrf_work)(LAPACK_COL_MAJOR, n, n, a, n, pivots);
}

template <typename T>
void Lapack<T>::trsm(bool upper, bool unit, int n, int columns, const T* a, T* b) {
  const auto solve = WEFT_FOR_T(cblas_, trsm);
  solve(CblasColMajor, CblasLeft, upper ? CblasUpper : CblasLower, CblasNoTrans,
        unit ? CblasUnit : CblasNonUnit, n, columns, 1, a, n, b, n);
}

template <typename T>
int Lapack<T>::potrf(int n, T* a) {
  return WEFT_FOR_T(LAPACKE_, potrf_work)(LAPACK_COL_MAJOR, 'L', n, a, n);
}

template <typename T>
int Lapack<T>::geqrf(int m, int n, T* a, T* tau, T* work, int room) {
  return WEFT_FOR_T(LAPACKE_, geqrf_work)(LAPACK_COL_MAJOR, m, n, a, m, tau, work, room);
}

template <typename T>
int Lapack<T>::orgqr(int m, int n, T* a, const T* tau, T* work, int room) {
  return WEFT_FOR_T(LAPACKE_, orgqr_work)(LAPACK_COL_MAJOR, m, n, n, a, m, tau, work, room);
}

template <typename T>
int Lapack<T>::syevd(int n, T* a, T* values, T* work, int room, int* integers, int integer_room) {
  return WEFT_FOR_T(LAPACKE_, syevd_work)(LAPACK_COL_MAJOR, 'V', 'L', n, a, n, values, work, room,
                                          integers, integer_room);
}

template <typename T>
int Lapack<T>::gesdd(int m, int n, T* a, T* values, T* u, T* vh, T* work, int room, int* integers) {
  return WEFT_FOR_T(LAPACKE_, gesdd_work)(LAPACK_COL_MAJOR, 'S', m, n, a, m, values, u, m, vh, n,
                                          work, room, integers);
}

template struct Lapack<float>;
template struct Lapack<double>;

LapackThreads::LapackThreads(int threads) {
  const OpenBlas& library = openblas();
  lapack_turn.lock();
  before_ = library.openblas_get_num_threads();
  // Its threads wait by spinning, so two on one processor take 400 times as long over an SVD.
  library.openblas_set_num_threads(std::min(threads, processors_of_this_thread()));
}

LapackThreads::~LapackThreads() {
  openblas().openblas_set_num_threads(before_);
  lapack_turn.unlock();
}

}  // namespace weft
