#include "runtime/cuda/solver_libraries.h"

#include <weft/error.h>

#include <optional>

#include "runtime/base/check.h"
#include "runtime/cuda/shared_library.h"

namespace weft::cuda {
namespace {

constinit std::optional<Solvers> solver_doubles;

Solvers load_solvers() {
  // In this order, so that each finds those that it needs among the loaded ones.
  const SharedLibrary lt(format_text("libcublasLt.so.{}", CUBLAS_VER_MAJOR));
  const SharedLibrary blas(format_text("libcublas.so.{}", CUBLAS_VER_MAJOR));
  const SharedLibrary solver(format_text("libcusolver.so.{}", CUSOLVER_VER_MAJOR));
  Solvers table;
#define WEFT_FROM_BLAS(name) \
  table.name = reinterpret_cast<decltype(table.name)>(blas.symbol(#name));
#define WEFT_FROM_SOLVER(name) \
  table.name = reinterpret_cast<decltype(table.name)>(solver.symbol(#name));
  WEFT_CUBLAS_FUNCTIONS(WEFT_FROM_BLAS)
  WEFT_CUSOLVER_FUNCTIONS(WEFT_FROM_SOLVER)
  return table;
}

}  // namespace

const Solvers& solvers() {
  static const Solvers table = solver_doubles ? *solver_doubles : load_solvers();
  return table;
}

void override_solvers(const Solvers& doubles) { solver_doubles = doubles; }

void check(cusolverStatus_t status, const char* what) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  const std::string message =
      format_text("cuSOLVER could not {}: status {}", what, static_cast<int>(status));
  if (status == CUSOLVER_STATUS_ALLOC_FAILED) throw OutOfMemoryError(message);
  throw Error(message);
}

}  // namespace weft::cuda
