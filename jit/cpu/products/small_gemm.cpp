#include "jit/cpu/products/small_gemm.h"

#include <array>

#include "jit/cpu/products/gemm.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

// A tile sums all of k, through a table of this many rows of B.
constexpr std::int64_t kMostTerms = 256;
// A tile of all kTileRows would write a panel, which none of these reads.
constexpr std::int64_t kMostRows = kTileRows - 1;

}  // namespace

class SmallGemm::Worker {
 public:
  Worker(const SmallGemm& plan, const kernels::ProductOperands& operands, std::int64_t index)
      : plan_(plan),
        product_(plan.product_),
        operands_(operands),
        index_(index),
        height_(plan.strip_rows_),
        transposed_(plan.transposed_.bytes_in(operands.workspace, index)),
        tile_{.a_rows = a_rows_.data(),
              .a_stride = product_.a.stride,
              .c_rows = c_rows_.data(),
              .depth = product_.k,
              .b_rows = b_rows_.data()} {
    product_.a.find_rows(0, {0, kMostRows}, 0, 0, a_rows_.data());
    product_.c.find_rows(0, {0, kMostRows}, 0, 0, c_rows_.data());
    Matrix{product_.b.transposed ? product_.n : product_.b.stride}.find_rows(0, {0, product_.k}, 0,
                                                                             0, b_rows_.data());
    prefetches_.spread_over(1);
  }

  // `count` products that follow one another along the batch's innermost axis.
  void multiply_batch(std::int64_t first, std::int64_t count) {
    const Batch::Offsets origins = product_.batch[first];
    const Batch::Offsets strides = product_.batch.innermost().strides;
    Batch::Offsets steps = strides;
    const std::byte* b = find_b(origins.b, strides.b, strides.b == 0 ? 1 : count);
    if (product_.b.transposed && strides.b != 0) steps.b = product_.k * product_.n;
    const Range rows{0, product_.m};
    for (std::int64_t row = 0; row < rows.end; row += height_)
      run_strip(origins, b, rows.block(row, height_), count, steps);
    for (std::int64_t i = 0; operands_.blocks.epilogue != nullptr && i < count; ++i)
      finish(origins.c + i * strides.c, rows);
  }

  void multiply_strips(std::int64_t index, Range strips) {
    const Batch::Offsets origins = product_.batch[index];
    const std::byte* b = find_b(origins.b, 0, 1);
    const Range rows = Range{0, product_.m}.block(strips.begin * height_, strips.size() * height_);
    if (const kernels::BlockKernel* prologue = operands_.blocks.prologue[0])
      prologue->run(product_.a.rectangle(origins.a, rows, {0, product_.k}), index_);
    const std::int64_t whole = rows.size() / height_;
    if (whole > 0) {
      run_strip(origins, b, rows.block(rows.begin, height_), whole,
                {height_ * product_.a.row_step(), 0, height_ * product_.c.stride});
    }
    if (whole < strips.size())
      run_strip(origins, b, {rows.begin + whole * height_, rows.end}, 1, {});
    if (operands_.blocks.epilogue != nullptr) finish(origins.c, rows);
  }

 private:
  // The first of `count` matrices B, with consecutive rows.
  const std::byte* find_b(std::int64_t origin, std::int64_t stride, std::int64_t count) {
    const std::int64_t bytes = bytes_of(product_.format->b);
    const std::byte* b = static_cast<const std::byte*>(operands_.b) + origin * bytes;
    if (!product_.b.transposed) return b;
    for (std::int64_t i = 0; i < count; ++i) {
      plan_.transpose_b_(b + i * stride * bytes, product_.b.stride * bytes, product_.n, product_.k,
                         transposed_ + i * product_.k * product_.n * bytes, product_.n * bytes);
    }
    return transposed_;
  }

  void run_strip(const Batch::Offsets& origins, const std::byte* b, Range rows,
                 std::int64_t repeats, const Batch::Offsets& steps) {
    const std::int64_t bytes = bytes_of(product_.result);
    const std::int64_t width = plan_.tiles_.width();
    const std::int64_t a = origins.a + rows.begin * product_.a.row_step();
    const std::int64_t c = origins.c + rows.begin * product_.c.stride;
    tile_.a = static_cast<const std::byte*>(operands_.a) + a * bytes;
    tile_.rows = rows.size();
    tile_.steps = steps;
    for (std::int64_t column = 0; column < product_.n; column += width) {
      tile_.b = b + column * bytes_of(product_.format->b);
      tile_.c = static_cast<std::byte*>(operands_.out) + (c + column) * bytes;
      tile_.columns = std::min(width, product_.n - column);
      plan_.tiles_.run(tile_, prefetches_, repeats);
    }
  }

  void finish(std::int64_t origin, Range rows) const {
    operands_.blocks.epilogue->run(product_.c.rectangle(origin, rows, {0, product_.n}), index_);
  }

  const SmallGemm& plan_;
  const Product& product_;
  const kernels::ProductOperands& operands_;
  std::int64_t index_;
  std::int64_t height_;
  std::byte* transposed_;
  std::array<std::int64_t, kMostRows> a_rows_;
  std::array<std::int64_t, kMostRows> c_rows_;
  std::array<std::int64_t, kMostTerms> b_rows_;
  TileOperands tile_;
  Prefetches prefetches_;  // None: the processor follows these streams by itself.
};

bool SmallGemm::suits(const Product& product) {
  const Format& format = *product.format;
  if (format.a != format.sum || product.has_patches() || product.constant_b ||
      product.k > kMostTerms) {
    return false;
  }
  const std::int64_t weights = product.k * product.n;
  // Beside the GEMM's time on Zen 5, a tall A takes 0.6 with a B of 16 by 16, 0.86 with 32 by 32
  // and 2.1 with 64 by 64. A batch of 16 by 16 by 64 takes 0.6 to 0.8, and one of 32 by 32 by 64
  // 0.9 to 1.
  return weights <= kSmallB || product.m * weights <= 32'768;
}

SmallGemm::SmallGemm(const Product& product, int threads, KernelCache& cache)
    : product_(product),
      tiles_(cache, product.a.transposed, *product.format),
      transpose_b_(find_transpose(bytes_of(product.format->b), cache.processor())),
      strip_rows_(even_block(product.m, kMostRows, 1)) {
  const Format& format = *product.format;
  const std::int64_t strips = divide_up(product.m, strip_rows_);
  along_batch_ = product.batch.innermost().size > strips;
  items_ = product.batch.size() * (along_batch_ ? 1 : strips);

  const std::int64_t rows = along_batch_ ? product.m : strip_rows_;
  const std::int64_t weights = product.k * product.n;
  const std::int64_t elements = rows * (product.k + product.n) + (along_batch_ ? weights : 0);
  // Several tiles go over the items that are taken together, so those must stay in L1.
  items_at_once_ = std::clamp<std::int64_t>(
      cache.processor().l1_bytes / 2 / (elements * bytes_of(format.sum)), 1, items_);
  const std::int64_t columns = round_up(product.n, format.lanes(cache.processor()));
  const double cost = static_cast<double>(rows * product.k * columns) +
                      kElementCost * static_cast<double>(elements);
  workers_ =
      workers_for(cost * static_cast<double>(items_), std::min<std::int64_t>(threads, items_));

  for (const std::int64_t height : {strip_rows_, product.m % strip_rows_})
    tiles_.prepare(height, product.n, /*reads_b=*/true);
  const std::int64_t copies = !product.b.transposed ? 0 : along_batch_ ? items_at_once_ : 1;
  transposed_ = workspace_.add_bytes(copies * weights * bytes_of(format.b), workers_);
}

kernels::BlockSupport SmallGemm::block_support() const {
  return {.epilogue = true,
          .summing_workers = workers_,
          .prologue = {!along_batch_ && product_.owns(product_.a, &Batch::Offsets::a), false}};
}

void SmallGemm::run(const kernels::ProductOperands& operands) const {
  const std::int64_t row_length =
      along_batch_ ? product_.batch.innermost().size : divide_up(product_.m, strip_rows_);
  parallel_ranges(workers_, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = begin; index < end; ++index) {
      Worker worker(*this, operands, index);
      for_each_piece(Range{0, items_}.part(index, workers_), row_length, items_at_once_,
                     [&](std::int64_t row, Range piece) {
                       if (!along_batch_) return worker.multiply_strips(row, piece);
                       worker.multiply_batch(row * row_length + piece.begin, piece.size());
                     });
    }
  });
}

const kernels::Banded* SmallGemm::banded() const { return product_.is_banded() ? this : nullptr; }

kernels::Banded::Form SmallGemm::form() const {
  return {.elements = product_.m * product_.n,
          .unit = strip_rows_ * product_.n,
          .shortest = items_at_once_ * strip_rows_ * product_.n,
          .workers = workers_,
          .reads_bands = product_.reads_bands()};
}

void SmallGemm::run_band(const kernels::Arguments& arguments, kernels::Band result,
                         std::int64_t worker) const {
  const kernels::ProductOperands operands = product_operands(arguments);
  Worker own(*this, operands, worker);
  const Range rows = product_.rows_of(result);
  const Range strips{rows.begin / strip_rows_, divide_up(rows.end, strip_rows_)};
  for (std::int64_t strip = strips.begin; strip < strips.end; strip += items_at_once_)
    own.multiply_strips(0, strips.block(strip, items_at_once_));
}

}  // namespace weft::cpu
