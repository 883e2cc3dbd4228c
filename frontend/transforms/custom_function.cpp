#include <weft/custom_function.h>
#include <weft/guards.h>

#include <algorithm>
#include <optional>

#include "autograd/capture.h"
#include "autograd/saved_values.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/visibility.h"

namespace weft::autograd {
namespace {

std::optional<std::size_t> position_of(const Tensor& tensor, const std::vector<Tensor>& tensors) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensor.is_same(tensors[i])) return i;
  }
  return std::nullopt;
}

// What a gradient for a tensor has to be.
struct Place {
  ir::TensorType type;
  Device device;
};

std::vector<Place> places_of(const std::vector<Tensor>& tensors) {
  std::vector<Place> places;
  for (const Tensor& tensor : tensors) {
    places.push_back(tensor.defined() ? Place{{tensor.dtype(), tensor.shape()}, tensor.device()}
                                      : Place());
  }
  return places;
}

// Stands for a dependence that was never recorded. A derivative that needs it is refused, since
// going on without it would be wrong.
class Unrecorded final : public Node {
 public:
  Unrecorded(std::vector<Edge> sources, std::string message)
      : Node(std::move(sources), 1), message_(std::move(message)) {}

  std::string_view op_type_name() const override { return "unrecorded"; }
  std::vector<Variable> backward(BackwardCall /*call*/) override { throw Error(message_); }

 private:
  std::string message_;
};

// Calls `forward`. The tape would not know of a change to an argument that has a history, so that
// is taken back and refused.
std::vector<Tensor> call_unchanging(const std::string& name, const std::vector<Tensor>& inputs,
                                    const std::vector<Edge>& next,
                                    const std::function<std::vector<Tensor>()>& forward) {
  std::vector<trace::ArrayRef> before(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (next[i]) before[i] = detail::impl_of(inputs[i], name).cell->value;
  }
  std::vector<Tensor> results = forward();
  trace::Trace& trace = detail::current_trace();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!next[i]) continue;
    trace::Cell& cell = *detail::impl_of(inputs[i], name).cell;
    if (cell.value == before[i]) continue;
    trace.batch([&] { trace.assign(cell, before[i]); });
    fail(
        "{}: forward() changed its tensor {} in place, which requires a gradient; clone() it first",
        name, i);
  }
  return results;
}

}  // namespace

class WEFT_INTERNAL FunctionNode final : public Node {
 public:
  FunctionNode(std::unique_ptr<FunctionContext> context, std::vector<Edge> next,
               const std::vector<Tensor>& inputs, const std::vector<Tensor>& results)
      : Node(std::move(next), results.size()),
        context_(std::move(context)),
        name_(context_->op_type_name()),
        inputs_(places_of(inputs)),
        results_(places_of(results)) {
    const std::vector<Tensor> constants = std::exchange(context_->constants_, {});
    for (const Tensor& result : results) {
      differentiable_.push_back(result.is_floating_point() && !position_of(result, constants));
    }
    std::vector<trace::Operand> values;
    for (const Tensor& tensor : std::exchange(context_->saved_, {})) {
      origins_.push_back({position_of(tensor, inputs), position_of(tensor, results)});
      values.push_back({tensor.defined() ? detail::read(tensor, name_).value : nullptr});
    }
    saved_ = SavedValues(std::move(values));
  }

  bool differentiable(std::size_t result) const { return differentiable_[result]; }

  std::string_view op_type_name() const override { return name_; }

  std::vector<Variable> backward(BackwardCall call) override {
    std::vector<Tensor> incoming;
    for (std::size_t i = 0; i < results_.size(); ++i) {
      Variable& gradient = call.gradients[i];
      if (!gradient) gradient = filled(results_[i].type, results_[i].device, 0);
      incoming.push_back(detail::make_tensor(std::move(gradient)));
    }

    // Saved tensors lead back to this node, so they must not stay in it.
    struct Forget {
      std::vector<Tensor>& tensors;
      ~Forget() { tensors.clear(); }
    };
    const Forget forget{context_->saved_ = saved_tensors(call)};
    context_->needs_gradient_ = call.wanted;
    const std::int64_t reads = detail::current_trace().reads();
    std::vector<Variable> outgoing = checked(context_->call_backward(incoming), call.wanted);
    if (call.create_graph && detail::current_trace().reads() != reads) {
      mark_unrecorded(outgoing, incoming);
    }
    return outgoing;
  }

  void release() override { saved_.release(); }

 private:
  struct Origin {
    std::optional<std::size_t> input;
    std::optional<std::size_t> result;
  };

  std::vector<Tensor> saved_tensors(const BackwardCall& call) const {
    std::vector<Tensor> tensors;
    for (trace::Operand& value : saved_.get(name_)) {
      const auto [input, result] = origins_[tensors.size()];
      Edge edge;
      if (input) {
        edge = next()[*input];
      } else if (result && differentiable(*result)) {
        edge = {call.self, *result};
      } else if (!result && call.create_graph && value.array &&
                 is_floating_point(value.array->type().dtype)) {
        edge = {std::make_shared<Unrecorded>(
            next(), name_ +
                        ": a higher derivative needs a saved tensor that is neither an argument "
                        "nor a result of forward(); compute it again in backward(), or "
                        "detach() it there if it is a constant")};
      }
      tensors.push_back(detail::make_tensor({std::move(value.array), std::move(edge)}));
    }
    return tensors;
  }

  // For a backward() that has read values: a gradient with no history has come through the host.
  void mark_unrecorded(std::vector<Variable>& outgoing, const std::vector<Tensor>& incoming) const {
    std::vector<Edge> sources = next();
    for (const Tensor& gradient : incoming) sources.push_back(detail::read(gradient, name_).edge);
    const Edge edge{std::make_shared<Unrecorded>(
        std::move(sources), name_ +
                                ": backward() computes outside Weft's ops, so it has no forward "
                                "or higher derivative")};
    for (Variable& gradient : outgoing) {
      if (gradient && !gradient.edge) gradient.edge = edge;
    }
  }

  std::vector<Variable> checked(const std::vector<Tensor>& gradients,
                                const std::vector<bool>& wanted) const {
    if (gradients.size() != inputs_.size()) {
      fail("{}: backward() gave {} gradients, but forward() took {} tensors", name_,
           gradients.size(), inputs_.size());
    }
    std::vector<Variable> variables(gradients.size());
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      const Tensor& gradient = gradients[i];
      if (!gradient.defined() || !wanted[i]) continue;
      const auto& [type, device] = inputs_[i];
      if (gradient.shape() != type.shape || gradient.device() != device) {
        fail("{}: tensor {} is {} on {}, but backward() gave it a gradient of shape {} on {}",
             name_, i, type, device, gradient.shape(), gradient.device());
      }
      variables[i] = detail::read(gradient.to(type.dtype), name_);
    }
    return variables;
  }

  std::unique_ptr<FunctionContext> context_;
  std::string name_;
  std::vector<Place> inputs_;
  std::vector<Place> results_;
  std::vector<bool> differentiable_;
  std::vector<Origin> origins_;
  SavedValues saved_;
};

bool FunctionContext::needs_input_grad(std::size_t index) const {
  if (index >= needs_gradient_.size()) {
    fail("{}: needs_input_grad({}), but forward() took {} tensors", op_type_name(), index,
         needs_gradient_.size());
  }
  return needs_gradient_[index];
}

std::vector<Tensor> FunctionContext::record(std::unique_ptr<FunctionContext> context,
                                            const std::vector<Tensor>& inputs,
                                            const std::function<std::vector<Tensor>()>& forward) {
  std::vector<Edge> next;
  for (const Tensor& input : inputs) {
    const bool tracked = input.defined() && is_grad_enabled();
    next.push_back(tracked ? detail::history(detail::TensorAccess::pointer(input)) : Edge());
    context->needs_gradient_.push_back(static_cast<bool>(next.back()));
  }

  const NoGradGuard no_grad;
  const std::vector<Tensor> results =
      call_unchanging(context->op_type_name(), inputs, next, forward);
  std::vector<Variable> variables;
  for (const Tensor& result : results) {
    variables.push_back(detail::read(result, context->op_type_name()));
  }
  if (std::ranges::any_of(next, &Edge::operator bool)) {
    if (Capture* capture = Capture::current()) capture->note_custom_gradient();
    const auto node =
        std::make_shared<FunctionNode>(std::move(context), std::move(next), inputs, results);
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (node->differentiable(i)) variables[i].edge = {node, i};
    }
  }
  std::vector<Tensor> tensors;
  for (Variable& variable : variables) tensors.push_back(detail::make_tensor(std::move(variable)));
  return tensors;
}

}  // namespace weft::autograd
