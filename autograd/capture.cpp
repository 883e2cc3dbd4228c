#include "autograd/capture.h"

#include <utility>

#include "autograd/saved_values.h"
#include "tracer/ops/common/op_table.h"

namespace weft::autograd {
namespace {

thread_local Capture* innermost = nullptr;

// The start of a placeholder's history. Having one tells its uses from those of a detached copy.
class Parameter final : public Node {
 public:
  Parameter() : Node({}, 1) {}

  std::string_view op_type_name() const override { return "parameter"; }
  std::vector<Variable> backward(BackwardCall /*call*/) override { return {}; }
};

}  // namespace

CapturedFunction Capture::run(std::span<const ir::TensorType> parameters, Device device,
                              const Body& body) {
  Capture capture;
  trace::CapturedGraph recorded;
  // What the body saves exists in this graph alone, so no later run could supply it.
  Recomputation::exempt([&] {
    recorded =
        trace::Trace::current().capture(device, [&] { return capture.record(parameters, body); });
  });

  CapturedFunction function{std::move(recorded.graph), {}, capture.has_custom_gradient_};
  for (const trace::Operand& input : std::span(recorded.inputs).subspan(parameters.size())) {
    const auto original = capture.originals_.find(input.array.get());
    if (original != capture.originals_.end()) {
      function.captured.emplace_back(original->second);
    } else if (input.array) {
      function.captured.emplace_back(Variable{input.array});
    } else {
      function.captured.emplace_back(input.number);
    }
  }
  return function;
}

std::vector<trace::ArrayRef> Capture::record(std::span<const ir::TensorType> parameters,
                                             const Body& body) {
  trace_ = &trace::Trace::current();
  outer_ = std::exchange(innermost, this);
  struct Restore {
    Capture* outer;
    ~Restore() { innermost = outer; }
  };
  const Restore restore{outer_};

  std::vector<Variable> arguments;
  for (const ir::TensorType& type : parameters) {
    arguments.push_back({trace_->add_placeholder(type)});
    if (is_floating_point(type.dtype)) arguments.back().edge = {std::make_shared<Parameter>()};
  }
  std::vector<trace::ArrayRef> outputs;
  for (Variable& result : body(std::move(arguments))) {
    // A result may be a value from outside, which only an op brings into the graph.
    outputs.push_back(apply(ir::table_op<"clone">(), std::move(result)).value);
  }
  return outputs;
}

Capture* Capture::current() {
  Capture* capture = innermost;
  while (capture != nullptr && capture->trace_ != &trace::Trace::current()) {
    capture = capture->outer_;
  }
  return capture;
}

void Capture::bring_in(Variable& variable) {
  if (trace_->owns(*variable.value)) return;
  trace::ArrayRef& stand_in =
      stand_ins_[{variable.value.get(), variable.edge.node.get(), variable.edge.output}];
  if (!stand_in) {
    stand_in = trace_->add_placeholder(variable.value->type());
    originals_.emplace(stand_in.get(), variable);
  }
  variable.value = stand_in;
}

void Capture::hold_constant(Variable& variable) {
  if (variable.edge || !trace_->owns(*variable.value)) return;
  if (!is_floating_point(variable.value->type().dtype)) return;
  variable = apply(ir::table_op<"stop_gradient">(), std::move(variable));
}

ShortVector<Variable> apply(const ir::Op& op, const CapturedFunction& function,
                            std::span<const Variable> arguments, Device device,
                            const ir::Attributes& attributes) {
  Inputs inputs(arguments.size() + function.captured.size());
  for (const Variable& argument : arguments) inputs.add(argument);
  for (const auto& input : function.captured) {
    std::visit([&](const auto& value) { inputs.add(value); }, input);
  }
  if (function.has_custom_gradient && inputs.need_gradients()) {
    fail(
        "{}: cannot differentiate a custom function or a hook from outside; take the gradient "
        "inside",
        ir::base_name(op));
  }
  return apply(op, std::move(inputs), attributes, device);
}

}  // namespace weft::autograd
