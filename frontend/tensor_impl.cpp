#include "frontend/tensor_impl.h"

#include <weft/guards.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "autograd/capture.h"
#include "jit/executors.h"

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
  const std::shared_ptr<TensorImpl>* root = &impl;
  while ((*root)->base) root = &(*root)->base;
  return *root;
}

trace::ArrayRef value_of(const TensorImpl& impl) {
  if (!impl.view) return impl.cell->value;
  trace::ArrayRef value;
  trace::Trace& trace = current_trace();
  // A captured graph takes the view itself as its input, since that is what the history is of.
  if (trace.capturing() && !trace.owns(*impl.cell->value)) {
    trace.outside([&] { value = value_of(impl); });
    return value;
  }
  trace.batch([&] {
    Variable current{impl.cell->value};
    for (const View* step : steps_of(impl)) current = read_step(*step, std::move(current));
    value = std::move(current.value);
  });
  return value;
}

// `source` with what `steps` show of it replaced by `value`.
Variable write_steps(std::span<const View* const> steps, Variable source, Variable value,
                     bool in_place) {
  if (const auto region =
          in_place ? small_region(steps, source.value->type().shape) : std::nullopt) {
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

TensorImpl::~TensorImpl() {
  // Without recursion, however many views of views there are.
  while (base.use_count() == 1) base = std::exchange(base->base, nullptr);
}

void fail_undefined(std::string_view name) { fail("{}: the tensor is undefined", name); }

Tensor make_tensor(Variable variable) {
  if (!variable) return {};
  install_default_executor();
  auto impl =
      std::make_shared<TensorImpl>(std::make_shared<trace::Cell>(std::move(variable.value)));
  impl->edge = std::move(variable.edge);
  return TensorAccess::wrap(std::move(impl));
}

trace::Trace& current_trace() {
  install_default_executor();
  return trace::Trace::current();
}

const Edge& history(const std::shared_ptr<TensorImpl>& impl) {
  if (!impl->base) return impl->edge;
  std::vector<const std::shared_ptr<TensorImpl>*> views;
  for (const auto* view = &impl; (*view)->base; view = &(*view)->base) views.push_back(view);
  for (auto view = views.rbegin(); view != views.rend(); ++view) follow_base(**view);
  return impl->edge;
}

void follow_base(const std::shared_ptr<TensorImpl>& view) {
  // The node stays the same for as long as it can, since hooks hang on it.
  const Edge& source = view->base->edge;
  const Edge& edge = view->edge;
  if (edge ? edge.node->next().front() == source && view->edge_dtype == view->dtype() : !source) {
    return;
  }
  view->edge_dtype = view->dtype();
  set_history(view, source ? tape_step(*view->view, view->base->type(), source) : Edge());
}

Variable read(const Tensor& tensor, std::string_view name) {
  Variable variable{value_of(impl_of(tensor, name))};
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
    if (step->kind == View::Kind::Windows &&
        step->shape.back() > std::get<std::int64_t>(step->attributes.back())) {
      fail("{}: cannot write through unfold() with windows that overlap; clone() first", name);
    }
    if (step->kind != View::Kind::Expand) continue;
    const Shape& source = step->previous ? step->previous->shape : impl.cell->value->type().shape;
    if (step->shape.numel() > source.numel()) {
      fail("{}: cannot write through expand() from {} to {}, which repeats elements; clone() first",
           name, source, step->shape);
    }
  }
  if (!is_grad_enabled()) return;
  const TensorImpl& root = *root_of(TensorAccess::pointer(tensor));
  if (root.accumulates()) {
    fail("{}: cannot change {} leaf that requires a gradient in place; use a NoGradGuard", name,
         impl.base ? "a view of a" : "a");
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
  set_history(root, std::move(edge));
}

}  // namespace weft::detail
