#include <weft/ops.h>
#include <weft/products.h>

#include <algorithm>
#include <string>

#include "frontend/ops/record.h"
#include "frontend/tensor/numbers.h"
#include "frontend/tensor/promotion.h"
#include "runtime/base/check.h"

namespace weft {
namespace {

using ops::autocast_down;
using ops::record;

template <ir::OpName Name>
Tensor product(const Tensor& left, const Tensor& right) {
  return record<Name>({autocast_down(left), autocast_down(right)});
}

template <ir::OpName Name>
Tensor scaled_sum(const Tensor& input, const Tensor& left, const Tensor& right,
                  const AddmmOptions& options) {
  const Tensor x = autocast_down(input);
  const Tensor a = autocast_down(left);
  const Tensor b = autocast_down(right);
  const Scalar beta = ops::as_wrapping_operand(Name.text, options.beta, ops::result_type(x));
  const Scalar alpha = ops::as_wrapping_operand(Name.text, options.alpha, ops::result_type(x));
  // As in add(), the integer 1 drops its product. The gradients' products then stay in a half type.
  if (!alpha.is_floating_point() && alpha.to<double>() == 1) return record<Name>({x, a, b, beta});
  return record<Name>({x, a, b, beta, alpha});
}

// Under autocast, factors of different real types both take the wider.
template <ir::OpName Name>
Tensor product_in_widest(const Tensor& left, const Tensor& right,
                         const ir::Attributes& attributes = {}) {
  if (left.defined() && right.defined() && left.dtype() != right.dtype()) {
    return record<Name>({ops::autocast_up(left), ops::autocast_up(right)}, attributes);
  }
  return record<Name>({left, right}, attributes);
}

}  // namespace

Tensor matmul(const Tensor& input, const Tensor& other) { return product<"matmul">(input, other); }
Tensor mm(const Tensor& input, const Tensor& mat2) { return product<"mm">(input, mat2); }
Tensor bmm(const Tensor& input, const Tensor& mat2) { return product<"bmm">(input, mat2); }
Tensor mv(const Tensor& input, const Tensor& vec) { return product<"mv">(input, vec); }
Tensor dot(const Tensor& input, const Tensor& other) {
  return product_in_widest<"dot">(input, other);
}

Tensor outer(const Tensor& input, const Tensor& vec2) {
  return record<"outer">({input, vec2}, {ops::result_type(input, vec2)});
}

Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
             const AddmmOptions& options) {
  return scaled_sum<"addmm">(input, mat1, mat2, options);
}

Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec,
             const AddmmOptions& options) {
  return scaled_sum<"addmv">(input, mat, vec, options);
}

Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
               const AddmmOptions& options) {
  return scaled_sum<"baddbmm">(input, batch1, batch2, options);
}

Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t dims) {
  if (const std::int64_t most = std::min(a.dim(), b.dim()); dims < 0 || dims > most) {
    fail("tensordot: dims must be from 0 to {} for {} and {}, but is {}", most, a.shape(),
         b.shape(), dims);
  }
  Dims last;
  Dims first;
  for (std::int64_t i = 0; i < dims; ++i) {
    last.push_back(i - dims);
    first.push_back(i);
  }
  return tensordot(a, b, last, first);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b) {
  return product_in_widest<"tensordot">(a, b, {dims_a, dims_b});
}

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  if (operands.empty()) fail("einsum: there must be at least one operand");
  std::vector<Tensor> factors;
  ops::Promotion promotion;
  for (const Tensor& operand : operands)
    promotion.add(factors.emplace_back(autocast_down(operand)));
  const std::vector<dispatch::Operand> inputs(factors.begin(), factors.end());
  return dispatch::apply(ir::table_op<"einsum">(), inputs,
                         {std::string(equation), promotion.result()});
}

}  // namespace weft
