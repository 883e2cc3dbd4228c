// The functions of <weft/manipulation.h> that copy.
#include <weft/manipulation.h>
#include <weft/ops.h>

#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "frontend/ops/record.h"
#include "frontend/tensor/dimensions.h"
#include "frontend/tensor/numbers.h"
#include "frontend/tensor/promotion.h"
#include "frontend/tensor/tensor_impl.h"
#include "tracer/ir/shape_rules.h"
#include "tracer/ops/common/slices.h"

namespace weft {
namespace {

using detail::impl_of;
using detail::wrap_dim;
using ops::as_dims;
using ops::record;

Tensor join(const ir::Op& op, const std::vector<Tensor>& tensors, std::int64_t dim) {
  if (tensors.empty()) fail("{}: expected at least one tensor", op.op_type_name);
  ops::Promotion promotion;
  for (const Tensor& tensor : tensors) promotion.add(tensor);
  const std::vector<dispatch::Operand> operands(tensors.begin(), tensors.end());
  return dispatch::apply(op, operands, {dim, promotion.result()});
}

// What repeat_interleave() repeats.
Tensor flat_unless_along(const Tensor& input, std::optional<std::int64_t> dim) {
  const Shape& shape = impl_of(input, "repeat_interleave").shape();
  if (!dim) return input.flatten();
  detail::existing_dim("repeat_interleave", *dim, shape);
  return input;
}

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim) {
  return join(ir::table_op<"cat">(), tensors, dim);
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim) {
  return join(ir::table_op<"stack">(), tensors, dim);
}

Tensor pad(const Tensor& input, const Sizes& amounts, const PadOptions& options) {
  static constexpr std::array kModes{"constant", "reflect", "replicate", "circular"};
  const std::string mode = kModes.at(static_cast<std::size_t>(options.mode));
  if (options.mode != PadMode::Constant && options.value.to<double>() != 0) {
    fail("pad: the mode {} takes no value", mode);
  }
  return record<"pad">({input, ops::as_element("pad", options.value, input)},
                       {as_dims(amounts), mode});
}

Tensor repeat(const Tensor& input, const Shape& repeats) {
  return record<"repeat">({input}, {as_dims(repeats)});
}

Tensor tile(const Tensor& input, const Shape& repeats) {
  Shape missing;
  while (missing.size() + repeats.size() < impl_of(input, "tile").shape().size()) {
    missing.push_back(1);
  }
  return repeat(input, ir::ops::joined(missing, repeats));
}

Tensor repeat_interleave(const Tensor& input, std::int64_t repeats,
                         std::optional<std::int64_t> dim) {
  return record<"repeat_interleave">({flat_unless_along(input, dim)}, {repeats, dim.value_or(0)});
}

Tensor repeat_interleave(const Tensor& input, const Tensor& repeats,
                         std::optional<std::int64_t> dim, const RepeatOptions& options,
                         std::source_location at) {
  const Tensor source = flat_unless_along(input, dim);
  std::optional<std::int64_t> total = options.output_size;
  if (!total) {
    impl_of(repeats, "repeat_interleave");
    total = detail::read_size(repeats.sum(), {"repeat_interleave", at});
    if (repeats.numel() == 1) return repeat_interleave(source, *total, dim);
  }
  return record<"repeat_each">({source, repeats}, {dim.value_or(0), *total});
}

Tensor flip(const Tensor& input, const Dims& dims) { return record<"flip">({input}, {dims}); }

Tensor roll(const Tensor& input, std::int64_t shift) { return roll(input, Dims{shift}, Dims{}); }

Tensor roll(const Tensor& input, std::int64_t shift, std::int64_t dim) {
  return roll(input, Dims{shift}, Dims{dim});
}

Tensor roll(const Tensor& input, const Dims& shifts, const Dims& dims) {
  std::vector<dispatch::Operand> operands{input};
  for (const std::int64_t shift : shifts) operands.emplace_back(Scalar(shift));
  return dispatch::apply(ir::table_op<"roll">(), operands, {dims});
}

Tensor rot90(const Tensor& input, std::int64_t k, const Dims& dims) {
  const std::size_t rank = impl_of(input, "rot90").shape().size();
  if (dims.size() != 2 || wrap_dim("rot90", dims[0], rank) == wrap_dim("rot90", dims[1], rank)) {
    fail("rot90: dims must be two different dimensions, but is {}", dims);
  }
  const std::int64_t turns = (k % 4 + 4) % 4;
  if (turns % 2 == 0) return flip(input, turns == 0 ? Dims{} : dims);
  return flip(input, {dims[1 - turns / 2]}).transpose(dims[0], dims[1]);
}

Tensor pixel_shuffle(const Tensor& input, std::int64_t factor) {
  return record<"pixel_shuffle">({input}, {factor});
}

Tensor pixel_unshuffle(const Tensor& input, std::int64_t factor) {
  return record<"pixel_unshuffle">({input}, {factor});
}

Tensor tril(const Tensor& input, std::int64_t diagonal) {
  return record<"tril">({input, Scalar(diagonal)});
}

Tensor triu(const Tensor& input, std::int64_t diagonal) {
  return record<"triu">({input, Scalar(diagonal)});
}

Tensor diag(const Tensor& input, std::int64_t offset) {
  const Shape& shape = impl_of(input, "diag").shape();
  if (shape.size() == 1) return diag_embed(input, offset);
  if (shape.size() != 2) fail("diag: input must be a vector or a matrix, but is {}", shape);
  return diagonal(input, offset).clone();
}

Tensor Tensor::trace() const {
  const Shape& sizes = impl_of(*this, "trace").shape();
  if (sizes.size() != 2) fail("trace: input must be a matrix, but is {}", sizes);
  return diagonal().sum();
}

Tensor diag_embed(const Tensor& input, std::int64_t offset, std::int64_t dim1, std::int64_t dim2) {
  const Shape rows = impl_of(input, "diag_embed").shape();
  if (rows.empty()) fail("diag_embed: the tensor has no dimensions");
  constexpr std::int64_t kMost = ir::shape_rules::kMaxWindowSetting;
  if (offset < -kMost || offset > kMost) fail("diag_embed: the offset {} is too large", offset);
  dim1 = wrap_dim("diag_embed", dim1, rows.size() + 1);
  dim2 = wrap_dim("diag_embed", dim2, rows.size() + 1);
  if (dim1 == dim2) fail("diag_embed: dim1 and dim2 are both dimension {}", dim1);
  Shape shape;
  for (std::int64_t dim = 0, next = 0; dim <= std::ssize(rows); ++dim) {
    shape.push_back(dim == dim1 || dim == dim2 ? rows.back() + std::abs(offset) : rows[next++]);
  }
  Tensor result;
  dispatch::as_one_program([&] {
    const Tensor blank = zeros(shape, {.dtype = input.dtype(), .device = input.device()});
    result = record<"update_diagonal">({blank, input}, {offset, dim1, dim2});
  });
  return result;
}

}  // namespace weft
