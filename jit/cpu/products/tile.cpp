#include "jit/cpu/products/tile.h"

#include <xmmintrin.h>

#include <cstring>
#include <optional>
#include <vector>

#include "jit/loop/builder.h"
#include "runtime/check.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

using loop::Id;
using Kind = loop::Parameter::Kind;

constexpr std::int64_t kLineBytes = 64;

struct TileShape {
  int rows;
  int vectors;
  int lanes;
  std::int64_t panel_width;
  bool ragged;  // The last vector is not whole.
  bool a_transposed;
  bool fills_panel;

  std::string name() const {
    return format_text("tile_{}x{}{}{}{}", rows, vectors * lanes, ragged ? "_ragged" : "",
                       a_transposed ? "_transposed" : "", fills_panel ? "_filling" : "");
  }
};

class TileWriter {
 public:
  explicit TileWriter(const TileShape& shape) : shape_(shape), code_(shape.name(), 1) {}

  loop::Kernel write() && {
    const Id zero = code_.splat(code_.literal(DType::Float32, 0.0), shape_.lanes);
    for (int i = 0; i < shape_.rows * shape_.vectors; ++i) sums_.push_back(code_.variable(zero));
    const Id unrolled = code_.apply(loop::Opcode::And, {depth_, index(-kDepthUnit)});
    code_.loop(index(0), unrolled, index(kDepthUnit), 0, [&](Id k) {
      prefetch(k);
      for (int i = 0; i < kDepthUnit; ++i) step(plus(k, i));
    });
    code_.loop(unrolled, depth_, index(1), 0, [&](Id k) { step(k); });
    const Id accumulate = code_.convert(accumulate_, DType::Bool);
    code_.when(accumulate, [&] { store(true); });
    code_.when(code_.apply(loop::Opcode::Not, {accumulate}), [&] { store(false); });
    return std::move(code_).finish();
  }

 private:
  int pointer(Kind kind, DType dtype, const char* name) {
    return code_.add_parameter(kind, dtype, name);
  }
  int table(const char* name) { return pointer(Kind::ReadPointer, DType::Int64, name); }
  Id number(const char* name) {
    return code_.parameter_value(code_.add_parameter(Kind::Value, DType::Int64, name));
  }
  Id index(std::int64_t value) { return code_.literal(DType::Int64, value); }
  Id plus(Id a, std::int64_t b) { return code_.add(a, index(b)); }
  Id entry(int from, Id position) { return code_.load(from, position, 1, {}); }

  std::optional<Id> mask(int vector) {
    if (!shape_.ragged || vector + 1 < shape_.vectors) return std::nullopt;
    const Id first = code_.literal(DType::Int32, std::int64_t{vector} * shape_.lanes);
    return code_.less(code_.ramp(first, shape_.lanes), code_.convert(columns_, DType::Int32));
  }

  void prefetch(Id k) {
    const Id position = code_.add(position_, code_.mul(k, rate_));
    const Id address = entry(addresses_, code_.apply(loop::Opcode::ShiftRight,
                                                     {position, index(Prefetches::kFractionBits)}));
    for (std::int64_t byte = 0; byte < Prefetches::kEntryBytes; byte += kLineBytes) {
      code_.prefetch(memory_, plus(address, byte));
    }
  }

  Id load_b(Id k, int vector) {
    const int column = vector * shape_.lanes;
    const Id in_panel = plus(code_.mul(k, index(shape_.panel_width)), column);
    if (!shape_.fills_panel) return code_.load(panel_, in_panel, shape_.lanes, {});
    const Id value = code_.load(b_, plus(entry(b_rows_, k), column), shape_.lanes, mask(vector));
    code_.store(panel_, in_panel, value, {});
    return value;
  }

  Id load_a(Id k, int row) {
    const Id offset = shape_.a_transposed
                          ? plus(code_.mul(k, code_.parameter_value(a_layout_)), row)
                          : code_.add(entry(a_layout_, index(row)), k);
    return code_.load(a_, offset, 1, {});
  }

  void step(Id k) {
    std::vector<Id> b(shape_.vectors);
    for (int vector = 0; vector < shape_.vectors; ++vector) b[vector] = load_b(k, vector);
    for (int row = 0; row < shape_.rows; ++row) {
      const Id a = load_a(k, row);
      for (int vector = 0; vector < shape_.vectors; ++vector) {
        const Id sum = sums_[row * shape_.vectors + vector];
        code_.assign(sum, code_.add(code_.read(sum), code_.mul(a, b[vector])));
      }
    }
  }

  void store(bool accumulate) {
    for (int row = 0; row < shape_.rows; ++row) {
      for (int vector = 0; vector < shape_.vectors; ++vector) {
        const Id offset = plus(entry(c_rows_, index(row)), std::int64_t{vector} * shape_.lanes);
        Id sum = code_.read(sums_[row * shape_.vectors + vector]);
        if (accumulate) sum = code_.add(sum, code_.load(c_, offset, shape_.lanes, mask(vector)));
        code_.store(c_, offset, sum, mask(vector));
      }
    }
  }

  TileShape shape_;
  loop::Builder code_;
  std::vector<Id> sums_;

  // The parameters, in the order of Tiles::run's arguments.
  int a_ = pointer(Kind::ReadPointer, DType::Float32, "a");
  int a_layout_ =
      pointer(shape_.a_transposed ? Kind::Value : Kind::ReadPointer, DType::Int64, "a_layout");
  int panel_ =
      pointer(shape_.fills_panel ? Kind::WritePointer : Kind::ReadPointer, DType::Float32, "panel");
  int b_ = pointer(Kind::ReadPointer, DType::Float32, "b");
  int b_rows_ = table("b_rows");
  int c_ = pointer(Kind::WritePointer, DType::Float32, "c");
  int c_rows_ = table("c_rows");
  Id columns_ = number("columns");
  Id depth_ = number("depth");
  Id accumulate_ = number("accumulate");
  int memory_ = pointer(Kind::ReadPointer, DType::UInt8, "memory");  // Null: offsets are addresses.
  int addresses_ = table("addresses");
  Id position_ = number("position");
  Id rate_ = number("rate");
};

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

}  // namespace

// Six rows of sums, a row of B and an element of A fit the registers.
std::int64_t panel_width(const Processor& processor) {
  return (processor.vector_registers - 1) / (kTileRows + 1) * processor.float_lanes();
}

void Prefetches::spread_over(std::int64_t steps) {
  // Tiles always fetch something.
  if (size_ == 0) addresses_[0] = reinterpret_cast<std::int64_t>(this);
  rate_ =
      std::min((size_ << kFractionBits) / steps, (std::int64_t{1} << kFractionBits) / kDepthUnit);
}

void Prefetches::fetch_now() const {
  for (std::int64_t i = 0; i < size_; ++i) {
    for (std::int64_t byte = 0; byte < kEntryBytes; byte += kLineBytes) {
      _mm_prefetch(std::bit_cast<const char*>(addresses_[i] + byte), _MM_HINT_T1);
    }
  }
}

Tiles::Tiles(KernelCache& cache, bool a_transposed)
    : cache_(&cache), a_transposed_(a_transposed), width_(panel_width(cache.processor())) {}

void Tiles::prepare(std::int64_t rows, std::int64_t columns, bool fill_panels) {
  const int lanes = cache_->processor().float_lanes();
  const auto compile = [&](std::int64_t height, std::int64_t width, bool fills) {
    if (height == 0 || width == 0) return;
    KernelFunction& function = functions_[fills][height - 1][width - 1];
    if (function != nullptr) return;
    const TileShape shape{static_cast<int>(height),
                          static_cast<int>(divide_up(width, lanes)),
                          lanes,
                          width_,
                          width % lanes != 0,
                          a_transposed_,
                          fills};
    function = cache_->routine(shape.name(), [&] { return TileWriter(shape).write(); });
  };
  for (const std::int64_t width : {std::min(columns, width_), columns % width_}) {
    compile(std::min(rows, kTileRows), width, false);
    compile(rows % kTileRows, width, false);
    if (fill_panels) compile(std::min(rows, kTileRows), width, true);
  }
}

void fill_panel_transposing(const float* from, std::int64_t stride, std::int64_t columns,
                            std::int64_t depth, float* panel, std::int64_t width) {
  const std::int64_t whole_columns = columns / 4 * 4;
  const std::int64_t whole_depth = depth / kLineFloats * kLineFloats;
  for (std::int64_t line = 0; line < whole_depth; line += kLineFloats) {
    for (std::int64_t j = 0; j < whole_columns; j += 4) {
#pragma GCC unroll 4
      for (std::int64_t k = line; k < line + kLineFloats; k += 4) {
        transpose_4x4(from + j * stride + k, stride, panel + k * width + j, width);
      }
    }
  }
  for (std::int64_t k = whole_columns == width ? whole_depth : 0; k < depth; ++k) {
    for (std::int64_t j = k < whole_depth ? whole_columns : 0; j < width; ++j) {
      panel[k * width + j] = j < columns ? from[j * stride + k] : 0;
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

}  // namespace weft::cpu
