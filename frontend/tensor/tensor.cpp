// A handle's life, its tensor's properties, and its copies.
#include <weft/guards.h>
#include <weft/ops.h>
#include <weft/tensor.h>

#include <utility>

#include "frontend/tensor/dimensions.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/journal.h"
#include "frontend/tensor/tensor_impl.h"
#include "frontend/tensor/unset.h"
#include "tracer/ops/common/op_table.h"

namespace weft {
namespace detail {
namespace {

using autograd::Variable;

class DeviceCopy final : public autograd::Node {
 public:
  DeviceCopy(autograd::Edge source, Device from) : Node({std::move(source)}, 1), from_(from) {}

  std::string_view op_type_name() const override { return "to_device"; }

  std::vector<Variable> backward(autograd::BackwardCall call) override {
    return {copy_to_device(make_tensor(std::move(call.gradients.front())), from_, {})};
  }

 private:
  Device from_;
};

}  // namespace

Variable copy_to_device(const Tensor& tensor, Device device, std::source_location at) {
  const TensorImpl& impl = impl_of(tensor, "to");
  memory_of(device);  // Throws when the device cannot be used, before anything has to run.
  const trace::ArrayRef source = computed_value(impl, {"a copy to another device", at});
  Variable copy{trace::copy_to(device, source->type(), source->storage())};
  if (is_grad_enabled() && tensor.requires_grad()) {
    copy.edge = {
        std::make_shared<DeviceCopy>(history(TensorAccess::pointer(tensor)), source->device())};
  }
  return copy;
}

}  // namespace detail

using detail::impl_of;

Tensor::Tensor(Tensor&& other) noexcept {
  if (other.impl_) detail::note_move(*this, other, false);
  impl_ = std::move(other.impl_);
}

Tensor& Tensor::operator=(const Tensor& other) & {
  if (this == &other || impl_ == other.impl_) return *this;
  detail::note_rebinding(*this, other);
  impl_ = other.impl_;
  return *this;
}

Tensor& Tensor::operator=(Tensor&& other) & noexcept {
  if (impl_ || other.impl_) detail::note_move(*this, other, true);
  impl_ = std::move(other.impl_);
  return *this;
}

Tensor::~Tensor() {
  if (anchor_) anchor_->handle.store(nullptr, std::memory_order_release);
}

bool Tensor::is_alias_of(const Tensor& other) const {
  return impl_of(*this, "is_alias_of").cell == impl_of(other, "is_alias_of").cell;
}

Shape Tensor::shape() const { return impl_of(*this, "shape").shape(); }

std::int64_t Tensor::size(std::int64_t dim) const {
  const Shape& sizes = impl_of(*this, "size").shape();
  return sizes[detail::existing_dim("size", dim, sizes)];
}

std::int64_t Tensor::dim() const { return std::ssize(impl_of(*this, "dim").shape()); }

std::int64_t Tensor::numel() const { return impl_of(*this, "numel").shape().numel(); }

DType Tensor::dtype() const { return impl_of(*this, "dtype").dtype(); }

Device Tensor::device() const { return impl_of(*this, "device").device(); }

Tensor Tensor::clone() const {
  impl_of(*this, "clone");
  return dispatch::stored_like(*this,
                               [&] { return dispatch::apply(ir::table_op<"clone">(), {*this}); });
}

Tensor Tensor::new_zeros(const Shape& shape, const TensorOptions& options) const {
  return new_full(shape, 0, options);
}

Tensor Tensor::new_ones(const Shape& shape, const TensorOptions& options) const {
  return new_full(shape, 1, options);
}

Tensor Tensor::new_full(const Shape& shape, Scalar value, const TensorOptions& options) const {
  TensorOptions like = options;
  like.dtype = options.dtype.value_or(dtype());
  like.device = options.device.value_or(device());
  return full(shape, value, like);
}

Tensor Tensor::to(DType dtype) const {
  if (impl_of(*this, "to").dtype() == dtype) return *this;
  const auto convert = [&] { return dispatch::apply(ir::table_op<"to">(), {*this}, {dtype}); };
  // Within a trace the compiler chooses the layout, since the result is seldom stored at all.
  return detail::current_trace().open() ? convert() : dispatch::stored_like(*this, convert);
}

Tensor Tensor::to(Device device, std::source_location at) const {
  if (impl_of(*this, "to").device() == device) return *this;
  if (detail::skips_initialization() && detail::is_unset(*this)) {
    return detail::make_unset({dtype(), shape()}, device, dispatch::layout_of(*this));
  }
  return detail::make_tensor(detail::copy_to_device(*this, device, at));
}

Tensor Tensor::to(Device device, DType dtype, std::source_location at) const {
  // In this order, a computed tensor makes no break.
  return to(device, at).to(dtype);
}

}  // namespace weft
