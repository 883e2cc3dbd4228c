#include "jit/cpu/products/packing.h"

#include <emmintrin.h>

#include <array>
#include <bit>
#include <cstring>
#include <string>
#include <utility>

#include "jit/cpu/products/routine_builder.h"
#include "jit/cpu/products/tile.h"

namespace weft::cpu {
namespace {

// Each round zips the first half of the rows with the second.
template <typename Word, std::size_t... kLanes>
[[gnu::always_inline]] inline void transpose_square(const std::byte* from, std::int64_t from_stride,
                                                    std::byte* to, std::int64_t to_stride,
                                                    std::index_sequence<kLanes...> /*lanes*/) {
  constexpr std::size_t kSide = sizeof...(kLanes);
  constexpr std::size_t kHalf = kSide / 2;
  constexpr std::size_t kRounds = std::countr_zero(kSide);
  using Vector [[gnu::vector_size(kSide * sizeof(Word))]] = Word;
  Vector rows[2][kSide];
  (std::memcpy(&rows[0][kLanes], from + kLanes * from_stride, sizeof(Vector)), ...);
#pragma GCC unroll 32
  for (std::size_t step = 0; step < kRounds * kHalf; ++step) {
    const Vector* before = rows[step / kHalf % 2] + step % kHalf;
    Vector* after = rows[1 - step / kHalf % 2] + step % kHalf * 2;
    after[0] =
        __builtin_shufflevector(before[0], before[kHalf], kLanes / 2 + kLanes % 2 * kSide...);
    after[1] = __builtin_shufflevector(before[0], before[kHalf],
                                       kHalf + kLanes / 2 + kLanes % 2 * kSide...);
  }
  (std::memcpy(to + kLanes * to_stride, &rows[kRounds % 2][kLanes], sizeof(Vector)), ...);
}

// In squares of one vector's side, of which the last overlap their neighbours. What is too small
// for those takes vectors of 16 bytes, or single words.
template <typename Word, std::int64_t kVectorBytes>
[[gnu::always_inline]] inline void transpose_in(const void* source, std::int64_t from_stride,
                                                std::int64_t rows, std::int64_t columns,
                                                void* destination, std::int64_t to_stride) {
  constexpr std::int64_t kBytes = sizeof(Word);
  constexpr std::int64_t kSide = kVectorBytes / kBytes;
  if constexpr (kSide > 1) {
    constexpr std::int64_t kNarrower = kVectorBytes > 16 ? 16 : kBytes;
    if (rows < kSide || columns < kSide)
      return transpose_in<Word, kNarrower>(source, from_stride, rows, columns, destination,
                                           to_stride);
  }
  // A line of the source is used up at once: those of other rows may share its cache set.
  for (std::int64_t line = 0; line < columns; line += kLineBytes / kBytes) {
    const std::int64_t end = std::min(columns, line + kLineBytes / kBytes);
    for (std::int64_t next_row = 0; next_row < rows; next_row += kSide) {
      const std::int64_t row = std::min(next_row, rows - kSide);
      for (std::int64_t next_column = line; next_column < end; next_column += kSide) {
        const std::int64_t column = std::min(next_column, columns - kSide);
        const auto* from = static_cast<const std::byte*>(source) + row * from_stride;
        auto* to = static_cast<std::byte*>(destination) + column * to_stride;
        if constexpr (kSide == 1) {
          std::memcpy(to + row * kBytes, from + column * kBytes, kBytes);
        } else {
          transpose_square<Word>(from + column * kBytes, from_stride, to + row * kBytes, to_stride,
                                 std::make_index_sequence<kSide>());
        }
      }
    }
  }
}

template <typename Word>
void transpose_sse2(const void* from, std::int64_t from_stride, std::int64_t rows,
                    std::int64_t columns, void* to, std::int64_t to_stride) {
  transpose_in<Word, 16>(from, from_stride, rows, columns, to, to_stride);
}

template <typename Word>
[[gnu::target("avx512f")]] void transpose_avx512(const void* from, std::int64_t from_stride,
                                                 std::int64_t rows, std::int64_t columns, void* to,
                                                 std::int64_t to_stride) {
  transpose_in<Word, 64>(from, from_stride, rows, columns, to, to_stride);
}

// Makes a pair of each of `count` elements of row `k` and its like in the next row, or 0 if that is
// not below `depth`.
void interleave(RowTable from, std::int64_t k, std::int64_t depth, std::int64_t count,
                Half* pairs) {
  const auto* data = reinterpret_cast<const Half*>(from.data);
  const Half* even = data + from.offsets[k];
  const Half* odd = k + 1 < depth ? data + from.offsets[k + 1] : nullptr;
  std::int64_t i = 0;
  for (; odd != nullptr && i + 8 <= count; i += 8) {
    const __m128i a = _mm_loadu_si128(reinterpret_cast<const __m128i*>(even + i));
    const __m128i b = _mm_loadu_si128(reinterpret_cast<const __m128i*>(odd + i));
    auto* to = reinterpret_cast<__m128i*>(pairs + 2 * i);
    _mm_storeu_si128(to, _mm_unpacklo_epi16(a, b));
    _mm_storeu_si128(to + 1, _mm_unpackhi_epi16(a, b));
  }
  for (; i < count; ++i) {
    pairs[2 * i] = even[i];
    pairs[2 * i + 1] = odd == nullptr ? Half{0} : odd[i];
  }
}

template <typename Element>
void copy_strips(RowTable table, std::int64_t rows, std::int64_t depth, Element* strips) {
  constexpr std::int64_t kColumnsAtOnce = 8;  // No more than L1 has ways: they may share a set.
  const auto* from = reinterpret_cast<const Element*>(table.data);
  const std::int64_t* offsets = table.offsets;
  const std::int64_t whole_rows = rows / kTileRows * kTileRows;
  for (std::int64_t first = 0; first < depth; first += kColumnsAtOnce) {
    const std::int64_t end = std::min(depth, first + kColumnsAtOnce);
    for (std::int64_t row = 0; row < whole_rows; row += kTileRows) {
      for (std::int64_t k = first; k < end; ++k) {
        std::memcpy(strips + row * depth + k * kTileRows, from + offsets[k] + row,
                    kTileRows * sizeof(Element));
      }
    }
    for (std::int64_t k = first; k < end && whole_rows < rows; ++k) {
      std::copy(from + offsets[k] + whole_rows, from + offsets[k] + rows,
                strips + whole_rows * depth + k * kTileRows);
    }
  }
}

void interleave_strips(RowTable from, std::int64_t rows, std::int64_t depth, Half* strips) {
  constexpr std::int64_t kRowsAtOnce = 8 * kTileRows;  // Whole vectors, and whole strips.
  const std::int64_t padded_depth = round_up(depth, 2);
  std::array<Half, 2 * kRowsAtOnce> pairs{};
  for (std::int64_t k = 0; k < depth; k += 2) {
    for (std::int64_t first = 0; first < rows; first += kRowsAtOnce) {
      const std::int64_t count = std::min(kRowsAtOnce, rows - first);
      interleave({from.data + first * sizeof(Half), from.offsets}, k, depth, count, pairs.data());
      for (std::int64_t row = 0; row < count; row += kTileRows) {
        std::memcpy(strips + (first + row) * padded_depth + k * kTileRows, &pairs[2 * row],
                    2 * kTileRows * sizeof(Half));
      }
    }
  }
}

// A task converts a row.
loop::Kernel write_widener(const std::string& name, const Format& format, int lanes) {
  RoutineBuilder code(name);
  const int from = code.input(format.a, "from");
  const int offsets = code.table("offsets");
  const loop::Id columns = code.number("columns");
  const int to = code.output(format.panel, "to");
  const loop::Id to_row = code.mul(code.number("to_stride"), code.task_index());
  const loop::Id from_row = code.entry(offsets, code.task_index());
  code.for_each_vector(columns, lanes, [&](loop::Id column, std::optional<loop::Id> mask) {
    const loop::Id value = code.load(from, code.add(from_row, column), lanes, mask);
    code.store(to, code.add(to_row, column), code.convert(value, format.panel), {});
  });
  return std::move(code).finish();
}

}  // namespace

Transpose find_transpose(std::int64_t word_bytes, const Processor& processor) {
  const bool wide = processor.vector_bytes == 64;
  switch (word_bytes) {
    case 1: return transpose_sse2<std::uint8_t>;
    case 2: return transpose_sse2<std::uint16_t>;
    case 4: return wide ? transpose_avx512<std::uint32_t> : transpose_sse2<std::uint32_t>;
    default: return wide ? transpose_avx512<std::uint64_t> : transpose_sse2<std::uint64_t>;
  }
}

PanelPacker::PanelPacker(const Format& format, const Processor& processor)
    : element_bytes_(bytes_of(format.b)),
      step_(format.step),
      word_bytes_(element_bytes_ * step_),
      row_bytes_(word_bytes_ * panel_width(processor, format)),
      lanes_(format.lanes(processor)),
      transpose_(find_transpose(word_bytes_, processor)) {}

void PanelPacker::clear_last_vector(std::int64_t columns, std::int64_t depth,
                                    std::byte* panel) const {
  const std::int64_t bytes = (round_up(columns, lanes_) - columns) * word_bytes_;
  for (std::int64_t k = 0; bytes > 0 && k < depth; k += step_, panel += row_bytes_)
    std::memset(panel + columns * word_bytes_, 0, bytes);
}

void PanelPacker::from_columns(const std::byte* from, std::int64_t stride, std::int64_t columns,
                               std::int64_t depth, std::byte* panel) const {
  const std::int64_t steps = depth / step_;
  transpose_(from, stride * element_bytes_, columns, steps, panel, row_bytes_);
  if (const std::int64_t rest = depth % step_ * element_bytes_; rest > 0) {
    std::byte* last = panel + steps * row_bytes_;
    std::memset(last, 0, columns * word_bytes_);
    for (std::int64_t j = 0; j < columns; ++j)
      std::memcpy(last + j * word_bytes_, from + (j * stride + steps * step_) * element_bytes_,
                  rest);
  }
  clear_last_vector(columns, depth, panel);
}

void PanelPacker::from_rows(RowTable from, std::int64_t columns, std::int64_t depth,
                            std::byte* panel) const {
  std::byte* row = panel;
  for (std::int64_t k = 0; k < depth; k += step_, row += row_bytes_) {
    if (step_ == 1) {
      std::memcpy(row, from.data + from.offsets[k] * element_bytes_, columns * element_bytes_);
    } else {
      interleave(from, k, depth, columns, reinterpret_cast<Half*>(row));
    }
  }
  clear_last_vector(columns, depth, panel);
}

void fill_strips(const Format& format, RowTable from, std::int64_t rows, std::int64_t depth,
                 std::byte* strips) {
  if (format.step > 1) return interleave_strips(from, rows, depth, reinterpret_cast<Half*>(strips));
  if (format.panel == DType::Float64)
    return copy_strips(from, rows, depth, reinterpret_cast<double*>(strips));
  copy_strips(from, rows, depth, reinterpret_cast<float*>(strips));
}

RowWidener::RowWidener(const Format& format, KernelCache& cache) {
  const std::string name = "widen_" + to_string(format.a) + "_to_" + to_string(format.panel);
  function_ = cache.routine(
      name, [&] { return write_widener(name, format, format.lanes(cache.processor())); });
}

void RowWidener::operator()(RowTable from, std::int64_t rows, std::int64_t columns, void* to,
                            std::int64_t to_stride) const {
  call_routine(function_, rows, from.data, from.offsets, columns, to, to_stride);
}

}  // namespace weft::cpu
