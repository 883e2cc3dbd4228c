// The copies that a generated product makes of its operands.
#pragma once

#include <cstddef>
#include <cstdint>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/format.h"
#include "jit/cpu/products/matrix.h"

namespace weft::cpu {

// Writes the transpose of `rows` by `columns` words of 1, 2, 4 or 8 bytes. Strides are in bytes.
using Transpose = void (*)(const void* from, std::int64_t from_stride, std::int64_t rows,
                           std::int64_t columns, void* to, std::int64_t to_stride);
Transpose find_transpose(std::int64_t word_bytes, const Processor& processor);

// Makes panels in the type that B is stored in. Zeros complete a last vector and a last step.
class PanelPacker {
 public:
  PanelPacker(const Format& format, const Processor& processor);

  // From a transposed B, whose `columns` lie `stride` elements apart.
  void from_columns(const std::byte* from, std::int64_t stride, std::int64_t columns,
                    std::int64_t depth, std::byte* panel) const;
  void from_rows(RowTable from, std::int64_t columns, std::int64_t depth, std::byte* panel) const;

 private:
  void clear_last_vector(std::int64_t columns, std::int64_t depth, std::byte* panel) const;

  std::int64_t element_bytes_;
  std::int64_t step_;
  std::int64_t word_bytes_;  // One column of one step.
  std::int64_t row_bytes_;   // All columns of it.
  std::int64_t lanes_;
  Transpose transpose_;
};

// Makes one row of pairs from each two of `depth` rows of halves. Only for a format of such pairs.
void interleave_rows(RowTable from, std::int64_t columns, std::int64_t depth, std::byte* to,
                     std::int64_t row_bytes);

// Copies `depth` columns of a transposed A, in the format's `panel` type, into a strip for each row
// of tiles. A strip has the elements of kTileRows rows for each step.
void fill_strips(const Format& format, RowTable from, std::int64_t rows, std::int64_t depth,
                 std::byte* strips);

// Converts rows of A to the format's `panel` type.
class RowWidener {
 public:
  RowWidener(const Format& format, KernelCache& cache);

  // It writes whole vectors. `to_stride` is in elements.
  void operator()(RowTable from, std::int64_t rows, std::int64_t columns, void* to,
                  std::int64_t to_stride) const;

 private:
  KernelFunction function_;
};

}  // namespace weft::cpu
