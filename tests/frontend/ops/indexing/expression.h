// Random index expressions, such as x[1, ::2, None, ids], in C++ and in Python.
#pragma once

#include <weft/from_host.h>
#include <weft/ops.h>
#include <weft/tensor_index.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/check.h"
#include "tests/support/dice.h"

namespace weft::test {

struct Item {
  enum class Kind : std::uint8_t { Integer, Range, NewDimension, Rest, Positions, Mask };

  Kind kind = Kind::Integer;
  Slice slice{};
  // An integer is one value with no dimensions.
  Shape shape;
  std::vector<std::int64_t> values;

  // How many of the tensor's dimensions it stands for, unless it is Rest.
  std::size_t dims_used() const {
    if (kind == Kind::Mask) return shape.size();
    return kind == Kind::NewDimension || kind == Kind::Rest ? 0 : 1;
  }
};

struct Expression {
  Shape shape;
  std::vector<Item> items;
};

// For the dimensions `left`, at least one. A position is sometimes out of range.
inline Item random_item(Dice& dice, const std::vector<std::int64_t>& left) {
  using enum Item::Kind;
  Item item{dice.one_of({Integer, Range, Range, NewDimension, Positions, Positions, Mask})};
  const std::int64_t size = left.front();
  if (item.kind == Range) {
    if (dice.chance(0.4)) item.slice.start = dice.between(-size - 1, size);
    if (dice.chance(0.4)) item.slice.stop = dice.between(-size, size + 1);
    item.slice.step = dice.one_of({1, 1, 2, 3});
  }
  if (item.kind == Range || item.kind == NewDimension) return item;
  if (item.kind == Positions) item.shape = dice.one_of<Shape>({{}, {1}, {2}, {2}, {3, 1}, {3, 2}});
  if (item.kind == Mask) {
    const std::int64_t rank =
        std::min(dice.one_of<std::int64_t>({0, 1, 1, 1, 2}), std::ssize(left));
    item.shape = std::vector(left.begin(), left.begin() + rank);
  }
  while (std::ssize(item.values) < item.shape.numel()) {
    const bool outside = size == 0 || dice.chance(0.005);
    item.values.push_back(item.kind == Mask ? dice.between(0, 1)
                          : outside         ? dice.one_of({size, -size - 1})
                                            : dice.between(-size, size - 1));
  }
  return item;
}

inline Expression random_expression(Dice& dice) {
  std::vector<std::int64_t> left(dice.between(1, 5));
  for (std::int64_t& size : left) size = dice.chance(0.02) ? 0 : dice.between(1, 4);
  Expression expression{left, {}};
  for (bool has_rest = false; !left.empty() && (has_rest || dice.chance(0.9));) {
    std::int64_t used = 0;
    if (!has_rest && dice.chance(0.12)) {
      has_rest = true;
      expression.items.push_back({Item::Kind::Rest});
      used = dice.between(0, std::ssize(left));
    } else {
      expression.items.push_back(random_item(dice, left));
      used = static_cast<std::int64_t>(expression.items.back().dims_used());
    }
    left.erase(left.begin(), left.begin() + used);
  }
  return expression;
}

// A shape of values that broadcasts to `shape`.
inline Shape random_values_shape(Dice& dice, const Shape& shape) {
  Shape values;
  const std::int64_t rank = std::ssize(shape);
  for (std::int64_t dim = dice.chance(0.5) ? 0 : dice.between(0, rank); dim < rank; ++dim) {
    values.push_back(dice.chance(0.2) ? 1 : shape[dim]);
  }
  return values;
}

// first, first + 1, ..., as float32.
inline Tensor counting(const Shape& shape, std::int64_t first, Device device) {
  std::vector<float> values(shape.numel());
  std::ranges::generate(values, [&] { return static_cast<float>(first++); });
  return from_host(values.data(), shape, DType::Float32, {.device = device});
}

inline TensorIndex to_index(const Item& item, Device device) {
  switch (item.kind) {
    case Item::Kind::Integer: return item.values[0];
    case Item::Kind::Range: return item.slice;
    case Item::Kind::NewDimension: return None;
    case Item::Kind::Rest: return Ellipsis;
    default: break;
  }
  const DType dtype = item.kind == Item::Kind::Mask ? DType::Bool : DType::Int64;
  return from_host(item.values.data(), item.shape, DType::Int64, {dtype, device});
}

inline std::vector<TensorIndex> to_indices(const Expression& expression, Device device) {
  std::vector<TensorIndex> indices;
  for (const Item& item : expression.items) indices.push_back(to_index(item, device));
  return indices;
}

// A tuple, in which `array(values, shape, dtype)` makes a tensor.
inline std::string to_python(const Expression& expression) {
  const auto bound = [](std::optional<std::int64_t> at) {
    return at ? std::to_string(*at) : "None";
  };
  std::string text = "(";
  for (const auto& [kind, slice, shape, values] : expression.items) {
    switch (kind) {
      case Item::Kind::Integer: text += std::to_string(values[0]); break;
      case Item::Kind::Range:
        text += format_text("slice({}, {}, {})", bound(slice.start), bound(slice.stop), slice.step);
        break;
      case Item::Kind::NewDimension: text += "None"; break;
      case Item::Kind::Rest: text += "..."; break;
      default:
        text += format_text("array({}, {}, {})", Shape(values), shape,
                            kind == Item::Kind::Mask ? "bool" : "int");
    }
    text += ", ";
  }
  return text + ")";
}

}  // namespace weft::test
