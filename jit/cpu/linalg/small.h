// LAPACK's routines for matrices so small that a call into it would cost more than the work. They
// are column-major, and the compiler unrolls the loops.
#pragma once

#include <cmath>
#include <utility>

namespace weft::cpu {

template <typename T, int N>
struct SmallMatrices {
  static int getrf(int /*n*/, T* a, int* pivots) {
    for (int k = 0; k < N; ++k) {
      int best = k;
      for (int i = k + 1; i < N; ++i)
        best = std::abs(a[k * N + i]) > std::abs(a[k * N + best]) ? i : best;
      pivots[k] = best + 1;
      for (int j = 0; j < N; ++j) std::swap(a[j * N + k], a[j * N + best]);
      const T pivot = a[k * N + k] == 0 ? 1 : a[k * N + k];
      for (int i = k + 1; i < N; ++i) a[k * N + i] /= pivot;
      for (int j = k + 1; j < N; ++j) {
        for (int i = k + 1; i < N; ++i) a[j * N + i] -= a[k * N + i] * a[j * N + k];
      }
    }
    return 0;
  }

  static void trsm(bool upper, bool unit, int /*n*/, int columns, const T* a, T* b) {
    for (T* x = b; x != b + static_cast<std::ptrdiff_t>(columns) * N; x += N) {
      upper ? substitute<true>(unit, a, x) : substitute<false>(unit, a, x);
    }
  }

  static int potrf(int /*n*/, T* a) {
    for (int k = 0; k < N; ++k) {
      if (!(a[k * N + k] > 0)) return k + 1;
      const T root = a[k * N + k] = std::sqrt(a[k * N + k]);
      for (int i = k + 1; i < N; ++i) a[k * N + i] /= root;
      for (int j = k + 1; j < N; ++j) {
        for (int i = j; i < N; ++i) a[j * N + i] -= a[k * N + i] * a[k * N + j];
      }
    }
    return 0;
  }

 private:
  template <bool Upper>
  static void substitute(bool unit, const T* a, T* x) {
    for (int turn = 0; turn < N; ++turn) {
      const int k = Upper ? N - 1 - turn : turn;
      T rest = x[k];
      for (int j = Upper ? k + 1 : 0; j < (Upper ? N : k); ++j) rest -= a[j * N + k] * x[j];
      x[k] = unit ? rest : rest / a[k * N + k];
    }
  }
};

}  // namespace weft::cpu
