#include "jit/cpu/products/packing.h"

#include <immintrin.h>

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

// Two rows of halves that make a step. Only a processor with AVX-512 multiplies such pairs.
class RowPair {
 public:
  RowPair(RowTable table, std::int64_t k, std::int64_t depth)
      : has_odd_(k + 1 < depth),
        even_(reinterpret_cast<const Half*>(table.data) + table.offsets[k]),
        odd_(has_odd_ ? even_ + (table.offsets[k + 1] - table.offsets[k]) : even_) {}

  // A vector of pairs, of the columns from `first` on that are below `end`. The rest is zeros, as
  // is a row past the depth.
  [[gnu::target("avx512bw,avx512vl")]] __m512i load(std::int64_t first, std::int64_t end) const {
    __m256i even;
    __m256i odd;
    if (has_odd_ && end - first >= kLineFloats) [[likely]] {
      even = _mm256_loadu_epi16(even_ + first);
      odd = _mm256_loadu_epi16(odd_ + first);
    } else {
      const auto mask = static_cast<__mmask16>((1U << std::min(end - first, kLineFloats)) - 1);
      even = _mm256_maskz_loadu_epi16(mask, even_ + first);
      odd = _mm256_maskz_loadu_epi16(has_odd_ ? mask : 0, odd_ + first);
    }
    return _mm512_cvtepu16_epi32(even) | _mm512_slli_epi32(_mm512_cvtepu16_epi32(odd), 16);
  }

 private:
  bool has_odd_;
  const Half* even_;
  const Half* odd_;
};

[[gnu::target("avx512bw,avx512vl")]] void interleave_panel(RowTable from, std::int64_t columns,
                                                           std::int64_t depth, std::byte* panel,
                                                           std::int64_t row_bytes) {
  for (std::int64_t k = 0; k < depth; k += 2, panel += row_bytes) {
    const RowPair rows(from, k, depth);
    for (std::int64_t column = 0; column < columns; column += kLineFloats)
      _mm512_storeu_si512(panel + column * kFloatBytes, rows.load(column, columns));
  }
}

// A vector makes a step of two strips.
[[gnu::target("avx512bw,avx512vl")]] void interleave_strips(RowTable from, std::int64_t rows,
                                                            std::int64_t depth, std::byte* strips) {
  constexpr std::int64_t kStepBytes = kTileRows * kFloatBytes;
  constexpr __mmask8 kStep = (1U << kTileRows) - 1;
  const std::int64_t strip_bytes = divide_up(depth, 2) * kStepBytes;
  for (std::int64_t k = 0; k < depth; k += 2, strips += kStepBytes) {
    const RowPair pair(from, k, depth);
    std::byte* to = strips;
    for (std::int64_t row = 0; row < rows; row += 2 * kTileRows, to += 2 * strip_bytes) {
      const __m512i first = pair.load(row, rows);
      const __m512i second = _mm512_alignr_epi32(first, first, kTileRows);
      _mm256_mask_storeu_epi32(to, kStep, _mm512_castsi512_si256(first));
      if (row + kTileRows < rows)
        _mm256_mask_storeu_epi32(to + strip_bytes, kStep, _mm512_castsi512_si256(second));
    }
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
  if (step_ > 1) return interleave_panel(from, columns, depth, panel, row_bytes_);
  for (std::int64_t k = 0; k < depth; ++k) {
    std::memcpy(panel + k * row_bytes_, from.data + from.offsets[k] * element_bytes_,
                columns * element_bytes_);
  }
  clear_last_vector(columns, depth, panel);
}

void interleave_rows(RowTable from, std::int64_t columns, std::int64_t depth, std::byte* to,
                     std::int64_t row_bytes) {
  interleave_panel(from, columns, depth, to, row_bytes);
}

void fill_strips(const Format& format, RowTable from, std::int64_t rows, std::int64_t depth,
                 std::byte* strips) {
  if (format.step > 1) return interleave_strips(from, rows, depth, strips);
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
