#include "jit/cpu/products/packing.h"

#include <immintrin.h>

#include <array>
#include <bit>
#include <cstring>

#include "jit/cpu/products/tile.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

void transpose_4x4(const float* from, std::int64_t stride, float* to, std::int64_t width) {
  __m128 r0 = _mm_loadu_ps(from);
  __m128 r1 = _mm_loadu_ps(from + stride);
  __m128 r2 = _mm_loadu_ps(from + 2 * stride);
  __m128 r3 = _mm_loadu_ps(from + 3 * stride);
  _MM_TRANSPOSE4_PS(r0, r1, r2, r3);
  _mm_storeu_ps(to, r0);
  _mm_storeu_ps(to + width, r1);
  _mm_storeu_ps(to + 2 * width, r2);
  _mm_storeu_ps(to + 3 * width, r3);
}

// Of panels for AVX-512, which alone are this wide.
constexpr std::int64_t kWidestPanel = 64;

// Four rounds of zipping the first half of the rows with the second.
[[gnu::target("avx512f")]] void transpose_16x16(const float* from, std::int64_t stride, float* to) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high =
      _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
  __m512 rows[2][16];
#pragma GCC unroll 16
  for (std::int64_t i = 0; i < 16; ++i) rows[0][i] = _mm512_loadu_ps(from + i * stride);
#pragma GCC unroll 32
  for (std::int64_t step = 0; step < 4 * std::int64_t{8}; ++step) {
    const auto& before = rows[step / 8 % 2];
    auto& after = rows[1 - step / 8 % 2];
    const std::int64_t i = step % 8;
    after[2 * i] = _mm512_permutex2var_ps(before[i], low, before[i + 8]);
    after[2 * i + 1] = _mm512_permutex2var_ps(before[i], high, before[i + 8]);
  }
#pragma GCC unroll 16
  for (std::int64_t i = 0; i < 16; ++i) _mm512_storeu_ps(to + i * kWidestPanel, rows[0][i]);
}

// Makes a word of each of `count` elements of `even` and its like in `odd`, which is zeros if null.
void interleave(const Half* even, const Half* odd, std::int64_t count, float* words) {
  const auto load = [](const Half* from) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  };
  std::int64_t i = 0;
  for (; odd != nullptr && i + 8 <= count; i += 8) {
    const __m128i a = load(even + i);
    const __m128i b = load(odd + i);
    _mm_storeu_ps(words + i, _mm_castsi128_ps(_mm_unpacklo_epi16(a, b)));
    _mm_storeu_ps(words + i + 4, _mm_castsi128_ps(_mm_unpackhi_epi16(a, b)));
  }
  for (; i < count; ++i) {
    words[i] = std::bit_cast<float>(std::array{even[i], odd == nullptr ? Half{0} : odd[i]});
  }
}

}  // namespace

void fill_panel_transposing(const float* from, std::int64_t stride, std::int64_t columns,
                            std::int64_t depth, float* panel, std::int64_t width) {
  const std::int64_t whole_columns = columns / 4 * 4;
  const std::int64_t whole_depth = depth / kLineFloats * kLineFloats;
  const std::int64_t wide_columns = width == kWidestPanel ? columns / 16 * 16 : 0;
  for (std::int64_t line = 0; line < whole_depth; line += kLineFloats) {
    for (std::int64_t j = 0; j < wide_columns; j += 16)
      transpose_16x16(from + j * stride + line, stride, panel + line * width + j);
    for (std::int64_t j = wide_columns; j < whole_columns; j += 4) {
#pragma GCC unroll 4
      for (std::int64_t k = line; k < line + kLineFloats; k += 4) {
        transpose_4x4(from + j * stride + k, stride, panel + k * width + j, width);
      }
    }
  }
  for (std::int64_t k = whole_columns == width ? whole_depth : 0; k < depth; ++k) {
    for (std::int64_t j = k < whole_depth ? whole_columns : 0; j < width; ++j) {
      float word = 0;  // A pair of halves is aligned only as they are.
      if (j < columns) std::memcpy(&word, from + j * stride + k, sizeof(word));
      panel[k * width + j] = word;
    }
  }
}

void fill_panel_transposing(const Half* from, std::int64_t stride, std::int64_t columns,
                            std::int64_t depth, float* panel, std::int64_t width) {
  fill_panel_transposing(reinterpret_cast<const float*>(from), stride / 2, columns, depth / 2,
                         panel, width);
}

void fill_panel(const float* from, const std::int64_t* offsets, std::int64_t columns,
                std::int64_t depth, float* panel, std::int64_t width) {
  for (std::int64_t k = 0; k < depth; ++k, panel += width) {
    std::fill(std::copy_n(from + offsets[k], columns, panel), panel + width, 0.0F);
  }
}

void fill_panel(const Half* from, const std::int64_t* offsets, std::int64_t columns,
                std::int64_t depth, float* panel, std::int64_t width) {
  for (std::int64_t k = 0; k < depth; k += 2, panel += width) {
    interleave(from + offsets[k], k + 1 < depth ? from + offsets[k + 1] : nullptr, columns, panel);
    std::fill(panel + columns, panel + width, 0.0F);
  }
}

void widen_panel(float* panel, std::int64_t steps, std::int64_t width) {
  const __m128 high_half = _mm_castsi128_ps(_mm_set1_epi32(-1 << 16));
  for (std::int64_t step = steps; step-- > 0;) {
    for (std::int64_t j = 0; j < width; j += 4) {
      const __m128 pairs = _mm_loadu_ps(panel + step * width + j);
      float* even = panel + 2 * step * width + j;
      _mm_storeu_ps(even, _mm_castsi128_ps(_mm_slli_epi32(_mm_castps_si128(pairs), 16)));
      _mm_storeu_ps(even + width, _mm_and_ps(pairs, high_half));
    }
  }
}

void fill_strips(const float* from, const std::int64_t* offsets, std::int64_t rows,
                 std::int64_t depth, float* strips) {
  constexpr std::int64_t kColumnsAtOnce = 8;  // No more than L1 has ways: they may share a set.
  const std::int64_t whole_rows = rows / kTileRows * kTileRows;
  for (std::int64_t first = 0; first < depth; first += kColumnsAtOnce) {
    const std::int64_t end = std::min(depth, first + kColumnsAtOnce);
    for (std::int64_t row = 0; row < whole_rows; row += kTileRows) {
      for (std::int64_t k = first; k < end; ++k) {
        std::memcpy(strips + row * depth + k * kTileRows, from + offsets[k] + row,
                    kTileRows * kFloatBytes);
      }
    }
    for (std::int64_t k = first; k < end && whole_rows < rows; ++k) {
      std::copy(from + offsets[k] + whole_rows, from + offsets[k] + rows,
                strips + whole_rows * depth + k * kTileRows);
    }
  }
}

void fill_strips(const Half* from, const std::int64_t* offsets, std::int64_t rows,
                 std::int64_t depth, float* strips) {
  constexpr std::int64_t kRowsAtOnce = 8 * kTileRows;
  const std::int64_t steps = divide_up(depth, 2);
  std::array<float, kRowsAtOnce> pairs{};
  for (std::int64_t k = 0; k < depth; k += 2) {
    for (std::int64_t first = 0; first < rows; first += kRowsAtOnce) {
      const std::int64_t count = std::min(kRowsAtOnce, rows - first);
      interleave(from + offsets[k] + first, k + 1 < depth ? from + offsets[k + 1] + first : nullptr,
                 count, pairs.data());
      for (std::int64_t row = 0; row < count; row += kTileRows) {
        std::memcpy(strips + (first + row) * steps + k / 2 * kTileRows, &pairs[row],
                    kTileRows * kFloatBytes);
      }
    }
  }
}

void add_partial_sums(const float* first, std::int64_t stride, std::int64_t parts, float* sum,
                      std::int64_t count) {
  if (parts == 0) return;
  parallel_ranges(count, [&](std::int64_t begin, std::int64_t end) {
    for (const float* part = first; part < first + parts * stride; part += stride) {
      std::int64_t i = begin;
      for (; i + 4 <= end; i += 4)
        _mm_storeu_ps(sum + i, _mm_loadu_ps(sum + i) + _mm_loadu_ps(part + i));
      for (; i < end; ++i) sum[i] += part[i];
    }
  });
}

void round_sums(const float* sums, Half* rounded, std::int64_t count) {
  parallel_ranges(count, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      // A NaN among the sums is quiet, and has no low bits that could carry.
      const auto bits = std::bit_cast<std::uint32_t>(sums[i]);
      rounded[i] = static_cast<Half>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
    }
  });
}

}  // namespace weft::cpu
