#include "frontend/tensor/tensor_impl.h"

#include <weft/guards.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "autograd/capture.h"
#include "frontend/tensor/journal.h"
#include "frontend/tensor/view_chains.h"
#include "frontend/tensor/views_as_ops.h"
#include "frontend/tensor/working_set.h"
#include "jit/executors.h"
#include "runtime/base/recycling.h"

namespace weft::detail {
namespace {

using autograd::Edge;
using autograd::Variable;

// Whatever runs an op has been given a tensor or the trace by this file first.
void install_default_executor() {
  if (trace::installed_executor() == nullptr) {
    trace::install_executor(compiler::compiling_executor());
  }
}

// From the cell outwards.
std::vector<const View*> steps_of(const TensorImpl& impl) {
  std::vector<const View*> steps;
  for (const View* step = impl.view.get(); step != nullptr; step = step->previous.get()) {
    steps.push_back(step);
  }
  std::ranges::reverse(steps);
  return steps;
}

// The tensor that holds the history of `impl`: itself, unless it is a view.
const std::shared_ptr<TensorImpl>& root_of(const std::shared_ptr<TensorImpl>& impl) {
  return impl->root ? impl->root : impl;
}

// `later` says that the caller's code may run before the op that takes the value does.
trace::ArrayRef value_of(const TensorImpl& impl, bool later = false) {
  const trace::ArrayRef& whole = impl.cell->value;
  if (!impl.view && !whole->changeable()) return whole;
  trace::Trace& trace = current_trace();
  const bool copies = whole->changeable() && (later || trace.defers());
  if (!impl.view) return copies ? trace.snapshot(*whole) : whole;

  trace::ArrayRef value;
  if (copies && impl.shape().numel() < whole->type().shape.numel()) {
    // Copying only what the view shows keeps a loop over the rows linear.
    trace.aside([&] { value = value_of(impl); });
  } else if (trace.capturing() && !trace.owns(*whole) && !ViewsAsOpsGuard::applies_to(trace)) {
    // A captured graph takes the view itself as its input, since that is what the history is of.
    trace.outside([&] { value = value_of(impl, true); });
  } else {
    trace.batch([&] {
      Variable current{copies ? trace.snapshot(*whole) : whole};
      for (const View* step : steps_of(impl)) current = read_step(*step, std::move(current));
      value = std::move(current.value);
    });
  }
  return value;
}

// `source` with what `steps` show of it replaced by `value`.
Variable write_steps(std::span<const View* const> steps, Variable source, Variable value,
                     bool in_place) {
  const bool by_size = in_place && !ViewsAsOpsGuard::applies_to(current_trace());
  if (const auto region =
          by_size ? small_region(steps, source.value->type().shape) : std::nullopt) {
    return write_region(*region, std::move(source), std::move(value));
  }
  std::vector<Variable> sources{std::move(source)};
  while (sources.size() < steps.size()) {
    sources.push_back(read_step(*steps[sources.size() - 1], sources.back()));
  }
  for (std::size_t depth = steps.size(); depth-- > 0;) {
    value = write_step(*steps[depth], std::move(sources[depth]), std::move(value));
  }
  return value;
}

void set_history(const std::shared_ptr<TensorImpl>& impl, Edge edge) {
  impl->edge = std::move(edge);
  if (impl->retains_grad && impl->edge) keep_gradient(impl);
}

// Stands for a write that left nothing of a tensor's old value, whose gradient is therefore zero.
class Overwrite final : public autograd::Node {
 public:
  explicit Overwrite(Edge old) : Node({std::move(old)}, 1) {}

  std::string_view op_type_name() const override { return "overwrite"; }

  std::vector<Variable> backward(autograd::BackwardCall call) override {
    const trace::Array& gradient = *call.gradients.front().value;
    return {autograd::filled(gradient.type(), gradient.device(), 0)};
  }
};

}  // namespace

void fail_undefined(std::string_view name) { fail("{}: the tensor is undefined", name); }

std::shared_ptr<TensorImpl> make_impl(Variable variable) {
  install_default_executor();
  auto impl = make_recycled<TensorImpl>(make_recycled<trace::Cell>(std::move(variable.value)));
  impl->edge = std::move(variable.edge);
  return impl;
}

Tensor make_tensor(Variable variable) {
  if (!variable) return {};
  // Only the tensor that was borrowed, with its views, follows changes to the memory.
  if (variable.value->changeable()) variable.value = trace::private_copy(*variable.value);
  return TensorAccess::wrap(make_impl(std::move(variable)));
}

Tensor wrap_storage(ir::TensorType type, ir::Storage storage, bool changeable) {
  WEFT_ASSERT(storage.buffer->bytes() == type.bytes());
  return TensorAccess::wrap(
      make_impl({std::make_shared<trace::Array>(std::move(type), std::move(storage), changeable)}));
}

Tensor make_view(const std::shared_ptr<TensorImpl>& source, std::shared_ptr<const View> step) {
  auto impl = make_recycled<TensorImpl>(source->cell);
  if (is_grad_enabled()) {
    impl->root = root_of(source);
    impl->root_edge = impl->root->edge;
    impl->edge_dtype = source->dtype();
    // Now, and not at its first use, which several threads might share.
    if (const Edge& edge = history(source)) impl->edge = tape_step(*step, source->type(), edge);
  } else {
    impl->viewed_without_grad = true;
  }
  impl->view = shortened(std::move(step), impl->root ? impl->root->view : nullptr,
                         source->cell->value->type().shape);
  return TensorAccess::wrap(std::move(impl));
}

constinit thread_local bool is_in_user_kernel = false;

trace::Trace& current_trace() {
  if (is_in_user_kernel) fail("a kernel's function cannot use tensors");
  install_default_executor();
  return trace::Trace::current();
}

const Edge& history(const std::shared_ptr<TensorImpl>& impl) {
  const TensorImpl* root = impl->root.get();
  // The node stays the same for as long as it can, since hooks hang on it.
  if (root == nullptr || (impl->root_edge == root->edge && impl->edge_dtype == impl->dtype())) {
    return impl->edge;
  }
  Edge edge = root->edge;
  if (edge) {
    ir::TensorType type = root->type();
    const std::vector<const View*> steps = steps_of(*impl);
    for (const View* step : std::span(steps).subspan(steps_of(*root).size())) {
      edge = tape_step(*step, type, std::move(edge));
      type.shape = step->shape;
    }
  }
  impl->root_edge = root->edge;
  impl->edge_dtype = impl->dtype();
  set_history(impl, std::move(edge));
  return impl->edge;
}

Variable read(const Tensor& tensor, std::string_view name) {
  Variable variable{value_of(impl_of(tensor, name))};
  WorkingSet::note(tensor);
  if (is_grad_enabled()) variable.edge = history(TensorAccess::pointer(tensor));
  if (autograd::Capture* capture = autograd::Capture::current()) capture->hold_constant(variable);
  return variable;
}

trace::ArrayRef computed_value(const TensorImpl& impl, const trace::Break& where) {
  trace::Trace& trace = current_trace();
  trace.compute(*impl.cell->value, where);
  if (!impl.view) return impl.cell->value;
  trace::ArrayRef value;
  trace.aside([&] { value = value_of(impl); });
  return value;
}

std::int64_t read_size(const Tensor& size, const trace::Break& where) {
  current_trace().compute(*impl_of(size, where.cause).cell->value, where);
  return size.item<std::int64_t>(where.at);
}

void check_writable(const Tensor& tensor, std::string_view name) {
  const TensorImpl& impl = impl_of(tensor, name);
  for (const View* step = impl.view.get(); step != nullptr; step = step->previous.get()) {
    const Shape& source = step->previous ? step->previous->shape : impl.cell->value->type().shape;
    if (!repeats_elements(*step, source)) continue;
    if (step->kind == View::Kind::Windows) {
      fail("{}: cannot write through unfold() with windows that overlap; clone() first", name);
    }
    fail("{}: cannot write through expand() from {} to {}, which repeats elements; clone() first",
         name, source, step->shape);
  }
  if (!is_grad_enabled()) return;
  const TensorImpl& root = *root_of(TensorAccess::pointer(tensor));
  if (root.accumulates()) {
    fail("{}: cannot change {} leaf that requires a gradient in place; use a NoGradGuard", name,
         impl.root ? "a view of a" : "a");
  }
}

void write(const Tensor& tensor, Variable value) {
  const std::shared_ptr<TensorImpl>& impl = TensorAccess::pointer(tensor);
  const std::shared_ptr<TensorImpl>& root = root_of(impl);
  if (value.edge && root->viewed_without_grad) {
    fail(
        "a view that was made with gradients off cannot be given a value that requires one: its "
        "base would not know; make the view with gradients on");
  }

  // The steps up to the root lie outside the history, and those beyond it inside.
  const std::vector<const View*> all_steps = steps_of(*impl);
  const std::span<const View* const> steps = all_steps;
  const std::size_t root_depth = steps_of(*root).size();
  trace::Cell& cell = *impl->cell;
  if (cell.value->changeable()) {
    trace::ArrayRef own = current_trace().snapshot(*cell.value);
    note_conversion(impl->cell);
    cell.value = std::move(own);
  }
  // Whether the new value will be written over the old one, and not computed with it.
  const bool in_place = !cell.value->pending() || cell.updating;
  if (root_depth < steps.size()) {
    Variable source{value_of(*root), is_grad_enabled() ? root->edge : Edge()};
    value = write_steps(steps.subspan(root_depth), std::move(source), std::move(value), in_place);
  }
  Edge edge = std::exchange(value.edge, {});
  value = write_steps(steps.first(root_depth), {cell.value}, std::move(value), in_place);

  current_trace().assign(cell, std::move(value.value));
  if (!is_grad_enabled()) return;
  if (!edge && root->edge) edge = {std::make_shared<Overwrite>(root->edge)};
  if (edge == root->edge) return;
  note_new_history(root);
  set_history(root, std::move(edge));
}

}  // namespace weft::detail
