#include "jit/cpu/products/product.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace weft::cpu {

void Batch::add(const Axis& axis) {
  if (axis.size == 1) return;
  size_ *= axis.size;
  const auto [a, b, c] = axis.strides;
  const Axis last = innermost();
  const bool joins = !axes_.empty() && last.strides.a == a * axis.size &&
                     last.strides.b == b * axis.size && last.strides.c == c * axis.size;
  if (joins) {
    axes_.back() = {last.size * axis.size, axis.strides};
  } else {
    axes_.push_back(axis);
  }
}

Batch::Offsets Batch::operator[](std::int64_t index) const {
  Offsets offsets;
  for (const auto& [size, strides] : std::views::reverse(axes_)) {
    const std::int64_t position = index % size;
    offsets = {offsets.a + position * strides.a, offsets.b + position * strides.b,
               offsets.c + position * strides.c};
    index /= size;
  }
  return offsets;
}

Batch Batch::distinct_b() const {
  Batch distinct;
  for (const auto& [size, strides] : axes_) {
    if (strides.b != 0) distinct.add({size, {.b = strides.b}});
  }
  return distinct;
}

std::int64_t Batch::distinct_b_index(std::int64_t index) const {
  std::int64_t result = 0;
  std::int64_t scale = 1;
  for (const auto& [size, strides] : std::views::reverse(axes_)) {
    if (strides.b != 0) result += index % size * std::exchange(scale, scale * size);
    index /= size;
  }
  return result;
}

bool Product::owns(const Matrix& operand, std::int64_t Batch::Offsets::* stride) const {
  return !operand.patches && !operand.transposed &&
         std::ranges::none_of(batch.axes(),
                              [&](const Batch::Axis& axis) { return axis.strides.*stride == 0; });
}

Product lay_out(const kernels::MatmulProblem& problem) {
  const auto [a, b, c] = tensors_of(problem);
  const auto matrix = [](const kernels::Strided& tensor, bool transposed) {
    return Matrix{tensor.strides.end()[transposed ? -1 : -2], transposed};
  };
  Product product{problem.m,
                  problem.n,
                  problem.k,
                  matrix(a, problem.a_transposed),
                  matrix(b, problem.b_transposed),
                  matrix(c, false)};
  for (std::size_t d = 0; d + 2 < c.shape.size(); ++d)
    product.batch.add({c.shape[d], {a.strides[d], b.strides[d], c.strides[d]}});
  return product;
}

}  // namespace weft::cpu
