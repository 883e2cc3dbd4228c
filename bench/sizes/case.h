// What a case is made of: a model, the sizes that it is called with, and a way to draw its inputs.
#pragma once

#include <weft/weft.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <vector>

namespace weft::bench {

// Sizes and inputs are drawn in plain C++: an op on a new size would warm Weft's caches for it.
using Random = std::mt19937_64;

struct Input {
  // The extents that change from call to call.
  Shape size;
  StateDict tensors;
};

struct Case {
  std::shared_ptr<nn::Module> net;
  // One for each call, in order. No two are equal.
  std::vector<Shape> sizes;
  std::function<StateDict(const Shape& size, Random&)> draw;
  // Gives the output, or in training the loss.
  std::function<Tensor(const Input&)> forward;
  bool trains = false;
};

// Both ends are included.
struct Range {
  std::int64_t least;
  std::int64_t most;

  std::int64_t draw(Random& random) const {
    return std::uniform_int_distribution(least, most)(random);
  }
};

// Every size whose extents are in `ranges`, in a random order.
inline std::vector<Shape> shuffled_sizes(const std::vector<Range>& ranges, Random& random) {
  std::vector<Shape> sizes(1);
  for (const Range& range : ranges) {
    std::vector<Shape> longer;
    for (const Shape& size : sizes) {
      for (std::int64_t extent = range.least; extent <= range.most; ++extent) {
        longer.emplace_back(size).push_back(extent);
      }
    }
    sizes = std::move(longer);
  }
  std::ranges::shuffle(sizes, random);
  return sizes;
}

template <Element T>
Tensor to_tensor(const std::vector<T>& values, const Shape& shape) {
  return from_host(values.data(), shape, kDTypeOf<T>);
}

// Integers from 0 to `count` - 1.
inline Tensor draw_ids(const Shape& shape, std::int64_t count, Random& random) {
  std::vector<std::int64_t> ids(shape.numel());
  std::ranges::generate(ids, [&] { return Range{0, count - 1}.draw(random); });
  return to_tensor(ids, shape);
}

// Reals from -1 to 1.
inline Tensor draw_reals(const Shape& shape, Random& random) {
  std::vector<float> reals(shape.numel());
  std::ranges::generate(reals, [&] { return std::uniform_real_distribution(-1.F, 1.F)(random); });
  return to_tensor(reals, shape);
}

}  // namespace weft::bench
