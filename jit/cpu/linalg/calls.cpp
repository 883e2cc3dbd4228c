#include "jit/cpu/linalg/calls.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "jit/cpu/linalg/small.h"
#include "jit/cpu/products/blocks.h"
#include "kernels/linalg.h"
#include "runtime/base/check.h"
#include "runtime/cpu/lapack.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

using kernels::LinalgOp;

// OpenBLAS's threads have to be woken, and then spin beside ours. That pays from this much work.
constexpr double kLeastThreadedWork = 256.0 * 256 * 256;

// Copies matrix number `index` of a batch to dense columns.
template <typename T>
void copy_to_columns(const kernels::Strided& from, const void* batch, std::int64_t index, int rows,
                     T* to) {
  constexpr int kBand = 16;  // Of rows, whose lines then stay in the cache.
  const T* matrix = static_cast<const T*>(batch) + index * from.strides[0];
  const std::int64_t down = from.strides[1];
  const std::int64_t across = from.strides[2];
  const std::int64_t columns = from.shape[2];
  const int band = down == 1 ? rows : kBand;
  for (int first = 0; first < rows; first += band) {
    const int end = std::min(first + band, rows);
    for (std::int64_t j = 0; j < columns; ++j) {
      for (int i = first; i < end; ++i) to[j * rows + i] = matrix[i * down + j * across];
    }
  }
}

template <typename T>
class MatricesCall final : public kernels::Call {
 public:
  MatricesCall(const kernels::Problem& problem, LinalgOp op)
      : problem_(problem),
        op_(op),
        batch_(problem.operands[0].shape[0]),
        m_(static_cast<int>(problem.operands[0].shape[1])),
        n_(static_cast<int>(problem.operands[0].shape[2])) {
    const double work = double(m_) * n_ * static_cast<double>(problem.operands.back().shape[2]);
    const bool iterates = op >= LinalgOp::Qr;
    const double each = (iterates ? 32 : 2) * work + 2e4;
    workers_ = std::min(batch_, workers_for(each * static_cast<double>(batch_), team_size()));
    threads_ = workers_ == 1 && work >= kLeastThreadedWork ? team_size() : 1;
    ask_for_room();
    const bool copies = op == LinalgOp::Triangular || op == LinalgOp::Svd;
    matrix_ = workspace_.add_bytes((copies ? std::int64_t{m_} * n_ : n_) * kWidth, workers_);
    work_ = workspace_.add_bytes(room_ * kWidth, workers_);
    integers_ =
        workspace_.add_bytes((8 * std::int64_t{n_} + 3) * std::int64_t{sizeof(int)}, workers_);
  }

  std::string name() const override { return "LAPACK"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }

  void run(const kernels::Arguments& arguments) const override {
    const LapackThreads turn(threads_);
    parallel_ranges(workers_, [&](std::int64_t worker, std::int64_t end) {
      const Scratch scratch{
          reinterpret_cast<T*>(matrix_.bytes_in(arguments.workspace, worker)),
          reinterpret_cast<T*>(work_.bytes_in(arguments.workspace, worker)),
          reinterpret_cast<int*>(integers_.bytes_in(arguments.workspace, worker))};
      for (std::int64_t i = batch_ * worker / workers_; i < batch_ * end / workers_; ++i)
        run_one(arguments, scratch, i);
    });
  }

 private:
  static constexpr std::int64_t kWidth = sizeof(T);

  struct Scratch {
    T* matrix;
    T* work;
    int* integers;
  };

  void ask_for_room() {
    std::array<T, 2> wanted{};
    int integers = 0;
    if (op_ == LinalgOp::Qr) {
      Lapack<T>::geqrf(m_, n_, nullptr, nullptr, wanted.data(), -1);
      Lapack<T>::orgqr(m_, n_, nullptr, nullptr, &wanted[1], -1);
    } else if (op_ == LinalgOp::Eigh) {
      Lapack<T>::syevd(n_, nullptr, nullptr, wanted.data(), -1, &integers, -1);
    } else if (op_ == LinalgOp::Svd) {
      Lapack<T>::gesdd(m_, n_, nullptr, nullptr, nullptr, nullptr, wanted.data(), -1, &integers);
    } else {
      const LapackThreads opens_the_library(1);
    }
    // A float may have rounded the number down.
    room_ = static_cast<int>(static_cast<double>(std::ranges::max(wanted)) * (1 + 1e-6)) + 1;
  }

  template <typename Element = T>
  Element* result(const kernels::Arguments& arguments, std::size_t which,
                  std::int64_t index) const {
    return static_cast<Element*>(arguments.results[which]) +
           index * problem_.results[which].strides[0];
  }

  void run_one(const kernels::Arguments& arguments, const Scratch& scratch,
               std::int64_t index) const {
    const auto load = [&](std::size_t operand, T* to) {
      copy_to_columns(problem_.operands[operand], arguments.operands[operand], index, m_, to);
      return to;
    };
    const auto out = [&](std::size_t which) { return result(arguments, which, index); };
    const auto spoil_unless_converged = [&](int info, T* values) {
      if (info != 0) std::fill_n(values, n_, std::numeric_limits<T>::quiet_NaN());
    };
    switch (op_) {
      case LinalgOp::Lu: {
        Lapack<T>::getrf(n_, load(0, out(0)), scratch.integers);
        auto* rows = result<std::int64_t>(arguments, 1, index);
        std::iota(rows, rows + n_, 0);
        for (int i = 0; i < n_; ++i) std::swap(rows[i], rows[scratch.integers[i] - 1]);
        return;
      }
      case LinalgOp::Triangular: {
        const kernels::Strided& a = problem_.operands[0];
        const T* triangle =
            a.strides[1] == 1 && a.strides[2] == n_
                ? static_cast<const T*>(arguments.operands[0]) + index * a.strides[0]
                : load(0, scratch.matrix);
        return Lapack<T>::trsm(
            std::get<bool>(problem_.attributes[0]), std::get<bool>(problem_.attributes[1]), n_,
            static_cast<int>(problem_.results[0].shape[2]), triangle, load(1, out(0)));
      }
      case LinalgOp::Cholesky:
        *result<std::int32_t>(arguments, 1, index) = Lapack<T>::potrf(n_, load(0, out(0)));
        return;
      case LinalgOp::Qr:
        Lapack<T>::geqrf(m_, n_, load(0, out(1)), scratch.matrix, scratch.work, room_);
        std::copy_n(out(1), std::int64_t{m_} * n_, out(0));
        Lapack<T>::orgqr(m_, n_, out(0), scratch.matrix, scratch.work, room_);
        return;
      case LinalgOp::Eigh:
        return spoil_unless_converged(Lapack<T>::syevd(n_, load(0, out(1)), out(0), scratch.work,
                                                       room_, scratch.integers, 8 * n_ + 3),
                                      out(0));
      case LinalgOp::Svd:
        return spoil_unless_converged(
            Lapack<T>::gesdd(m_, n_, load(0, scratch.matrix), out(1), out(0), out(2), scratch.work,
                             room_, scratch.integers),
            out(1));
    }
  }

  kernels::Problem problem_;
  LinalgOp op_;
  std::int64_t batch_;
  int m_;
  int n_;
  std::int64_t workers_;  // That share the batch.
  int threads_;           // OpenBLAS's, for each matrix.
  int room_ = 0;
  WorkspaceLayout workspace_;
  WorkspaceLayout::Region matrix_;
  WorkspaceLayout::Region work_;
  WorkspaceLayout::Region integers_;
};

kernels::CallRef plan_matrices(const kernels::Problem& problem, LinalgOp op) {
  if (kernels::CallRef small = plan_small_matrices(problem, op)) return small;
  if (problem.operands[0].dtype == DType::Float32)
    return std::make_shared<MatricesCall<float>>(problem, op);
  return std::make_shared<MatricesCall<double>>(problem, op);
}

std::vector<kernels::Candidate> linalg_candidates(const kernels::Problem& problem, bool /*tune*/) {
  // LAPACK counts its workspace, of up to 5 matrices, in an int.
  const Shape& shape = problem.operands.back().shape;
  const std::int64_t elements = shape[1] * std::max(shape[2], problem.operands[0].shape[2]);
  const LinalgOp op = kernels::linalg_op_of(problem.op).value();
  if (elements > std::numeric_limits<int>::max() / (op >= LinalgOp::Eigh ? 5 : 1)) {
    fail("{}: a matrix of {} by {} is too large for LAPACK", problem.op, shape[1], shape[2]);
  }
  return {
      {.name = "matrices", .plan = [=] { return plan_matrices(problem, op); }, .trusted = true}};
}

}  // namespace

void claim_linalg(kernels::Planner& planner) {
  using Order = kernels::Storage::Order;
  for (const char* op : kernels::kLinalgOps) {
    planner.claim({.op = op,
                   .operands = {.order = Order::Any, .moving_start = true},
                   .results = {.order = Order::ColumnMajor},
                   .candidates = linalg_candidates});
  }
}

}  // namespace weft::cpu
