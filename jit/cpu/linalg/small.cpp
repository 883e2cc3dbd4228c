#include "jit/cpu/linalg/small.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "jit/cpu/products/blocks.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

// A call into OpenBLAS takes about 0.2 us, in which these loops factor several matrices of this
// order.
constexpr int kLargestSmallOrder = 6;

// Each lane of a vector holds another matrix, so that pivoting needs no branch. Mispredicted ones
// would double the time.
template <typename T, int N>
class SmallMatricesCall final : public kernels::Call {
  using Lanes [[gnu::vector_size(16)]] = T;
  static constexpr int kLanes = sizeof(Lanes) / sizeof(T);

 public:
  SmallMatricesCall(const kernels::Problem& problem, kernels::LinalgOp op)
      : problem_(problem),
        op_(op),
        batch_(problem.operands[0].shape[0]),
        columns_(problem.operands.back().shape[2]) {
    const auto work = static_cast<double>(batch_ * (N * N * columns_ + 32));
    workers_ = std::min(batch_, workers_for(8 * work, team_size()));
  }

  std::string name() const override { return "unrolled loops"; }
  std::size_t workspace_bytes() const override { return 0; }

  void run(const kernels::Arguments& arguments) const override {
    parallel_ranges(workers_, [&](std::int64_t worker, std::int64_t after) {
      const std::int64_t end = batch_ * after / workers_;
      for (std::int64_t first = batch_ * worker / workers_; first < end; first += kLanes) {
        Group group;
        for (int lane = 0; lane < kLanes; ++lane) group[lane] = std::min(first + lane, end - 1);
        run_group(arguments, group);
      }
    });
  }

 private:
  // The numbers of the lanes' matrices. Spare lanes repeat the last.
  using Group = std::array<std::int64_t, kLanes>;
  struct Column {
    Lanes at[N];
  };
  using Matrix = std::array<Column, N>;

  Column load(const kernels::Arguments& arguments, std::size_t operand, const Group& group,
              std::int64_t column) const {
    const auto& strides = problem_.operands[operand].strides;
    const T* start = static_cast<const T*>(arguments.operands[operand]) + column * strides[2];
    Column loaded{};
    for (int i = 0; i < N; ++i) {
      for (int lane = 0; lane < kLanes; ++lane)
        loaded.at[i][lane] = start[group[lane] * strides[0] + i * strides[1]];
    }
    return loaded;
  }

  // Results are dense, with `columns` in each matrix.
  template <typename Element>
  static void store(const Column& values, void* result, const Group& group, std::int64_t column,
                    std::int64_t columns) {
    for (int lane = 0; lane < kLanes; ++lane) {
      Element* to = static_cast<Element*>(result) + (group[lane] * columns + column) * N;
      for (int i = 0; i < N; ++i) to[i] = static_cast<Element>(values.at[i][lane]);
    }
  }

  void run_group(const kernels::Arguments& arguments, const Group& group) const {
    Matrix a;
    for (int j = 0; j < N; ++j) a[j] = load(arguments, 0, group, j);
    if (op_ == kernels::LinalgOp::Triangular) {
      const bool upper = std::get<bool>(problem_.attributes[0]);
      const bool unit = std::get<bool>(problem_.attributes[1]);
      for (std::int64_t j = 0; j < columns_; ++j) {
        Column x = load(arguments, 1, group, j);
        upper ? substitute<true>(a, unit, x) : substitute<false>(a, unit, x);
        store<T>(x, arguments.results[0], group, j, columns_);
      }
      return;
    }
    if (op_ == kernels::LinalgOp::Lu) {
      store<std::int64_t>(factor_lu(a), arguments.results[1], group, 0, 1);
    } else {
      const Lanes failed = factor_cholesky(a);
      for (int lane = 0; lane < kLanes; ++lane)
        static_cast<std::int32_t*>(arguments.results[1])[group[lane]] =
            static_cast<std::int32_t>(failed[lane]);
    }
    for (int j = 0; j < N; ++j) store<T>(a[j], arguments.results[0], group, j, N);
  }

  static Lanes each(int value) { return Lanes{} + static_cast<T>(value); }

  // Gives the order of the rows.
  static Column factor_lu(Matrix& a) {
    Column rows;
    for (int i = 0; i < N; ++i) rows.at[i] = each(i);
    for (int k = 0; k < N; ++k) {
      const auto size = [&](int i) { return a[k].at[i] < 0 ? -a[k].at[i] : a[k].at[i]; };
      Lanes best = each(k);
      Lanes largest = size(k);
      for (int i = k + 1; i < N; ++i) {
        best = size(i) > largest ? each(i) : best;
        largest = size(i) > largest ? size(i) : largest;
      }
      const auto bring_up_the_best = [&](Column& column) {
        const Lanes displaced = column.at[k];
        for (int i = k + 1; i < N; ++i) {
          column.at[k] = best == each(i) ? column.at[i] : column.at[k];
          column.at[i] = best == each(i) ? displaced : column.at[i];
        }
      };
      bring_up_the_best(rows);
      for (Column& column : a) bring_up_the_best(column);
      const Lanes pivot = a[k].at[k] == 0 ? each(1) : a[k].at[k];
      for (int i = k + 1; i < N; ++i) {
        a[k].at[i] /= pivot;
        for (int j = k + 1; j < N; ++j) a[j].at[i] -= a[k].at[i] * a[j].at[k];
      }
    }
    return rows;
  }

  // Gives 1 for a matrix that is not positive definite.
  static Lanes factor_cholesky(Matrix& a) {
    Lanes failed{};
    for (int k = 0; k < N; ++k) {
      Lanes& root = a[k].at[k];
      failed = root > 0 ? failed : each(1);
      for (int lane = 0; lane < kLanes; ++lane) root[lane] = std::sqrt(std::abs(root[lane]));
      for (int i = k + 1; i < N; ++i) a[k].at[i] /= root;
      for (int j = k + 1; j < N; ++j) {
        for (int i = j; i < N; ++i) a[j].at[i] -= a[k].at[i] * a[k].at[j];
      }
    }
    return failed;
  }

  template <bool Upper>
  static void substitute(const Matrix& a, bool unit, Column& x) {
    for (int turn = 0; turn < N; ++turn) {
      const int k = Upper ? N - 1 - turn : turn;
      for (int j = Upper ? k + 1 : 0; j < (Upper ? N : k); ++j) x.at[k] -= a[j].at[k] * x.at[j];
      if (!unit) x.at[k] /= a[k].at[k];
    }
  }

  kernels::Problem problem_;
  kernels::LinalgOp op_;
  std::int64_t batch_;
  std::int64_t columns_;  // Of the last operand.
  std::int64_t workers_;
};

template <typename T, int Order = kLargestSmallOrder>
kernels::CallRef plan_of_order(const kernels::Problem& problem, kernels::LinalgOp op) {
  if (problem.operands[0].shape[1] == Order)
    return std::make_shared<SmallMatricesCall<T, Order>>(problem, op);
  if constexpr (Order > 2) return plan_of_order<T, Order - 1>(problem, op);
  return nullptr;
}

}  // namespace

kernels::CallRef plan_small_matrices(const kernels::Problem& problem, kernels::LinalgOp op) {
  if (op >= kernels::LinalgOp::Qr) return nullptr;
  return problem.operands[0].dtype == DType::Float32 ? plan_of_order<float>(problem, op)
                                                     : plan_of_order<double>(problem, op);
}

}  // namespace weft::cpu
