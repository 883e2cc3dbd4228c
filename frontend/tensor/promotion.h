// Which dtype an op runs in: PyTorch's type promotion, and its autocast rules.
#pragma once

#include <weft/tensor.h>

#include <array>
#include <optional>

namespace weft::ops {

// The smallest type that holds both, a real type counting as above every integer.
DType promote_types(DType a, DType b);

// Tensors with dimensions decide. A tensor without, and after it a number, counts only when it is
// of a higher kind (bool, integer, real) than those before it.
class Promotion {
 public:
  // An undefined tensor is left for dispatch to refuse by name.
  void add(const Tensor& tensor);
  void add(Scalar number);
  DType result() const;

 private:
  void add(std::size_t tier, DType dtype);

  std::array<std::optional<DType>, 3> tiers_;
};

template <typename... Operands>
DType result_type(const Operands&... operands) {
  Promotion promotion;
  (promotion.add(operands), ...);
  return promotion.result();
}

// Under autocast, a real tensor other than float64 is converted: to the autocast type for a
// convolution or a matrix product, and to float32 for an op that needs the range.
Tensor autocast_down(const Tensor& tensor);
Tensor autocast_up(const Tensor& tensor);

}  // namespace weft::ops
