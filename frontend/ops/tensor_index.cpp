// NumPy's indexing. Integers, slices and None make a view, and tensors then index that in one op.
#include <weft/ops.h>
#include <weft/tensor_index.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "frontend/ops/indexing.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/numbers.h"
#include "frontend/tensor/tensor_impl.h"
#include "tracer/ops/common/op_table.h"

namespace weft {
namespace detail {

// A list of indices, checked against a tensor.
class Subscript {
 public:
  Subscript(const char* name, const Tensor& input, std::span<const TensorIndex> indices)
      : name_(name), input_(input), shape_(impl_of(input, name).shape()), indices_(indices) {
    std::size_t used = 0;
    for (const TensorIndex& index : indices) used += dims_used(index);
    if (used > shape_.size()) fail("{}: {} indices are too many for {}", name, used, shape_);
    if (std::ranges::count(indices, Kind::Rest, &TensorIndex::kind_) > 1) {
      fail("{}: there can be only one Ellipsis", name);
    }
    spare_dims_ = shape_.size() - used;
  }

  Tensor read() const {
    const auto [view, advanced] = resolve(/*select_integers=*/true);
    if (advanced.empty()) return view.is_same(input_) ? view.view(shape_) : view;
    return apply(ir::table_op<"index">(), {view}, advanced, {});
  }

  void write(dispatch::Operand values, bool accumulate) const {
    // Integers beside tensors join their op, or a whole selected slab would be written back.
    const std::optional<std::size_t> mask = lone_mask_for(values);
    const auto [view, advanced] = resolve(mask || std::ranges::none_of(indices_, is_tensor));
    const ir::Op& op = ir::table_op<"index_put">();
    dispatch::update(name_, view, [&] {
      if (!mask) return apply(op, {view, values}, advanced, {accumulate});
      Tensor selected = on_device(*advanced.front().index);
      for (std::size_t i = 0; i < *mask; ++i) selected = selected.unsqueeze(-1);
      return where(selected, apply(op, {view, values}, {}, {accumulate}), view);
    });
  }

 private:
  using Kind = TensorIndex::Kind;

  // An index that no view can stand for, and the first dimension of the view that it applies to.
  struct Advanced {
    std::int64_t dim;
    const TensorIndex* index;
  };
  struct Resolved {
    Tensor view;
    std::vector<Advanced> advanced;
  };

  static bool is_tensor(const TensorIndex& index) { return index.kind_ == Kind::Data; }

  bool is_mask(const TensorIndex& index) const {
    if (!is_tensor(index)) return false;
    const DType dtype = impl_of(index.tensor_, name_).dtype();
    // PyTorch takes uint8 for a mask, and NumPy for positions.
    if (is_floating_point(dtype) || dtype == DType::UInt8) {
      fail("{}: an index must hold bools or signed integers, but is {}", name_, dtype);
    }
    return dtype == DType::Bool;
  }

  std::size_t dims_used(const TensorIndex& index) const {
    if (index.kind_ == Kind::NewDimension || index.kind_ == Kind::Rest) return 0;
    return is_mask(index) ? index.tensor_.shape().size() : 1;
  }

  // When the only tensor is a mask, and every place that it selects gets the same values, nothing
  // depends on how many there are. Gives the number of the view's dimensions after the mask's.
  std::optional<std::size_t> lone_mask_for(dispatch::Operand values) const {
    const auto mask = std::ranges::find_if(indices_, is_tensor);
    if (std::ranges::count_if(indices_, is_tensor) != 1 || !is_mask(*mask)) return std::nullopt;
    const auto [view, advanced] = resolve(/*select_integers=*/true);
    const std::int64_t after =
        view.dim() - advanced.front().dim - std::max<std::int64_t>(mask->tensor_.dim(), 1);
    const Tensor* given = values.tensor;
    if (given != nullptr && given->numel() != 1 && given->dim() > after) return std::nullopt;
    return after;
  }

  Resolved resolve(bool select_integers) const {
    Resolved resolved{input_, {}};
    auto& [view, advanced] = resolved;
    std::int64_t dim = 0;
    std::size_t input_dim = 0;
    for (const TensorIndex& index : indices_) {
      const std::size_t used = index.kind_ == Kind::Rest ? spare_dims_ : dims_used(index);
      check_fit(index, input_dim);
      input_dim += used;
      if (index.kind_ == Kind::Integer && select_integers) {
        view = view.select(dim, index.integer_);
        continue;
      }
      // A mask with no dimensions is over a new one.
      const bool adds_dim = index.kind_ != Kind::Rest && used == 0;
      const auto& [start, stop, step] = index.slice_;
      if (adds_dim) view = view.unsqueeze(dim);
      if (start || stop || step != 1) view = view.slice(dim, start, stop, step);
      if (index.kind_ == Kind::Integer || is_tensor(index)) advanced.push_back({dim, &index});
      dim += adds_dim ? 1 : static_cast<std::int64_t>(used);
    }
    return resolved;
  }

  void check_fit(const TensorIndex& index, std::size_t dim) const {
    if (index.slice_.step < 1) {
      fail("{}: a slice's step must be positive, but is {}; flip() reverses a dimension", name_,
           index.slice_.step);
    }
    if (index.kind_ == Kind::Integer &&
        (index.integer_ < -shape_[dim] || index.integer_ >= shape_[dim])) {
      fail("{}: {} is out of range for dimension {} of {}", name_, index.integer_, dim, shape_);
    }
    if (!is_mask(index)) return;
    const Shape sizes = index.tensor_.shape();
    if (!std::equal(sizes.begin(), sizes.end(), shape_.begin() + dim)) {
      fail("{}: the mask {} does not match {} from dimension {} on", name_, sizes, shape_, dim);
    }
  }

  // As in PyTorch, an index may be on the CPU wherever the tensor is.
  Tensor on_device(const TensorIndex& index) const {
    const Tensor& tensor = index.tensor_;
    return tensor.device().is_cpu() ? tensor.to(input_.device(), index.at_) : tensor;
  }

  // For each dimension that the index applies to.
  std::vector<Tensor> positions_of(const TensorIndex& index) const {
    if (!is_mask(index)) return {on_device(index).to(DType::Int64)};
    return ops::coordinates_of(on_device(index), {"indexing with a mask", index.at_});
  }

  // Records `op` with the indices after `operands`, and their dimensions before `attributes`.
  Tensor apply(const ir::Op& op, std::vector<dispatch::Operand> operands,
               const std::vector<Advanced>& advanced, ir::Attributes attributes) const {
    Tensor result;
    dispatch::as_one_program([&] {
      Dims dims;
      std::vector<Tensor> positions;
      // Operands refer to these. An indexed dimension has one.
      positions.reserve(operands.front().tensor->shape().size());
      for (auto [dim, index] : advanced) {
        if (!is_tensor(*index)) {
          operands.emplace_back(Scalar(index->integer_));
          dims.push_back(dim);
          continue;
        }
        for (const Tensor& each : positions_of(*index)) {
          operands.emplace_back(positions.emplace_back(each));
          dims.push_back(dim++);
        }
      }
      attributes.insert(attributes.begin(), dims);
      result = dispatch::apply(op, operands, attributes);
    });
    return result;
  }

  const char* name_;
  const Tensor& input_;
  Shape shape_;
  std::span<const TensorIndex> indices_;
  std::size_t spare_dims_ = 0;
};

}  // namespace detail

using detail::Subscript;

Tensor Tensor::index(const std::vector<TensorIndex>& indices) const {
  return Subscript("index", *this, indices).read();
}

Tensor Tensor::operator[](std::initializer_list<TensorIndex> indices) const {
  return Subscript("index", *this, indices).read();
}

Tensor Tensor::operator[](const TensorIndex& index) const { return (*this)[{index}]; }

Tensor Tensor::index_put_(const std::vector<TensorIndex>& indices, const Tensor& values,
                          const IndexPutOptions& options, std::source_location at) const {
  const Subscript subscript("index_put_", *this, indices);
  detail::impl_of(values, "index_put_");
  subscript.write(values.to(device(), at), options.accumulate);
  return *this;
}

Tensor Tensor::index_put_(const std::vector<TensorIndex>& indices, Scalar value,
                          const IndexPutOptions& options) const {
  const Subscript subscript("index_put_", *this, indices);
  const bool wraps = options.accumulate && !is_floating_point();
  subscript.write(wraps ? ops::as_wrapping_operand("index_put_", value, dtype())
                        : ops::as_element("index_put_", value, dtype()),
                  options.accumulate);
  return *this;
}

Tensor Tensor::index_put(const std::vector<TensorIndex>& indices, const Tensor& values,
                         const IndexPutOptions& options, std::source_location at) const {
  return clone().index_put_(indices, values, options, at);
}

Tensor Tensor::index_put(const std::vector<TensorIndex>& indices, Scalar value,
                         const IndexPutOptions& options) const {
  return clone().index_put_(indices, value, options);
}

}  // namespace weft
