#include "jit/cpu/products/tile.h"

#include <xmmintrin.h>

#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "jit/loop/builder.h"
#include "runtime/base/check.h"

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
  DType dtype;

  // The elements of a row of A in one step.
  int pair() const { return dtype == DType::BFloat16 ? 2 : 1; }

  std::string name() const {
    return format_text("tile_{}_{}x{}{}{}{}", dtype, rows, vectors * lanes, ragged ? "_ragged" : "",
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
    either(accumulate, [&](bool adds) {
      if (shape_.pair() == 1) return store(adds, /*round=*/false);
      either(code_.convert(rounds_, DType::Bool), [&](bool round) { store(adds, round); });
    });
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

  void either(Id condition, const std::function<void(bool)>& body) {
    code_.when(condition, [&] { body(true); });
    code_.when(code_.apply(loop::Opcode::Not, {condition}), [&] { body(false); });
  }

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
    const std::int64_t pair = shape_.pair();
    const Id in_panel = plus(code_.mul(k, index(shape_.panel_width * pair)), column * pair);
    if (!shape_.fills_panel) return code_.load(panel_, in_panel, shape_.lanes * shape_.pair(), {});
    const Id value = code_.load(b_, plus(entry(b_rows_, k), column), shape_.lanes, mask(vector));
    code_.store(panel_, in_panel, value, {});
    return value;
  }

  Id load_a(Id k, int row) {
    const std::int64_t pair = shape_.pair();
    const Id offset = shape_.a_transposed
                          ? plus(code_.mul(k, code_.parameter_value(a_layout_)), row * pair)
                          : code_.add(entry(a_layout_, index(row)), code_.mul(k, index(pair)));
    return code_.load(a_, offset, shape_.pair(), {});
  }

  void step(Id k) {
    std::vector<Id> b(shape_.vectors);
    for (int vector = 0; vector < shape_.vectors; ++vector) b[vector] = load_b(k, vector);
    for (int row = 0; row < shape_.rows; ++row) {
      const Id a = load_a(k, row);
      for (int vector = 0; vector < shape_.vectors; ++vector) {
        const Id sum = sums_[row * shape_.vectors + vector];
        const Id before = code_.read(sum);
        code_.assign(sum, shape_.pair() == 1 ? code_.add(before, code_.mul(a, b[vector]))
                                             : code_.dot_pairs(before, a, b[vector]));
      }
    }
  }

  void store(bool accumulate, bool round) {
    for (int row = 0; row < shape_.rows; ++row) {
      for (int vector = 0; vector < shape_.vectors; ++vector) {
        const Id offset = plus(entry(c_rows_, index(row)), std::int64_t{vector} * shape_.lanes);
        Id sum = code_.read(sums_[row * shape_.vectors + vector]);
        if (accumulate) sum = code_.add(sum, code_.load(c_, offset, shape_.lanes, mask(vector)));
        if (round) sum = code_.convert(sum, DType::BFloat16);
        code_.store(round ? rounded_ : c_, offset, sum, mask(vector));
      }
    }
  }

  TileShape shape_;
  loop::Builder code_;
  std::vector<Id> sums_;

  // The parameters, in the order of Tiles::run's arguments.
  int a_ = pointer(Kind::ReadPointer, shape_.dtype, "a");
  int a_layout_ =
      pointer(shape_.a_transposed ? Kind::Value : Kind::ReadPointer, DType::Int64, "a_layout");
  int panel_ =
      pointer(shape_.fills_panel ? Kind::WritePointer : Kind::ReadPointer, shape_.dtype, "panel");
  int b_ = pointer(Kind::ReadPointer, DType::Float32, "b");
  int b_rows_ = table("b_rows");
  int c_ = pointer(Kind::WritePointer, DType::Float32, "c");
  int rounded_ = pointer(Kind::WritePointer, DType::BFloat16, "rounded");
  Id rounds_ = number("rounds");
  int c_rows_ = table("c_rows");
  Id columns_ = number("columns");
  Id depth_ = number("depth");
  Id accumulate_ = number("accumulate");
  int memory_ = pointer(Kind::ReadPointer, DType::UInt8, "memory");  // Null: offsets are addresses.
  int addresses_ = table("addresses");
  Id position_ = number("position");
  Id rate_ = number("rate");
};

}  // namespace

// Six rows of sums, a row of B and an element of A fit the registers.
std::int64_t panel_width(const Processor& processor) {
  return (processor.vector_registers - 1) / (kTileRows + 1) * processor.float_lanes();
}

std::int32_t epilogue_lanes_for(std::int64_t columns, const Processor& processor) {
  const auto lanes = static_cast<std::int32_t>(std::gcd(columns, panel_width(processor)));
  return lanes < processor.float_lanes() ? 0 : lanes;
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

Tiles::Tiles(KernelCache& cache, bool a_transposed, DType dtype)
    : cache_(&cache),
      a_transposed_(a_transposed),
      dtype_(dtype),
      width_(panel_width(cache.processor())),
      lane_bits_(std::countr_zero(static_cast<unsigned>(cache.processor().float_lanes()))) {}

void Tiles::prepare(std::int64_t rows, std::int64_t columns, bool fill_panels) {
  const int lanes = cache_->processor().float_lanes();
  const auto compile = [&](std::int64_t height, std::int64_t width, bool fills) {
    if (height == 0 || width == 0) return;
    KernelFunction& function = functions_[fills][height - 1][kind_of(width)];
    if (function != nullptr) return;
    const TileShape shape{static_cast<int>(height),
                          static_cast<int>(divide_up(width, lanes)),
                          lanes,
                          width_,
                          width % lanes != 0,
                          a_transposed_,
                          fills,
                          dtype_};
    function = cache_->routine(shape.name(), [&] { return TileWriter(shape).write(); });
  };
  for (const std::int64_t width : {std::min(columns, width_), columns % width_}) {
    compile(std::min(rows, kTileRows), width, false);
    compile(rows % kTileRows, width, false);
    if (fill_panels) compile(std::min(rows, kTileRows), width, true);
  }
}

}  // namespace weft::cpu
