#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "jit/reference/array.h"
#include "tests/support/dice.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::test {

// The random types, layouts and data of one graph.
class Choices {
 public:
  explicit Choices(std::uint32_t seed);
  // Most of its sizes are expressions of two or three symbols.
  static Choices with_symbols(std::uint32_t seed);

 protected:
  // Enough for a reduction to be split and a loop to be shared between threads, yet quick to
  // interpret.
  static constexpr std::int64_t kMaxElements = 150'000;
  static constexpr std::int64_t kMaxSmallElements = 3'000;

  // A long graph of one dtype and two sizes. Its values fit each other, so it has the diamonds,
  // siblings and updates that are hard to fuse and to order.
  struct Tangle {
    DType dtype;
    std::array<ir::Size, 2> sizes;
  };

  bool fits(const ir::Extents& shape, std::int64_t limit = kMaxElements) const;

  DType any_dtype();
  ir::Size small_size();
  // A constant in that range or, most often if there are symbols, one of those.
  ir::Size size_between(std::int64_t low, std::int64_t high);
  // These two need symbols. The first is a symbol, and the second an expression of them that is at
  // least 1.
  ir::Size free_size();
  ir::Size varying_size();
  ir::Extents any_shape();
  Dims any_order(std::size_t rank);
  Layout any_layout(std::size_t rank);
  // At least one, of a rank that is not 0.
  Dims some_dims(std::size_t rank, double probability = 0.4);
  // Often one that tempts a simplifier.
  Number any_literal(DType dtype);
  reference::Array any_array(const ir::TensorType& type);

  Dice dice_;
  std::optional<Tangle> tangle_;
  // Null if the sizes are constant.
  std::shared_ptr<ir::Symbols> symbols_;

 private:
  double any_real();
  std::int64_t any_integer(DType dtype);

  // Whether data includes NaNs, infinities and the ends of the integers' ranges.
  bool special_values_;
};

}  // namespace weft::test
