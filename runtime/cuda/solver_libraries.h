// cuSOLVER's dense routines and cuBLAS's triangular solver, as a table like those of libraries.h.
#pragma once

#include <cublas_v2.h>
#include <cusolverDn.h>

// The float32 and float64 forms of a routine.
#define WEFT_SOLVER_ROUTINE(X, name) \
  X(cusolverDnS##name)               \
  X(cusolverDnD##name) X(cusolverDnS##name##_bufferSize) X(cusolverDnD##name##_bufferSize)

// clang-format off
#define WEFT_CUSOLVER_FUNCTIONS(X)                                                          \
  X(cusolverDnCreate) X(cusolverDnSetStream)                                                \
  WEFT_SOLVER_ROUTINE(X, getrf) WEFT_SOLVER_ROUTINE(X, potrf) WEFT_SOLVER_ROUTINE(X, geqrf) \
  WEFT_SOLVER_ROUTINE(X, orgqr) WEFT_SOLVER_ROUTINE(X, syevd) WEFT_SOLVER_ROUTINE(X, gesvd)
// clang-format on

#define WEFT_CUBLAS_FUNCTIONS(X) \
  X(cublasCreate_v2) X(cublasSetStream_v2) X(cublasStrsm_v2) X(cublasDtrsm_v2)

namespace weft::cuda {

struct Solvers {
#define WEFT_FUNCTION_POINTER(name) decltype(&::name) name = nullptr;
  WEFT_CUSOLVER_FUNCTIONS(WEFT_FUNCTION_POINTER)
  WEFT_CUBLAS_FUNCTIONS(WEFT_FUNCTION_POINTER)
#undef WEFT_FUNCTION_POINTER
};

// Throws Error, saying why, when the libraries cannot be loaded.
const Solvers& solvers();
// For a test program, before anything uses them.
void override_solvers(const Solvers& doubles);

// As those of libraries.h.
void check(cusolverStatus_t status, const char* what);

}  // namespace weft::cuda
