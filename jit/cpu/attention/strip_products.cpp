#include "jit/cpu/attention/strip_products.h"

#include <algorithm>
#include <limits>

namespace weft::cpu {
namespace {

const Format& attention_format(const kernels::AttentionProblem& problem,
                               const Processor& processor) {
  // Queries are multiplied where they lie, so a pair must not reach past the end of one.
  const bool has_pairs = problem.features() % 2 == 0 && problem.value_features() % 2 == 0;
  return *find_format(problem.dtype(), problem.dtype(), has_pairs ? processor : Processor());
}

}  // namespace

StripProducts::StripProducts(const kernels::AttentionProblem& problem, KernelCache& cache)
    : format_(attention_format(problem, cache.processor())),
      lanes_(format_.lanes(cache.processor())),
      tiles_(cache, /*a_transposed=*/false, format_),
      transposing_tiles_(cache, /*a_transposed=*/true, format_),
      packer_(format_.widens_a() ? float32_format() : format_, cache.processor()) {
  if (format_.step == 1) copy_rows_.emplace(format_, cache);
  // A mask may end a strip's keys after any vector.
  for (std::int64_t columns = lanes_; columns <= width(); columns += lanes_) prepare(columns);
}

void StripProducts::prepare(std::int64_t columns, bool a_transposed) const {
  (a_transposed ? transposing_tiles_ : tiles_).prepare(kTileRows, columns);
}

RowTable StripProducts::stage(RowTable from, std::int64_t rows, std::int64_t columns,
                              std::byte* staging, std::int64_t* table) const {
  if (!format_.widens_a()) return from;
  const std::int64_t stride = in_whole_vectors(columns);
  copy_rows_.value()(from, rows, columns, staging, stride);
  for (std::int64_t row = 0; row < rows; ++row) table[row] = row * stride;
  return {staging, table};
}

void StripProducts::pack(RowTable from, std::int64_t rows, std::int64_t columns, Panels to) const {
  for (; columns > 0; columns -= width(), to.first += to.bytes_apart) {
    const std::int64_t count = std::min(columns, width());
    copy_rows_ ? (*copy_rows_)(from, rows, count, to.first, width())
               : packer_.from_rows(from, count, rows, to.first);
    from.data += width() * bytes_of(format_.a);
  }
}

void StripProducts::pack_transposed(RowTable from, std::int64_t rows, std::int64_t columns,
                                    std::byte* staging, Panels to) const {
  const std::int64_t stride = rows > 1 ? from.offsets[1] - from.offsets[0] : 0;
  for (; rows > 0; rows -= width(), from.offsets += width(), to.first += to.bytes_apart) {
    const std::int64_t count = std::min(rows, width());
    if (format_.widens_a()) {
      copy_rows_.value()(from, count, columns, staging, in_whole_vectors(columns));
      packer_.from_columns(staging, in_whole_vectors(columns), count, columns, to.first);
    } else {
      packer_.from_columns(from.data + *from.offsets * bytes_of(format_.a), stride, count, columns,
                           to.first);
    }
  }
}

void StripMultiplier::run(const Tiles& tiles, Panels b, std::int64_t depth, std::int64_t columns,
                          const StripSums& sums) {
  const Format& format = products_.format();
  const std::int64_t width = products_.width();
  tile_.c_rows = sums.rows;
  tile_.depth = format.step == 1 ? depth : (depth + 1) / 2;
  tile_.accumulates = sums.accumulates ? 1 : 0;
  tile_.rounds = sums.rounded != nullptr ? 1 : 0;
  tile_.rounded_rows = sums.rounded != nullptr ? sums.rounded_rows : sums.rows;
  for (std::int64_t column = 0; column < columns; column += width, b.first += b.bytes_apart) {
    tile_.panel = b.first;
    tile_.columns = std::min(width, columns - column);
    tile_.c = static_cast<std::byte*>(sums.data) + column * products_.sum_bytes();
    if (sums.rounded != nullptr)
      tile_.rounded = static_cast<std::byte*>(sums.rounded) + column * bytes_of(format.a);
    steps_left_ -= tile_.depth;
    if (steps_left_ < 0) stop_fetching();
    tiles.run(tile_, prefetches_);
  }
}

void StripMultiplier::stop_fetching() {
  prefetches_.clear();
  prefetches_.spread_over(1);
  steps_left_ = std::numeric_limits<std::int64_t>::max();
}

}  // namespace weft::cpu
