#include "tests/support/choices.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace weft::test {

Choices::Choices(std::uint32_t seed) : dice_(seed), special_values_(dice_.chance(0.15)) {
  if (dice_.chance(0.35)) {
    tangle_ = {dice_.one_of({DType::Int32, DType::Float32, DType::Float64}),
               {dice_.one_of({2, 4, 9, 18}), dice_.one_of({3, 9, 20, 70})}};
  }
}

Choices Choices::with_symbols(std::uint32_t seed) {
  Choices choices(seed);
  choices.symbols_ = std::make_shared<ir::Symbols>(ir::Heuristics::Estimated);
  // No simple expression of one of these equals another.
  for (const int sample : {7, 5}) choices.symbols_->add(sample, sample);
  if (choices.dice_.chance(0.5)) choices.symbols_->add(11, 11);
  if (choices.tangle_) choices.tangle_->sizes = {choices.free_size(), choices.varying_size()};
  return choices;
}

DType Choices::any_dtype() {
  if (tangle_) return tangle_->dtype;
  if (dice_.chance(0.5)) return DType::Float32;
  return static_cast<DType>(dice_.between(0, static_cast<int>(DType::Float64)));
}

ir::Size Choices::small_size() {
  if (tangle_) return dice_.pick(tangle_->sizes);
  if (symbols_ && dice_.chance(0.6)) return varying_size();
  if (dice_.chance(0.01)) return 0;
  return dice_.one_of({1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 12, 13, 16, 17, 32, 64});
}

ir::Size Choices::size_between(std::int64_t low, std::int64_t high) {
  return symbols_ && dice_.chance(0.7) ? free_size() : dice_.between(low, high);
}

ir::Size Choices::free_size() { return dice_.pick(symbols_->all()); }

ir::Size Choices::varying_size() {
  const ir::Size a = free_size();
  if (dice_.chance(0.7)) return a;
  const ir::Size b = free_size();
  return dice_.one_of({a + 1, a + b, 2 * a, 16 * a, a * b, 2 * a - 1, divide_up(a, 2), max(a, b)});
}

ir::Extents Choices::any_shape() {
  const bool large = !tangle_ && !symbols_ && dice_.chance(0.25);
  ir::Extents shape;
  do {
    shape = {};
    for (int rank = dice_.one_of({0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5}); rank > 0; --rank) {
      shape.push_back(large && dice_.chance(0.5)
                          ? dice_.one_of({67, 128, 257, 1000, 1024, 4099, 32'768, 70'001})
                          : small_size());
    }
  } while (!fits(shape, large ? kMaxElements : kMaxSmallElements));
  return shape;
}

bool Choices::fits(const ir::Extents& shape, std::int64_t limit) const {
  // The samples of symbols are small, and other values need room.
  if (symbols_) limit = std::min(limit, kMaxSmallElements);
  double count = 1;
  for (const std::int64_t size : shape.sample()) count *= std::max(1.0, static_cast<double>(size));
  return count <= static_cast<double>(limit);
}

Dims Choices::any_order(std::size_t rank) {
  Dims order = Layout::row_major(rank).order;
  for (std::size_t i = rank; i > 1; --i) std::swap(order[i - 1], order[dice_.between(0, i - 1)]);
  return order;
}

Layout Choices::any_layout(std::size_t rank) {
  if (dice_.chance(0.5)) return Layout::row_major(rank);
  return dice_.chance(0.5) ? Layout::channels_last(rank) : Layout{any_order(rank)};
}

Dims Choices::some_dims(std::size_t rank, double probability) {
  Dims dims;
  while (dims.empty()) {
    for (std::size_t dim = 0; dim < rank; ++dim) {
      if (dice_.chance(probability)) dims.push_back(static_cast<std::int64_t>(dim));
    }
  }
  return dims;
}

double Choices::any_real() {
  using Limits = std::numeric_limits<double>;
  if (!special_values_ || dice_.chance(0.9)) return dice_.real(-3, 3);
  return dice_.one_of({0.0, -0.0, 1.0, -1.0, 1e-40, 7e4, -3e9, 1e19, 1e38, Limits::infinity(),
                       -Limits::infinity(), Limits::quiet_NaN()});
}

std::int64_t Choices::any_integer(DType dtype) {
  if (dtype == DType::Bool) return dice_.between(0, 1);
  if (!special_values_ || dice_.chance(0.6)) return dice_.between(-9, 9);
  const std::uint64_t sign_bit = std::uint64_t{1} << (8 * element_size(dtype) - 1);
  return static_cast<std::int64_t>(
      dice_.one_of({sign_bit, sign_bit - 1, ~std::uint64_t{0}, dice_.bits()}));
}

Number Choices::any_literal(DType dtype) {
  if (dice_.chance(0.4)) return dice_.between(-1, 2);
  return is_floating_point(dtype) ? Number(any_real()) : Number(any_integer(dtype));
}

reference::Array Choices::any_array(const ir::TensorType& type) {
  if (!is_floating_point(type.dtype)) {
    reference::Integers elements(type.shape.numel());
    for (std::int64_t& element : elements) element = any_integer(type.dtype);
    return reference::make_array(type, elements);
  }
  const bool ties = dice_.chance(0.15);
  // A variance that cancels shows only far from 0.
  const double offset = dice_.chance(0.05) ? 1000 : 0;
  reference::Reals elements(type.shape.numel());
  for (double& element : elements) element = ties ? std::round(any_real()) : any_real() + offset;
  return reference::make_array(type, elements);
}

}  // namespace weft::test
