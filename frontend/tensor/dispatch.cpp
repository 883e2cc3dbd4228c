#include "frontend/tensor/dispatch.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "frontend/tensor/anomaly.h"
#include "frontend/tensor/journal.h"
#include "frontend/tensor/tensor_impl.h"
#include "frontend/tensor/unset.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/result_types.h"
#include "tracer/ops/common/op_table.h"

namespace weft::dispatch {
namespace {

using autograd::Variable;
using detail::impl_of;
using detail::TensorImpl;

bool follows_any_device(const TensorImpl& impl) {
  return impl.device().is_cpu() && impl.shape().empty();
}

// Where the op runs. Throws unless its tensors are defined and can all go there.
Device device_of(const ir::Op& op, std::span<const Operand> operands, Device fallback) {
  const auto name = [&](std::size_t i) { return op.inputs.name_of(i, operands.size()); };
  const TensorImpl* leader = nullptr;
  std::size_t leader_index = 0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].tensor == nullptr) continue;
    const TensorImpl* impl = detail::TensorAccess::pointer(*operands[i].tensor).get();
    if (impl == nullptr) fail("{}: {} is an undefined tensor", ir::base_name(op), name(i));
    if (leader == nullptr || follows_any_device(*leader)) {
      leader = impl;
      leader_index = i;
    } else if (impl->device() != leader->device() && !follows_any_device(*impl)) {
      fail("{}: {} is on {}, but {} is on {}; move one of them with to()", ir::base_name(op),
           name(leader_index), leader->device(), name(i), impl->device());
    }
  }
  return leader == nullptr ? fallback : leader->device();
}

Variable read_on(Device device, const Tensor& tensor) {
  return tensor.device() == device ? detail::read(tensor, "read")
                                   : detail::copy_to_device(tensor, device, {});
}

bool has_unset(std::span<const Operand> operands) {
  return std::ranges::any_of(operands, [](const Operand& operand) {
    return operand.tensor != nullptr && detail::is_unset(*operand.tensor);
  });
}

ShortVector<Variable> unset_results(const ir::Op& op, std::span<const Operand> operands,
                                    const ir::Attributes& attributes, Device device) {
  std::vector<ir::TensorType> types;
  for (const Operand& operand : operands) types.push_back(operand.type());
  const auto call = ir::infer_call(op, types, attributes);
  ShortVector<Variable> results;
  for (const ir::TensorType& type : call->results) {
    results.push_back({trace::Array::make_unset(type, device, Layout::row_major(type.rank()))});
  }
  return results;
}

// Gives a tensor, and all that share its elements, a value in other memory.
void replace_value(const TensorImpl& impl, const Tensor& value) {
  detail::note_conversion(impl.cell);
  *impl.cell = {impl_of(value, "to").cell->value};
}

// Records the op and hands its results to `keep`. Those that it drops are never computed.
template <typename Keep>
void record(const ir::Op& op, std::span<const Operand> operands, const ir::Attributes& attributes,
            Device fallback, Keep keep) {
  const Device device = device_of(op, operands, fallback);
  if (detail::skips_initialization() && has_unset(operands)) {
    return keep(unset_results(op, operands, attributes, device));
  }
  detail::current_trace().batch([&] {
    autograd::Inputs inputs(operands.size());
    for (const Operand& operand : operands) {
      if (operand.tensor == nullptr) {
        inputs.add(operand.number);
      } else {
        inputs.add(read_on(device, *operand.tensor));
      }
    }
    keep(autograd::apply(op, std::move(inputs), attributes, device));
  });
}

// PyTorch's rule for the result of an op in place: no step down from real to integer to bool.
bool can_cast(DType from, DType to) {
  if (is_floating_point(from)) return is_floating_point(to);
  return from == DType::Bool || to != DType::Bool;
}

Variable fitted(std::string_view name, const Tensor& value, const TensorImpl& target) {
  const TensorImpl& result = impl_of(value, name);
  if (result.shape() != target.shape()) {
    fail("{}: the result has the shape {}, but the tensor that it is written to has {}", name,
         result.shape(), target.shape());
  }
  if (result.device() != target.device()) {
    fail("{}: the result is on {}, but the tensor that it is written to is on {}", name,
         result.device(), target.device());
  }
  if (!can_cast(result.dtype(), target.dtype())) {
    fail("{}: a {} result cannot be written to a tensor of {}", name, result.dtype(),
         target.dtype());
  }
  return detail::read(value.to(target.dtype()), name);
}

}  // namespace

ir::TensorType Operand::type() const {
  if (tensor != nullptr) return {tensor->dtype(), tensor->shape()};
  return {std::holds_alternative<double>(number) ? DType::Float64 : DType::Int64, {}};
}

std::vector<Tensor> apply_all(const ir::Op& op, std::span<const Operand> operands,
                              const ir::Attributes& attributes, Device device) {
  std::vector<Tensor> tensors;
  record(op, operands, attributes, device, [&](ShortVector<Variable>&& results) {
    tensors.reserve(results.size());
    for (Variable& result : results)
      detail::TensorAccess::rebind(tensors.emplace_back(), detail::make_impl(std::move(result)));
  });
  if (autograd::detecting_anomalies()) detail::check_for_new_nan(op, operands, tensors);
  return tensors;
}

Tensor apply(const ir::Op& op, std::span<const Operand> operands, const ir::Attributes& attributes,
             Device device) {
  Tensor tensor;
  record(op, operands, attributes, device, [&](ShortVector<Variable>&& results) {
    // No failure can make anyone want this handle back as it was.
    detail::TensorAccess::rebind(tensor, detail::make_impl(std::move(results.at(0))));
  });
  if (autograd::detecting_anomalies()) detail::check_for_new_nan(op, operands, {&tensor, 1});
  return tensor;
}

void as_one_program(const std::function<void()>& body) { detail::current_trace().batch(body); }

Tensor update(std::string_view name, const Tensor& target, const std::function<Tensor()>& compute) {
  detail::check_writable(target, name);
  const bool is_unset = detail::is_unset(target);
  if (is_unset && detail::skips_initialization()) return target;
  detail::current_trace().batch([&] {
    const TensorImpl& impl = impl_of(target, name);
    // A statement of its own, so that the result's tensor is gone and its value is not shared.
    Variable value = fitted(name, compute(), impl);
    if (value.value->unset() && detail::skips_initialization()) {
      const trace::Array& whole = *impl.cell->value;
      return replace_value(impl,
                           detail::make_unset(whole.type(), whole.device(), layout_of(target)));
    }
    if (is_unset) {
      value = detail::read(
          stored_like(target, [&] { return detail::make_tensor(std::move(value)); }), name);
    }
    detail::write(target, std::move(value));
  });
  return target;
}

void assign(std::string_view name, const Tensor& target, Tensor value) {
  update(name, target, [&] { return std::move(value); });
}

std::optional<Layout> layout_of(const Tensor& tensor) {
  const TensorImpl& impl = impl_of(tensor, "layout_of");
  const trace::Array& value = *impl.cell->value;
  if (impl.view || !(value.computed() || value.unset())) return std::nullopt;
  return value.layout();
}

Tensor with_layout(const Tensor& tensor, const Layout& layout) {
  if (detail::skips_initialization() && detail::is_unset(tensor)) {
    return detail::make_unset({tensor.dtype(), tensor.shape()}, tensor.device(), layout);
  }
  return apply(ir::table_op<"with_layout">(), {tensor}, {layout.order});
}

Tensor stored_like(const Tensor& model, const std::function<Tensor()>& make) {
  const std::optional<Layout> layout = layout_of(model);
  // Row-major is the default. Asking for it would make a step's key depend on whether `model`
  // happens to be computed.
  if (!layout || *layout == Layout::row_major(layout->order.size())) return make();
  Tensor result;
  as_one_program([&] { result = with_layout(make(), *layout); });
  return result;
}

Tensor from_buffer(std::shared_ptr<Buffer> buffer, const Shape& shape, DType dtype,
                   std::optional<Layout> layout) {
  return detail::wrap_storage(
      {dtype, shape},
      {std::move(buffer), std::move(layout).value_or(Layout::row_major(shape.size()))});
}

void move_in_place(const Tensor& tensor, std::optional<Device> device, std::optional<DType> dtype) {
  const TensorImpl& impl = impl_of(tensor, "to");
  if (!tensor.is_leaf()) fail("to: only a leaf can be moved in place");
  if (dtype && !is_floating_point(*dtype) && tensor.requires_grad()) {
    fail("to: a tensor that requires a gradient cannot become {}", *dtype);
  }
  if (const trace::Array& value = *impl.cell->value; value.unset()) {
    return replace_value(impl,
                         detail::make_unset({dtype.value_or(impl.dtype()), value.type().shape},
                                            device.value_or(impl.device()), value.layout()));
  }
  const NoGradGuard no_grad;
  const Tensor whole = detail::make_tensor({impl.cell->value});
  const Tensor moved = whole.to(device.value_or(impl.device()), dtype.value_or(impl.dtype()), {});
  if (impl.grad.defined()) move_in_place(impl.grad.detach(), device, dtype);
  if (!moved.is_same(whole)) replace_value(impl, moved);
}

}  // namespace weft::dispatch
