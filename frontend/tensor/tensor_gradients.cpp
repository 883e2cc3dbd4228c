// The methods that concern a tensor's gradient and history.
#include <weft/autograd.h>
#include <weft/tensor.h>

#include <mutex>
#include <utility>

#include "autograd/capture.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/tensor_impl.h"
#include "frontend/tensor/view_chains.h"

namespace weft {
namespace detail {

struct GradFnImpl {
  static GradFn handle_for(const autograd::Edge& edge) {
    GradFn handle;
    if (edge) handle.impl_ = std::make_shared<const GradFnImpl>(edge);
    return handle;
  }

  autograd::Edge edge;
};

namespace {

using autograd::Variable;

void check_gradient(std::string_view name, const TensorImpl& tensor, const TensorImpl& gradient) {
  if (gradient.type() != tensor.type() || gradient.device() != tensor.device()) {
    fail("{}: the gradient is {} on {}, but its tensor is {} on {}", name, gradient.type(),
         gradient.device(), tensor.type(), tensor.device());
  }
}

void accumulate(TensorImpl& tensor, Variable gradient) {
  Tensor addend = make_tensor(std::move(gradient));
  check_gradient("backward", tensor, impl_of(addend, "backward"));
  if (!tensor.grad.defined()) {
    tensor.grad = addend;
  } else if (is_grad_enabled()) {
    // With create_graph the sum has a history, which an earlier handle should not acquire.
    tensor.grad = make_tensor(
        autograd::add_gradients(read(tensor.grad, "backward"), read(addend, "backward")));
  } else {
    tensor.grad.add_(addend);
  }
}

// Where a leaf's gradient ends up. It does not keep the leaf alive.
class Accumulator final : public autograd::Node {
 public:
  explicit Accumulator(std::weak_ptr<TensorImpl> leaf) : Node({}, 1), leaf_(std::move(leaf)) {
    jitted_in = nullptr;  // It outlasts any one call.
  }

  std::string_view op_type_name() const override { return "accumulate_grad"; }
  autograd::Claim* claim() override { return &claim_; }

  std::vector<Variable> backward(autograd::BackwardCall call) override {
    const std::shared_ptr<TensorImpl> leaf = leaf_.lock();
    const std::scoped_lock lock(claim_);
    if (leaf && leaf->accumulates()) accumulate(*leaf, std::move(call.gradients.front()));
    return {};
  }

 private:
  std::weak_ptr<TensorImpl> leaf_;
  autograd::Claim claim_;
};

const autograd::Edge& edge_of(const std::shared_ptr<const GradFnImpl>& impl, const char* name) {
  if (!impl) fail("{}: the GradFn is empty, as that of a leaf is", name);
  return impl->edge;
}

}  // namespace

void keep_gradient(const std::shared_ptr<TensorImpl>& impl) {
  autograd::Node* node = impl->edge.node.get();
  auto store = [tensor = std::weak_ptr(impl), node](Variable gradient) {
    const std::shared_ptr<TensorImpl> owner = tensor.lock();
    // After a change in place, this is the gradient of a value that the tensor no longer has.
    if (owner && history(owner).node.get() == node) accumulate(*owner, gradient);
    return gradient;
  };
  node->hooks.push_back(std::make_shared<autograd::Hook>(impl->edge.output, store, true));
}

}  // namespace detail

using detail::history;
using detail::impl_of;

std::string GradFn::op_type_name() const {
  return std::string(detail::edge_of(impl_, "op_type_name").node->op_type_name());
}

std::vector<GradFn> GradFn::next_functions() const {
  std::vector<GradFn> functions;
  for (const autograd::Edge& edge : detail::edge_of(impl_, "next_functions").node->next()) {
    functions.push_back(detail::GradFnImpl::handle_for(edge));
  }
  return functions;
}

std::size_t GradFn::output_index() const { return detail::edge_of(impl_, "output_index").output; }

bool GradFn::operator==(const GradFn& other) const {
  return impl_ && other.impl_ ? impl_->edge.node == other.impl_->edge.node : impl_ == other.impl_;
}

bool Tensor::requires_grad() const {
  const detail::TensorImpl& impl = impl_of(*this, "requires_grad");
  return static_cast<bool>(impl.root ? impl.root->edge : impl.edge);
}

bool Tensor::is_leaf() const { return impl_of(*this, "is_leaf").accumulates() || !requires_grad(); }

Tensor Tensor::requires_grad_(bool requires_grad) const {
  detail::TensorImpl& impl = impl_of(*this, "requires_grad_");
  if (requires_grad == this->requires_grad()) return *this;
  if (!is_leaf()) fail("requires_grad_: only a leaf can stop requiring a gradient; use detach()");
  if (!requires_grad) {
    impl.edge = {};
    return *this;
  }
  if (!is_floating_point()) {
    fail("requires_grad_: only a floating-point tensor can have a gradient, but this is {}",
         dtype());
  }
  if (!impl.accumulator) impl.accumulator = std::make_shared<detail::Accumulator>(impl_);
  impl.root = nullptr;
  impl.edge = {impl.accumulator};
  return *this;
}

GradFn Tensor::grad_fn() const {
  return is_leaf() ? GradFn() : detail::GradFnImpl::handle_for(history(impl_));
}

Tensor Tensor::grad() const { return impl_of(*this, "grad").grad; }

void Tensor::set_grad(const Tensor& gradient) const {
  detail::TensorImpl& impl = impl_of(*this, "set_grad");
  if (gradient.is_same(*this)) fail("set_grad: a tensor cannot be its own gradient");
  if (gradient.defined()) detail::check_gradient("set_grad", impl, *gradient.impl_);
  impl.grad = gradient;
}

void Tensor::backward(const BackwardOptions& options) const {
  autograd::backward({*this}, {}, options);
}

void Tensor::backward(const Tensor& gradient, const BackwardOptions& options) const {
  autograd::backward({*this}, {gradient}, options);
}

Tensor Tensor::detach() const {
  const detail::TensorImpl& impl = impl_of(*this, "detach");
  const Shape& whole = impl.cell->value->type().shape;
  return detail::TensorAccess::wrap(std::make_shared<detail::TensorImpl>(
      impl.cell, impl.view ? detail::shortened(impl.view, nullptr, whole) : nullptr));
}

void Tensor::retain_grad() const {
  detail::TensorImpl& impl = impl_of(*this, "retain_grad");
  if (!history(impl_)) fail("retain_grad: the tensor does not require a gradient");
  if (is_leaf() || std::exchange(impl.retains_grad, true)) return;
  detail::keep_gradient(impl_);
}

HookHandle Tensor::register_hook(std::function<Tensor(const Tensor&)> hook) const {
  impl_of(*this, "register_hook");
  const autograd::Edge& edge = history(impl_);
  if (!edge) fail("register_hook: the tensor does not require a gradient");
  if (!hook) fail("register_hook: the hook is empty");
  if (autograd::Capture* capture = autograd::Capture::current()) capture->note_custom_gradient();

  auto call = [hook = std::move(hook)](autograd::Variable variable) {
    const Tensor gradient = detail::make_tensor(std::move(variable));
    const Tensor result = hook(gradient);
    if (!result.defined()) return detail::read(gradient, "hook");
    detail::check_gradient("hook", *gradient.impl_, *result.impl_);
    return detail::read(result, "hook");
  };
  const auto entry = std::make_shared<autograd::Hook>(edge.output, std::move(call));
  edge.node->hooks.push_back(entry);
  return HookHandle([node = std::weak_ptr(edge.node), added = std::weak_ptr(entry)] {
    if (const auto owner = node.lock()) std::erase(owner->hooks, added.lock());
  });
}

}  // namespace weft
