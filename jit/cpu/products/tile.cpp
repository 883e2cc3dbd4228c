#include "jit/cpu/products/tile.h"

#include <xmmintrin.h>

#include <bit>
#include <optional>
#include <string>
#include <vector>

#include "jit/cpu/products/routine_builder.h"
#include "runtime/base/check.h"

namespace weft::cpu {
namespace {

using loop::Id;

struct TileShape {
  Format format;
  int rows;
  int vectors;
  int lanes;
  std::int64_t panel_width;
  bool masked;  // The last vector need not be whole.
  bool a_transposed;
  bool reads_b;

  bool may_round() const { return format.a != format.sum; }

  // Formats that differ only in how B is stored share the tiles that read panels.
  std::string name() const {
    return format_text("tile_{}_{}x{}{}{}{}{}", format.panel, rows, vectors * lanes,
                       masked ? "_masked" : "", a_transposed ? "_transposed" : "",
                       reads_b ? "_from_" + to_string(format.b) : "",
                       may_round() ? "_to_" + to_string(format.a) : "");
  }
};

class TileWriter {
 public:
  explicit TileWriter(const TileShape& shape)
      : shape_(shape), format_(shape.format), code_(shape.name()) {}

  loop::Kernel write() && {
    const Id zero = code_.zeros(format_.sum, shape_.lanes);
    for (int i = 0; i < shape_.rows * shape_.vectors; ++i) sums_.push_back(code_.variable(zero));
    // With several steps that read B in one turn, LLVM loads for all of them first, and spills.
    const std::int64_t unit = shape_.reads_b ? 1 : kDepthUnit;
    const Id unrolled = code_.round_down(depth_, unit);
    code_.loop(code_.index(0), unrolled, code_.index(unit), 0, [&](Id k) {
      if (shape_.reads_b) {
        code_.when(code_.convert(rate_, DType::Bool), [&] { prefetch(k); });
      } else {
        prefetch(k);
      }
      for (int i = 0; i < unit; ++i) step(code_.plus(k, i));
    });
    if (unit > 1) code_.loop(unrolled, depth_, code_.index(1), 0, [&](Id k) { step(k); });
    code_.either(accumulate_, [&](bool adds) {
      if (!shape_.may_round()) return store(adds, /*round=*/false);
      code_.either(rounds_, [&](bool round) { store(adds, round); });
    });
    return std::move(code_).finish();
  }

 private:
  std::optional<Id> mask(int vector) {
    if (!shape_.masked || vector + 1 < shape_.vectors) return std::nullopt;
    return code_.first_lanes(code_.plus(columns_, -column_of(vector)), shape_.lanes);
  }
  std::int64_t column_of(int vector) const { return std::int64_t{vector} * shape_.lanes; }

  // `offset` in this repeat.
  Id moved(Id offset, Id step) {
    return shape_.reads_b ? code_.add(offset, code_.mul(code_.task_index(), step)) : offset;
  }

  void prefetch(Id k) {
    const Id position = code_.add(position_, code_.mul(k, rate_));
    const Id address = code_.entry(
        addresses_,
        code_.apply(loop::Opcode::ShiftRight, {position, code_.index(Prefetches::kFractionBits)}));
    for (std::int64_t byte = 0; byte < Prefetches::kEntryBytes; byte += kLineBytes) {
      code_.prefetch(memory_, code_.plus(address, byte));
    }
  }

  Id load_b(Id k, int vector) {
    const std::int64_t column = column_of(vector);
    if (!shape_.reads_b) {
      const Id offset =
          code_.plus(code_.times(k, shape_.panel_width * format_.step), column * format_.step);
      return code_.load(panel_, offset, shape_.lanes * format_.step, {});
    }
    const Id offset = code_.plus(moved(code_.entry(b_rows_, k), b_step_), column);
    const Id value =
        code_.convert(code_.load(b_, offset, shape_.lanes, mask(vector)), format_.panel);
    if (shape_.rows == kTileRows)
      code_.store(panel_, code_.plus(code_.mul(k, panel_stride_), column), value, {});
    return value;
  }

  Id load_a(Id k, int row) {
    const Id offset =
        shape_.a_transposed
            ? code_.plus(moved(code_.mul(k, a_stride_), a_step_), std::int64_t{row} * format_.step)
            : code_.add(moved(code_.entry(a_rows_, code_.index(row)), a_step_),
                        code_.times(k, format_.step));
    return code_.load(a_, offset, format_.step, {});
  }

  void step(Id k) {
    std::vector<Id> b(shape_.vectors);
    for (int vector = 0; vector < shape_.vectors; ++vector) b[vector] = load_b(k, vector);
    for (int row = 0; row < shape_.rows; ++row) {
      const Id a = load_a(k, row);
      for (int vector = 0; vector < shape_.vectors; ++vector) {
        const Id sum = sums_[row * shape_.vectors + vector];
        const Id before = code_.read(sum);
        code_.assign(sum, format_.step == 1 ? code_.add(before, code_.mul(a, b[vector]))
                                            : code_.dot_pairs(before, a, b[vector]));
      }
    }
  }

  void store(bool accumulate, bool round) {
    for (int row = 0; row < shape_.rows; ++row) {
      for (int vector = 0; vector < shape_.vectors; ++vector) {
        const auto offset = [&](int rows) {
          return code_.plus(moved(code_.entry(rows, code_.index(row)), c_step_), column_of(vector));
        };
        Id sum = code_.read(sums_[row * shape_.vectors + vector]);
        if (accumulate)
          sum = code_.add(sum, code_.load(c_, offset(c_rows_), shape_.lanes, mask(vector)));
        if (round) {
          code_.store(rounded_, offset(rounded_rows_), code_.convert(sum, format_.a), mask(vector));
        } else {
          code_.store(c_, offset(c_rows_), sum, mask(vector));
        }
      }
    }
  }

  TileShape shape_;
  Format format_;
  RoutineBuilder code_;
  std::vector<Id> sums_;

  // The parameters, in the order of TileOperands.
  int a_ = code_.input(format_.panel, "a");
  int a_rows_ = code_.table("a_rows");
  Id a_stride_ = code_.number("a_stride");
  int panel_ =
      shape_.reads_b ? code_.output(format_.panel, "panel") : code_.input(format_.panel, "panel");
  int c_ = code_.output(format_.sum, "c");
  int c_rows_ = code_.table("c_rows");
  [[maybe_unused]] Id rows_ = code_.number("rows");
  Id columns_ = code_.number("columns");
  Id depth_ = code_.number("depth");
  Id accumulate_ = code_.number("accumulate");
  Id rounds_ = code_.number("rounds");
  int rounded_ = code_.output(format_.a, "rounded");
  int rounded_rows_ = code_.table("rounded_rows");
  int b_ = code_.input(shape_.reads_b ? format_.b : format_.panel, "b");
  int b_rows_ = code_.table("b_rows");
  Id panel_stride_ = code_.number("panel_stride");
  Id a_step_ = code_.number("a_step");
  Id b_step_ = code_.number("b_step");
  Id c_step_ = code_.number("c_step");
  int memory_ = code_.input(DType::UInt8, "memory");  // Null: offsets are addresses.
  int addresses_ = code_.table("addresses");
  Id position_ = code_.number("position");
  Id rate_ = code_.number("rate");
};

// Its positions are those of Tiles::variant.
RoutineFamily& family_of(const Format& format, bool a_transposed, KernelCache& cache) {
  const std::int64_t width = panel_width(cache.processor(), format);
  const int lanes = format.lanes(cache.processor());
  const int vectors = static_cast<int>(width) / lanes;
  const auto load = [=, &cache](std::size_t variant) -> KernelFunction {
    const auto edge = static_cast<int>(variant / 2 / kTileRows);
    const TileShape shape{.format = format,
                          .rows = static_cast<int>(variant / 2 % kTileRows) + 1,
                          .vectors = edge == 0 ? vectors : edge,
                          .lanes = lanes,
                          .panel_width = width,
                          .masked = edge > 0,
                          .a_transposed = a_transposed,
                          .reads_b = variant % 2 == 1};
    if (shape.reads_b && format.step > 1) return nullptr;
    return cache.routine(shape.name(), [&] { return TileWriter(shape).write(); });
  };
  return cache.family(std::string(a_transposed ? "tile_t " : "tile ") + format.name,
                      (vectors + 1) * kTileRows * 2, load);
}

}  // namespace

// Six rows of sums, a row of B and an element of A fit the registers.
std::int64_t panel_width(const Processor& processor, const Format& format) {
  return (processor.vector_registers - 1) / (kTileRows + 1) * format.lanes(processor);
}

void Prefetches::add(const void* data, std::int64_t element_bytes, const kernels::Rectangle& part) {
  const auto* first = static_cast<const std::byte*>(data) + part.first * element_bytes;
  if (part.columns == part.stride) return add(first, part.rows * part.columns * element_bytes);
  for (std::int64_t row = 0; row < part.rows; ++row)
    add(first + row * part.stride * element_bytes, part.columns * element_bytes);
}

void Prefetches::add(const kernels::BlockKernel& kernel, const kernels::Rectangle& part) {
  for (const auto& [data, element_bytes] : kernel.prefetched) add(data, element_bytes, part);
}

void Prefetches::spread_over(std::int64_t steps, std::int64_t reading_steps) {
  constexpr std::int64_t kOne = std::int64_t{1} << kFractionBits;
  // Tiles always fetch something.
  if (size_ == 0) addresses_[0] = reinterpret_cast<std::int64_t>(this);
  // Each turn of a tile's loop fetches one entry.
  reading_rate_ = rate_ = std::min(size_ * kOne / steps, kOne / kDepthUnit);
  const std::int64_t by_panels = rate_ * (steps - reading_steps);
  if (reading_steps > 0) reading_rate_ = std::min((size_ * kOne - by_panels) / reading_steps, kOne);
  excess_position_ = by_panels + reading_rate_ * reading_steps;
  excess_rate_ = (size_ * kOne - excess_position_) / steps;
}

void Prefetches::fetch_excess(std::int64_t steps) {
  const std::int64_t first = excess_position_ >> kFractionBits;
  excess_position_ += excess_rate_ * steps;
  fetch({first, std::min(size_, excess_position_ >> kFractionBits)});
}

void Prefetches::fetch(Range entries) const {
  for (std::int64_t i = entries.begin; i < entries.end; ++i) {
    for (std::int64_t byte = 0; byte < kEntryBytes; byte += kLineBytes) {
      _mm_prefetch(std::bit_cast<const char*>(addresses_[i] + byte), _MM_HINT_T1);
    }
  }
}

Tiles::Tiles(KernelCache& cache, bool a_transposed, const Format& format)
    : width_(panel_width(cache.processor(), format)),
      lane_bits_(std::countr_zero(static_cast<unsigned>(format.lanes(cache.processor())))),
      family_(&family_of(format, a_transposed, cache)) {}

void Tiles::prepare(std::int64_t rows, std::int64_t columns, bool reads_b) const {
  for (const std::int64_t width : {std::min(columns, width_), columns % width_}) {
    for (const std::int64_t height : {std::min(rows, kTileRows), rows % kTileRows}) {
      if (height > 0 && width > 0) family_->prepare(variant(height, width, reads_b));
    }
  }
}

}  // namespace weft::cpu
