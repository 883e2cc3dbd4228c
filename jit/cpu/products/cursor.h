// One matrix of a blocked product, as a worker moves over it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "jit/cpu/products/matrix.h"
#include "jit/cpu/products/tile.h"

namespace weft::cpu {

// No block is longer along any axis. With it, a table of a block's rows takes 8 KiB.
inline constexpr std::int64_t kLongestBlock = 1024;
using BlockOffsets = std::array<std::int64_t, kLongestBlock>;

// Holds the block in use and the one after it.
class Cursor {
 public:
  // A block as it is stored, so with rows and columns swapped if the matrix is transposed.
  struct Window {
    std::int64_t origin = 0;
    Range rows;
    Range columns;

    friend bool operator==(const Window&, const Window&) = default;
  };

  // The rows that lie outside a convolution's input are at `padding`.
  Cursor(const Matrix& matrix, const void* data, DType dtype, const void* padding)
      : matrix_(matrix),
        data_(static_cast<const std::byte*>(data)),
        element_bytes_(bytes_of(dtype)),
        padding_(offset_to(data, padding, element_bytes_)) {}

  const Window& window() const { return windows_[current_]; }
  // Unless the matrix is unfolded.
  RowTable rows() const { return {data_, offsets_[current_].data()}; }
  // To rows that are `stride` elements apart.
  void copy_to(std::byte* to, std::int64_t stride) const {
    const auto& [origin, rows, columns] = window();
    matrix_.copy(data_ + origin * element_bytes_, element_bytes_, rows, columns, to, stride);
  }
  // Whether the last advance() changed the window.
  bool moved() const { return moved_; }

  void look_ahead(std::int64_t origin, Range rows, Range columns, Prefetches& prefetches) {
    if (matrix_.transposed) std::swap(rows, columns);
    windows_[1 - current_] = {origin, rows, columns};
    will_move_ = windows_[0] != windows_[1];
    if (!will_move_ || matrix_.unfolded) return;
    BlockOffsets& offsets = offsets_[1 - current_];
    matrix_.find_rows(origin, rows, columns.begin, padding_, offsets.data());
    const std::int64_t bytes = columns.size() * element_bytes_;
    if (!matrix_.patches && columns.size() == matrix_.stride)
      return prefetches.add(data_ + offsets[0] * element_bytes_, rows.size() * bytes);
    for (std::int64_t i = 0; i < rows.size(); ++i)
      prefetches.add(data_ + offsets[i] * element_bytes_, bytes);
  }

  void advance() {
    moved_ = std::exchange(will_move_, false);
    if (moved_) current_ = 1 - current_;
  }

 private:
  const Matrix& matrix_;
  const std::byte* data_;
  std::int64_t element_bytes_;
  std::int64_t padding_;
  int current_ = 0;
  bool will_move_ = false;
  bool moved_ = false;
  std::array<Window, 2> windows_;
  std::array<BlockOffsets, 2> offsets_;
};

}  // namespace weft::cpu
