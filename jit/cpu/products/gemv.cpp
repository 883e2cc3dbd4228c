#include "jit/cpu/products/gemv.h"

#include <array>
#include <vector>

#include "jit/cpu/products/gemm.h"
#include "jit/cpu/products/routine_builder.h"
#include "jit/cpu/products/stealing.h"
#include "runtime/base/check.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

using loop::Id;

// Of the matrix, in a kernel's task. Their sums hide the 4 cycles that a multiply-add takes.
constexpr int kTaskRows = 4;
// A kernel sums this many terms in the lanes of a register, and then adds those to a float64.
constexpr std::int64_t kMostTerms = 4096;
// So many sums stay in L1 until they are rounded.
constexpr std::int64_t kSumsAtOnce = 2048;
// How fast a kernel's fetches move on is a fixed-point number.
constexpr int kPaceBits = 8;

// A task's sums, its rows of the matrix and one vector fit the registers.
std::int64_t most_vectors(const Processor& processor) {
  return (processor.vector_registers - kTaskRows - 1) / kTaskRows;
}

struct KernelShape {
  DType matrix;
  DType vector;
  DType sum;
  int vectors;
  int lanes;
  int step;  // As that of Format.

  std::string name() const { return format_text("gemv_{}_by_{}_{}", matrix, vectors, vector); }
};

// The sum of each vector's lanes. Merging vectors as they shrink takes half the instructions.
std::array<Id, kTaskRows> sums_of_lanes(RoutineBuilder& code, std::array<Id, kTaskRows> vectors) {
  const auto halved = [&](Id vector) {
    const int half = code.type(vector).lanes / 2;
    return code.add(code.extract(vector, 0, half), code.extract(vector, half, half));
  };
  const auto merged = [&](int a, int b) { return halved(code.interleave(vectors[a], vectors[b])); };
  Id all = code.interleave(merged(0, 2), merged(1, 3));
  while (code.type(all).lanes > kTaskRows) all = halved(all);
  for (int i = 0; i < kTaskRows; ++i) vectors[i] = code.extract(all, i, 1);
  return vectors;
}

loop::Kernel write_kernel(const KernelShape& shape) {
  RoutineBuilder code(shape.name());
  const int matrix = code.input(shape.matrix, "matrix");
  const Id matrix_stride = code.number("matrix_stride");
  const Id row_count = code.number("row_count");
  const Id spacing = code.number("spacing");
  // At each k, the fetch for a row is at `ahead + k * pace` from its start.
  const Id ahead = code.number("ahead");
  const Id pace = code.number("pace");
  const int vectors = code.input(shape.vector, "vectors");
  const Id vector_stride = code.number("vector_stride");
  const Id depth = code.number("depth");
  const int totals = code.output(DType::Float64, "totals");
  const Id row_step = code.number("row_step");
  const Id vector_step = code.number("vector_step");

  // A task's first row stands in for those past the last.
  std::array<Id, kTaskRows> rows{};
  for (int i = 0; i < kTaskRows; ++i) {
    const Id row = code.add(code.task_index(), code.times(spacing, i));
    rows[i] = code.select(code.less(row, row_count), row, code.task_index());
  }
  const Id zero = code.zeros(shape.sum, shape.lanes);
  std::vector<Id> sums(static_cast<std::size_t>(kTaskRows) * shape.vectors);
  for (Id& sum : sums) sum = code.variable(zero);

  const int terms = shape.lanes * shape.step;
  const DType factors = shape.step == 1 ? shape.sum : shape.matrix;
  code.for_each_vector(depth, terms, [&](Id k, std::optional<Id> mask) {
    const auto load = [&](int pointer, Id start) {
      const Id value = code.convert(code.load(pointer, code.add(start, k), terms, mask), factors);
      return mask ? code.select(*mask, value, code.zeros(factors, terms)) : value;
    };
    const Id fetched = code.add(
        ahead, code.apply(loop::Opcode::ShiftRight, {code.mul(k, pace), code.index(kPaceBits)}));
    std::array<Id, kTaskRows> elements{};
    for (int i = 0; i < kTaskRows; ++i) {
      const Id start = code.mul(rows[i], matrix_stride);
      elements[i] = load(matrix, start);
      code.prefetch(matrix, code.add(start, fetched), /*level=*/1);
    }
    for (int j = 0; j < shape.vectors; ++j) {
      const Id factor = load(vectors, code.times(vector_stride, j));
      for (int i = 0; i < kTaskRows; ++i) {
        const Id sum = sums[j * kTaskRows + i];
        code.assign(sum, shape.step == 1 ? code.add(code.read(sum), code.mul(elements[i], factor))
                                         : code.dot_pairs(code.read(sum), elements[i], factor));
      }
    }
  });

  for (int j = 0; j < shape.vectors; ++j) {
    const auto offset = [&](int i) {
      return code.add(code.mul(rows[i], row_step), code.times(vector_step, j));
    };
    // All are loaded before any is stored, so a repeated row is added once.
    std::array<Id, kTaskRows> values{};
    for (int i = 0; i < kTaskRows; ++i) values[i] = code.read(sums[j * kTaskRows + i]);
    values = sums_of_lanes(code, values);
    for (int i = 0; i < kTaskRows; ++i) {
      values[i] =
          code.add(code.load(totals, offset(i), 1, {}), code.convert(values[i], DType::Float64));
    }
    for (int i = 0; i < kTaskRows; ++i) code.store(totals, offset(i), values[i], {});
  }
  return std::move(code).finish();
}

// Its positions are those of Gemv::variant.
RoutineFamily& family_of(const Format& format, KernelCache& cache) {
  const auto load = [format, &cache](std::size_t variant) {
    const bool matrix_is_a = variant % 2 == 1;
    const KernelShape shape{
        matrix_is_a ? format.a : format.b, matrix_is_a ? format.b : format.a, format.sum,
        static_cast<int>(variant / 2) + 1, format.lanes(cache.processor()),   format.step};
    return cache.routine(shape.name(), [&] { return write_kernel(shape); });
  };
  return cache.family(std::string("gemv ") + format.name, 2 * most_vectors(cache.processor()),
                      load);
}

}  // namespace

class Gemv::Worker {
 public:
  Worker(const Gemv& plan, const kernels::ProductOperands& operands, std::int64_t index)
      : plan_(plan),
        product_(plan.product_),
        operands_(operands),
        index_(index),
        k_part_(index / plan.row_parts_),
        terms_(Range{0, product_.k}.part(k_part_, plan.k_parts_, kLineFloats)) {}

  // `own` counts through the units of all the matrices.
  void run(Range own) {
    const std::int64_t unit = plan_.unit_;
    const Range rows{0, plan_.matrix_.count};
    for_each_piece(own, divide_up(rows.end, unit), plan_.rows_at_once_ / unit,
                   [&](std::int64_t index, Range piece) {
                     multiply(index, rows.block(piece.begin * unit, piece.size() * unit));
                   });
  }

 private:
  void multiply(std::int64_t index, Range rows) {
    const bool matrix_is_a = plan_.matrix_is_a_;
    const Batch::Offsets origins = product_.batch[index];
    const auto* a =
        static_cast<const std::byte*>(operands_.a) + origins.a * bytes_of(product_.format->a);
    const auto* b =
        static_cast<const std::byte*>(operands_.b) + origins.b * bytes_of(product_.format->b);
    find_vectors(matrix_is_a ? b : a);

    const Range all_vectors{0, plan_.vectors_.count};
    const Range m = matrix_is_a ? rows : all_vectors;
    const Range n = matrix_is_a ? all_vectors : rows;
    const bool is_partial = plan_.k_parts_ > 1;
    const Matrix layout{is_partial ? product_.n : n.size()};
    auto* sums = reinterpret_cast<double*>(
        plan_.sums_.bytes_in(operands_.workspace, is_partial ? k_part_ : index_));
    if (is_partial) sums += (index * product_.m + m.begin) * product_.n + n.begin;
    layout.for_each_run(0, {0, m.size()}, {0, n.size()},
                        [&](auto first, auto count) { std::fill_n(sums + first, count, 0.0); });
    add_products(matrix_is_a ? a : b, rows, sums, matrix_is_a ? layout.stride : 1,
                 matrix_is_a ? 1 : layout.stride);
    if (is_partial) return;

    product_.c.for_each_run(origins.c, m, n, [&](std::int64_t first, std::int64_t count) {
      plan_.add_parts_.add(
          {sums}, count,
          static_cast<std::byte*>(operands_.out) + first * bytes_of(product_.result));
      sums += count;
    });
    if (const kernels::BlockKernel* epilogue = operands_.blocks.epilogue)
      epilogue->run(product_.c.rectangle(origins.c, m, n), index_);
  }

  void find_vectors(const std::byte* source) {
    if (std::exchange(source_, source) == source) return;
    const auto [count, stride, element_stride, bytes] = plan_.vectors_;
    vectors_ = source + terms_.begin * element_stride * bytes;
    vector_stride_ = stride;
    if (element_stride == 1) return;
    std::byte* gathered = plan_.gathered_.bytes_in(operands_.workspace, index_);
    plan_.transpose_(vectors_, element_stride * bytes, terms_.size(), count, gathered,
                     terms_.size() * bytes);
    vectors_ = gathered;
    vector_stride_ = terms_.size();
  }

  void add_products(const std::byte* matrix, Range rows, double* sums, std::int64_t row_step,
                    std::int64_t vector_step) const {
    const std::int64_t stride = plan_.matrix_.stride;
    const std::int64_t bytes = plan_.matrix_.element_bytes;
    const std::int64_t vectors = plan_.vectors_.count;
    const std::int64_t passes = divide_up(vectors, plan_.vectors_at_once_);
    // A task takes a row from each quarter, so the memory is read as four long streams. From one
    // core of a Zen 5 that gives 38 GB/s, where four neighbouring rows give 33.
    const std::int64_t tasks = divide_up(rows.size(), kTaskRows);
    // Without fetching ahead, two cores take 1.1 to 1.3 times as long.
    constexpr std::int64_t kAheadBytes = 2 << 10;
    // Rows that several passes read must stay in L1, and each pass fetches its part of the next.
    const std::int64_t group = passes > 1 ? 1 : tasks;
    for (std::int64_t k = 0; k < terms_.size(); k += kMostTerms) {
      const std::int64_t depth = std::min(kMostTerms, terms_.size() - k);
      const std::int64_t ahead = passes == 1 && depth == stride
                                     ? kAheadBytes / bytes
                                     : divide_up(kAheadBytes, depth * bytes) * stride;
      for (std::int64_t row = 0; row < tasks; row += group) {
        const std::int64_t first = (rows.begin + row) * stride + terms_.begin + k;
        for (std::int64_t pass = 0; pass < passes; ++pass) {
          const std::int64_t j = pass * plan_.vectors_at_once_;
          call_routine(plan_.kernels_[plan_.variant(std::min(plan_.vectors_at_once_, vectors - j))],
                       group, matrix + first * bytes, stride, rows.size() - row, tasks,
                       ahead + depth * pass / passes, (1 << kPaceBits) / passes,
                       vectors_ + (j * vector_stride_ + k) * plan_.vectors_.element_bytes,
                       vector_stride_, depth, sums + row * row_step + j * vector_step, row_step,
                       vector_step);
        }
      }
    }
  }

  const Gemv& plan_;
  const Product& product_;
  const kernels::ProductOperands& operands_;
  std::int64_t index_;
  std::int64_t k_part_;
  Range terms_;

  const std::byte* source_ = nullptr;   // Where the vectors in use came from.
  const std::byte* vectors_ = nullptr;  // At the first of `terms_`.
  std::int64_t vector_stride_ = 0;
};

bool Gemv::suits(const Product& product, Vectors vectors, const Processor& processor) {
  if (product.has_patches()) return false;
  const std::int64_t lanes = product.format->lanes(processor);
  const auto [m, n, k] = std::array{product.m, product.n, product.k};
  // Each result ends in a sum across lanes, so the more vectors there are, the longer they must be.
  // Beside the GEMM's time on Zen 5 in float32, 8 rows take 1.0 at k = 128 and 0.66 at 256, and 32
  // rows take 0.8 to 1.05 from 512 on. Pairs make the GEMM twice as fast.
  if (vectors == Vectors::RowsOfA) {
    return product.b.row_step() == 1 && m * product.format->step <= 32 &&
           k >= (m == 1 ? lanes / 4 : m * lanes);
  }
  // Likewise, 1 column takes 0.34 at k = 16, 3 take 0.4 at 32, and 12 take 0.57 at 1,024.
  return product.a.column_step() == 1 && 4 * n <= 3 * lanes && 4 * k >= n * lanes;
}

void Gemv::expect_any_size(const Product& product, KernelCache& cache) {
  family_of(*product.format, cache).expect_any();
  PartialSums(DType::Float64, product.result, cache);
}

Gemv::Gemv(const Product& product, Vectors vectors, int threads, KernelCache& cache)
    : product_(product),
      matrix_is_a_(vectors == Vectors::ColumnsOfB),
      matrix_{product.m, product.a.row_step(), product.a.column_step(),
              bytes_of(product.format->a)},
      vectors_{product.n, product.b.column_step(), product.b.row_step(),
               bytes_of(product.format->b)},
      kernels_(family_of(*product.format, cache)),
      add_parts_(DType::Float64, product.result, cache) {
  const Processor& processor = cache.processor();
  if (!matrix_is_a_) std::swap(matrix_, vectors_);
  transpose_ = find_transpose(vectors_.element_bytes, processor);
  vectors_at_once_ = even_block(vectors_.count, most_vectors(processor), 1);
  kernels_.prepare(variant(vectors_at_once_));
  kernels_.prepare(variant((vectors_.count - 1) % vectors_at_once_ + 1));

  unit_ = matrix_is_a_ ? kTaskRows
                       : std::max<std::int64_t>(product.format->lanes(processor), kTaskRows);
  rows_at_once_ = round_up(divide_up(kSumsAtOnce, vectors_.count), unit_);
  units_ = product.batch.size() * divide_up(matrix_.count, unit_);
  const double cost = static_cast<double>(product.batch.size() * matrix_.count * product.k) *
                      (kElementCost + static_cast<double>(vectors_.count));
  const std::int64_t workers = workers_for(cost, threads);
  row_parts_ = std::min(workers, units_);
  k_parts_ = std::min(workers / row_parts_, divide_up(product.k, kMostTerms));

  const std::int64_t terms = divide_up(product.k, k_parts_) + 2 * kLineFloats;
  const std::int64_t gathered = vectors_.element_stride == 1 ? 0 : vectors_.count * terms;
  taken_ = workspace_.add(row_parts_ > 1 ? row_parts_ * kPiecesEach : 0);
  gathered_ = workspace_.add_bytes(gathered * vectors_.element_bytes, row_parts_ * k_parts_);
  const std::int64_t rows =
      k_parts_ > 1 ? product.batch.size() * matrix_.count : std::min(matrix_.count, rows_at_once_);
  sums_ = workspace_.add_bytes(rows * vectors_.count * bytes_of(DType::Float64),
                               k_parts_ > 1 ? k_parts_ : row_parts_);
}

std::size_t Gemv::variant(std::int64_t vectors) const {
  return static_cast<std::size_t>(vectors - 1) * 2 + (matrix_is_a_ ? 1 : 0);
}

void Gemv::run(const kernels::ProductOperands& operands) const {
  const auto share = [&](std::int64_t worker) {
    return Range{0, units_}.part(worker % row_parts_, row_parts_);
  };
  const std::int64_t bytes = units_ * unit_ * product_.k * matrix_.element_bytes;
  if (k_parts_ == 1 && is_worth_stealing(bytes, row_parts_)) {
    return run_stealing(row_parts_, taken_.in(operands.workspace),
                        [&](std::int64_t worker, std::int64_t owner, std::int64_t piece) {
                          Worker(*this, operands, worker).run(piece_of(share(owner), piece));
                        });
  }
  parallel_ranges(row_parts_ * k_parts_, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) Worker(*this, operands, i).run(share(i));
  });
  if (k_parts_ == 1) return;
  add_parts_.finish({sums_.in(operands.workspace), k_parts_, sums_.stride_bytes()}, product_,
                    operands);
}

}  // namespace weft::cpu
