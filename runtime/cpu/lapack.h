// LAPACK, from OpenBLAS, which is opened at first use. Matrices are column-major.
#pragma once

namespace weft {

// The functions return LAPACK's `info`. `room` is the length of `work`. With a `room` of -1, a
// function only writes the length that it needs to `work[0]`.
template <typename T>
struct Lapack {
  static int getrf(int n, T* a, int* pivots);
  static void trsm(bool upper, bool unit, int n, int columns, const T* a, T* b);
  static int potrf(int n, T* a);
  static int geqrf(int m, int n, T* a, T* tau, T* work, int room);
  static int orgqr(int m, int n, T* a, const T* tau, T* work, int room);
  static int syevd(int n, T* a, T* values, T* work, int room, int* integers, int integer_room);
  // `integers` has room for 8 n.
  static int gesdd(int m, int n, T* a, T* values, T* u, T* vh, T* work, int room, int* integers);
};

// While it lives, OpenBLAS uses up to that many threads of its own. The number is the whole
// process's, so other threads wait for their turn, and the host program gets its own back.
class LapackThreads {
 public:
  explicit LapackThreads(int threads);
  ~LapackThreads();
  LapackThreads(const LapackThreads&) = delete;
  LapackThreads& operator=(const LapackThreads&) = delete;

 private:
  int before_;
};

}  // namespace weft
