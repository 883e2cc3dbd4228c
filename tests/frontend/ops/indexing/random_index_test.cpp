// Random index expressions, read and written, against a model in plain loops.
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/types/layout.h"
#include "tests/frontend/modes.h"
#include "tests/frontend/ops/indexing/expression.h"
#include "tracer/ops/common/math.h"

namespace weft::test {
namespace {

using Offsets = std::vector<std::int64_t>;

// For each element of something, an offset into the tensor.
struct Part {
  Shape shape;
  Offsets offsets;
};

// For each element of `to`, the element of `from` that is broadcast to it.
Offsets sources(const Shape& from, const Shape& to) {
  Offsets found(to.numel());
  for (std::int64_t i = 0; i < to.numel(); ++i) {
    std::int64_t rest = i;
    std::int64_t stride = 1;
    for (std::size_t back = 1; back <= from.size(); ++back) {
      const std::int64_t size = from[from.size() - back];
      found[i] += rest % to[to.size() - back] % size * stride;
      rest /= to[to.size() - back];
      stride *= size;
    }
  }
  return found;
}

Part sliced(const Slice& slice, std::int64_t size, std::int64_t stride) {
  const auto bound = [&](std::int64_t at) {
    return std::clamp<std::int64_t>(at < 0 ? at + size : at, 0, size);
  };
  Offsets offsets;
  const std::int64_t stop = bound(slice.stop.value_or(size));
  for (std::int64_t at = bound(slice.start.value_or(0)); at < stop; at += slice.step) {
    offsets.push_back(at * stride);
  }
  return {{offsets.size()}, offsets};
}

class Model {
 public:
  explicit Model(const Expression& expression)
      : shape_(expression.shape), strides_(Layout::row_major(shape_.size()).strides(shape_)) {
    std::size_t spare = shape_.size();
    for (const Item& item : expression.items) spare -= item.dims_used();
    for (const Item& item : expression.items) {
      if (item.kind == Item::Kind::Rest) keep_until(dim_ + spare);
      add(item);
      dim_ += item.dims_used();
    }
    keep_until(shape_.size());
  }

  // What is selected; nothing if the expression is an error.
  std::optional<Part> selection() const {
    if (refused_ || (outside_ && !indexed_.offsets.empty())) return std::nullopt;
    std::vector<Part> parts = kept_;
    parts.insert(parts.begin() + static_cast<std::ptrdiff_t>(place_.value_or(0)), indexed_);
    Part all{{}, {0}};
    for (const Part& part : parts) {
      for (const std::int64_t size : part.shape) all.shape.push_back(size);
      Offsets offsets;
      for (const std::int64_t outer : all.offsets) {
        for (const std::int64_t inner : part.offsets) offsets.push_back(outer + inner);
      }
      all.offsets = offsets;
    }
    return all;
  }

 private:
  void keep_until(std::size_t end) {
    for (; dim_ < end; ++dim_) kept_.push_back(sliced(Slice(), shape_[dim_], strides_[dim_]));
  }

  void add(const Item& item) {
    if (item.kind == Item::Kind::Rest) return;
    if (item.kind == Item::Kind::NewDimension) return kept_.push_back({{1}, {0}});
    if (item.kind == Item::Kind::Range) {
      return kept_.push_back(sliced(item.slice, shape_[dim_], strides_[dim_]));
    }
    Part part{item.shape, {}};
    for (std::int64_t i = 0; i < std::ssize(item.values); ++i) {
      const std::int64_t value = item.values[i];
      if (item.kind == Item::Kind::Mask) {
        const std::int64_t stride = item.shape.empty() ? 0 : strides_[dim_ + item.shape.size() - 1];
        if (value != 0) part.offsets.push_back(i * stride);
        continue;
      }
      const std::int64_t size = shape_[dim_];
      (item.kind == Item::Kind::Integer ? refused_ : outside_) |= value < -size || value >= size;
      part.offsets.push_back((value < 0 ? value + size : value) * strides_[dim_]);
    }
    if (item.kind == Item::Kind::Mask) part.shape = {part.offsets.size()};
    combine(part);
  }

  void combine(const Part& part) {
    if (!part.shape.empty()) place_ = place_ && place_ != kept_.size() ? 0 : kept_.size();
    const std::optional<Shape> both = ir::broadcast_shapes(indexed_.shape, part.shape);
    refused_ |= !both;
    if (!both) return;
    Offsets offsets = sources(indexed_.shape, *both);
    const Offsets others = sources(part.shape, *both);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      offsets[i] = indexed_.offsets[offsets[i]] + part.offsets[others[i]];
    }
    indexed_ = {*both, offsets};
  }

  Shape shape_;
  Dims strides_;
  std::size_t dim_ = 0;
  std::vector<Part> kept_;
  Part indexed_{{}, {0}};
  std::optional<std::size_t> place_;
  bool outside_ = false;
  bool refused_ = false;
};

// Each element of the tensor starts as its own offset.
void check_write(Dice& dice, const Expression& expression, const Part& selected, Device device) {
  constexpr std::int64_t kFirstValue = 1000;
  const Shape given = random_values_shape(dice, selected.shape);
  const bool accumulate = dice.chance(0.4);
  const Tensor x = counting(expression.shape, 0, device);
  std::vector<double> expected = x.to_vector<double>();
  const Offsets from = sources(given, selected.shape);
  for (std::size_t i = 0; i < from.size(); ++i) {
    double& element = expected[selected.offsets[i]];
    element = (accumulate ? element : 0) + static_cast<double>(kFirstValue + from[i]);
  }
  const std::vector<TensorIndex> indices = to_indices(expression, device);
  const Tensor values = counting(given, kFirstValue, device);
  jit([&] {
    given.empty() ? x.index_put_(indices, kFirstValue, {accumulate})
                  : x.index_put_(indices, values, {accumulate});
  })();
  EXPECT_TRUE(holds(x, expected)) << "values " << given << ", accumulate " << accumulate;
}

class RandomIndices : public ModeTest {};

TEST_P(RandomIndices, AgreeWithPlainLoops) {
  // A kernel for the simulated GPU takes far longer to compile. Each mode has seeds of its own.
  const std::uint32_t count = GetParam().on_gpu ? 3 : 60;
  const std::uint32_t first = (GetParam().jitted ? 1000 : 0) + (GetParam().on_gpu ? 500 : 0);
  for (std::uint32_t seed = first; seed < first + count; ++seed) {
    Dice dice(seed);
    const Expression expression = random_expression(dice);
    SCOPED_TRACE(format_text("seed {}: {} {}", seed, expression.shape, to_python(expression)));
    const Tensor x = counting(expression.shape, 0, device());
    const std::vector<TensorIndex> indices = to_indices(expression, device());
    const auto read = jit([&] { return x.index(indices); });
    const std::optional<Part> selected = Model(expression).selection();
    if (!selected) {
      EXPECT_ERROR(read().to_vector<float>(), "index: ");
      continue;
    }
    const Tensor result = read();
    EXPECT_EQ(result.shape(), selected->shape);
    EXPECT_EQ(result.to_vector<std::int64_t>(), selected->offsets);
    EXPECT_EQ(result.is_alias_of(x), std::ranges::none_of(expression.items, [](const Item& item) {
                return item.kind >= Item::Kind::Positions;
              }));
    check_write(dice, expression, *selected, device());
  }
}

WEFT_IN_EVERY_MODE(RandomIndices);

}  // namespace
}  // namespace weft::test
