#include "kernels/cuda/factorizations.h"

#include <algorithm>
#include <limits>
#include <mutex>

#include "kernels/cuda/call_kernels.h"
#include "kernels/cuda/device/calls/arguments.h"
#include "kernels/linalg.h"
#include "runtime/base/arithmetic.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/libraries.h"
#include "runtime/cuda/per_device.h"
#include "runtime/cuda/solver_libraries.h"
#include "runtime/types/by_precision.h"

namespace weft::cuda {
namespace {

using kernels::LinalgOp;

// A handle has one stream at a time, so hold the mutex to use them.
struct SolverHandles {
  std::mutex mutex;
  cusolverDnHandle_t solver = nullptr;
  cublasHandle_t blas = nullptr;
};

// If only the first can be made, as when memory is short, it is kept for the next attempt.
SolverHandles& solver_handles(Context& context) {
  auto& handles = per_device<SolverHandles>(context.device(), [] { return new SolverHandles; });
  const std::scoped_lock lock(handles.mutex);
  context.make_current();
  if (handles.solver == nullptr) {
    cusolverDnHandle_t solver = nullptr;
    check(solvers().cusolverDnCreate(&solver), "start");
    handles.solver = solver;
  }
  if (handles.blas == nullptr) {
    cublasHandle_t blas = nullptr;
    check(solvers().cublasCreate_v2(&blas), "start cuBLAS");
    handles.blas = blas;
  }
  return handles;
}

#define WEFT_SOLVER(name) routine_for<T>(solvers().cusolverDnS##name, solvers().cusolverDnD##name)

template <typename T>
class FactorizationCall final : public kernels::Call {
 public:
  FactorizationCall(Context& context, const kernels::Problem& problem, LinalgOp op)
      : problem_(problem),
        op_(op),
        handles_(solver_handles(context)),
        batch_(problem.operands[0].shape[0]),
        m_(static_cast<int>(problem.operands[0].shape[1])),
        n_(static_cast<int>(problem.operands[0].shape[2])) {
    if (op == LinalgOp::Lu || op >= LinalgOp::Eigh) {
      finish_ = CallSource("factorizations.cu", dtype())
                    .kernel(context, op == LinalgOp::Lu ? "rows_of_pivots" : "spoil_unconverged");
    }
    context.make_current();
    work_elements_ = work_elements_needed();
    work_ = layout_.add(work_elements_, dtype());
    vector_ = layout_.add(n_, dtype());
    statuses_ = layout_.add(batch_, DType::Int32);
    pivots_ = layout_.add(op == LinalgOp::Lu ? batch_ * n_ : 0, DType::Int32);
    copy_ = layout_.add(op == LinalgOp::Svd ? std::int64_t{m_} * n_ : 0, dtype());
  }

  std::string name() const override { return op_ == LinalgOp::Triangular ? "cuBLAS" : "cuSOLVER"; }
  std::size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const kernels::Arguments& arguments) const override {
    const std::scoped_lock lock(handles_.mutex);
    auto* const stream = static_cast<CUstream>(arguments.stream);
    check(solvers().cusolverDnSetStream(handles_.solver, stream), "take a stream");
    check(solvers().cublasSetStream_v2(handles_.blas, stream), "give cuBLAS a stream");
    for (std::int64_t index = 0; index < batch_; ++index) run_one(arguments, index);
    if (finish_ == nullptr) return;
    const args::Factorizations given{
        batch_, n_,
        device_address(arguments.workspace) + (op_ == LinalgOp::Lu ? pivots_ : statuses_),
        device_address(arguments.results[op_ == LinalgOp::Eigh ? 0 : 1])};
    constexpr int kThreads = args::Factorizations::kThreads;
    launch_with({finish_, divide_up(batch_, std::int64_t{kThreads}), kThreads}, given, arguments);
  }

 private:
  static constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;

  DType dtype() const { return problem_.operands[0].dtype; }

  int work_elements_needed() const {
    const std::scoped_lock lock(handles_.mutex);
    cusolverDnHandle_t handle = handles_.solver;
    int first = 0;
    int second = 0;
    const auto ask = [&]() -> cusolverStatus_t {
      switch (op_) {
        case LinalgOp::Lu:
          return WEFT_SOLVER(getrf_bufferSize)(handle, n_, n_, nullptr, n_, &first);
        case LinalgOp::Cholesky:
          return WEFT_SOLVER(potrf_bufferSize)(handle, kLower, n_, nullptr, n_, &first);
        case LinalgOp::Qr:
          check(WEFT_SOLVER(geqrf_bufferSize)(handle, m_, n_, nullptr, m_, &first),
                "size its workspace");
          return WEFT_SOLVER(orgqr_bufferSize)(handle, m_, n_, n_, nullptr, m_, nullptr, &second);
        case LinalgOp::Eigh:
          return WEFT_SOLVER(syevd_bufferSize)(handle, CUSOLVER_EIG_MODE_VECTOR, kLower, n_,
                                               nullptr, n_, nullptr, &first);
        case LinalgOp::Svd: return WEFT_SOLVER(gesvd_bufferSize)(handle, m_, n_, &first);
        default: return CUSOLVER_STATUS_SUCCESS;
      }
    };
    check(ask(), "size its workspace");
    return std::max(first, second);
  }

  void run_one(const kernels::Arguments& arguments, std::int64_t index) const {
    const auto each = [](const kernels::Strided& tensor) {
      return tensor.shape.numel() / tensor.shape[0];
    };
    const auto in = [&](std::size_t i) {
      return static_cast<const T*>(arguments.operands[i]) + index * each(problem_.operands[i]);
    };
    const auto out = [&](std::size_t i) {
      return static_cast<T*>(arguments.results[i]) + index * each(problem_.results[i]);
    };
    // The routines work in place.
    const auto copied = [&](T* to, const T* from) {
      check(driver().cuMemcpyDtoDAsync(device_address(to), device_address(from),
                                       each(problem_.operands.back()) * sizeof(T),
                                       static_cast<CUstream>(arguments.stream)),
            "copy a matrix");
      return to;
    };
    auto* const base = static_cast<std::byte*>(arguments.workspace);
    T* const work = reinterpret_cast<T*>(base + work_);
    T* const vector = reinterpret_cast<T*>(base + vector_);
    int* const status = reinterpret_cast<int*>(base + statuses_) + index;
    cusolverDnHandle_t handle = handles_.solver;
    switch (op_) {
      case LinalgOp::Lu:
        return check(
            WEFT_SOLVER(getrf)(handle, n_, n_, copied(out(0), in(0)), n_, work,
                               reinterpret_cast<int*>(base + pivots_) + index * n_, status),
            "factor a matrix");
      case LinalgOp::Triangular: {
        const T one = 1;
        const auto solve = routine_for<T>(solvers().cublasStrsm_v2, solvers().cublasDtrsm_v2);
        return check(
            solve(handles_.blas, CUBLAS_SIDE_LEFT,
                  std::get<bool>(problem_.attributes[0]) ? CUBLAS_FILL_MODE_UPPER : kLower,
                  CUBLAS_OP_N,
                  std::get<bool>(problem_.attributes[1]) ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT,
                  n_, static_cast<int>(problem_.operands[1].shape[2]), &one, in(0), n_,
                  copied(out(0), in(1)), n_),
            "solve a triangular system");
      }
      case LinalgOp::Cholesky:
        return check(
            WEFT_SOLVER(potrf)(handle, kLower, n_, copied(out(0), in(0)), n_, work, work_elements_,
                               static_cast<int*>(arguments.results[1]) + index),
            "factor a matrix");
      case LinalgOp::Qr:
        check(WEFT_SOLVER(geqrf)(handle, m_, n_, copied(out(1), in(0)), m_, vector, work,
                                 work_elements_, status),
              "factor a matrix");
        return check(WEFT_SOLVER(orgqr)(handle, m_, n_, n_, copied(out(0), out(1)), m_, vector,
                                        work, work_elements_, status),
                     "multiply reflections");
      case LinalgOp::Eigh:
        return check(
            WEFT_SOLVER(syevd)(handle, CUSOLVER_EIG_MODE_VECTOR, kLower, n_, copied(out(1), in(0)),
                               n_, out(0), work, work_elements_, status),
            "find eigenvalues");
      case LinalgOp::Svd:
        return check(
            WEFT_SOLVER(gesvd)(handle, 'S', 'S', m_, n_,
                               copied(reinterpret_cast<T*>(base + copy_), in(0)), m_, out(1),
                               out(0), m_, out(2), n_, work, work_elements_, vector, status),
            "find singular values");
    }
  }

  kernels::Problem problem_;
  LinalgOp op_;
  SolverHandles& handles_;
  std::int64_t batch_;
  int m_;
  int n_;
  int work_elements_ = 0;  // What cuSOLVER calls lwork.
  CUfunction finish_ = nullptr;
  WorkspaceLayout layout_;
  // Offsets in the workspace.
  std::size_t work_ = 0;
  std::size_t vector_ = 0;
  std::size_t statuses_ = 0;
  std::size_t pivots_ = 0;
  std::size_t copy_ = 0;
};

// An estimate, from counting launches: the library takes about as many for a matrix as 5 steps of
// the definition's loop do for the whole batch. For large matrices those steps are bound by memory.
bool suits_library(const Shape& shape, LinalgOp op) {
  constexpr std::int64_t kStepsPerMatrix = 5;
  constexpr std::int64_t kLargeOrder = 128;
  const std::int64_t steps = shape[2] * (op >= LinalgOp::Eigh ? 10 : 1);
  return shape[2] >= kLargeOrder || shape[0] * kStepsPerMatrix <= steps;
}

}  // namespace

kernels::CallKind factorization_kind(Context& context, const char* op) {
  constexpr kernels::Storage kColumns{.order = kernels::Storage::Order::ColumnMajor};
  const auto candidates = [&context](const kernels::Problem& problem,
                                     bool) -> std::vector<kernels::Candidate> {
    const LinalgOp which = kernels::linalg_op_of(problem.op).value();
    const Shape& largest = problem.operands.back().shape;
    if (!suits_library(problem.operands[0].shape, which) ||
        largest[1] * largest[2] > std::numeric_limits<int>::max()) {
      return {};
    }
    const auto plan = [&context, problem, which]() -> kernels::CallRef {
      if (problem.operands[0].dtype == DType::Float32)
        return std::make_shared<FactorizationCall<float>>(context, problem, which);
      return std::make_shared<FactorizationCall<double>>(context, problem, which);
    };
    return {{.name = "library", .plan = plan, .trusted = true}};
  };
  return {.op = op, .operands = kColumns, .results = kColumns, .candidates = candidates};
}

}  // namespace weft::cuda
