// One parameter's step as one node, and clipping. Hyperparameters are inputs, so a schedule
// compiles nothing.
#include <initializer_list>
#include <vector>

#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

// The operands of a step, in the parameter's shape and in the type that it is computed in.
class Step {
 public:
  // `tensors` are like the parameter, and `scalars` have no dimensions; some may be left out.
  Step(const Call& call, std::initializer_list<const char*> tensors,
       std::initializer_list<const char*> scalars)
      : call_(call), type_(call.real("param").type()) {
    for (const char* name : tensors) {
      if (const Value value = call[name]; value && value.type() != type_) {
        call.refuse("param is {}, but {} is {}", type_, name, value.type());
      }
    }
    for (const char* name : scalars) {
      if (const Value value = call[name]; value && value.type().rank() != 0) {
        call.refuse("{} must have no dimensions, but is {}", name, value.type());
      }
    }
  }

  Value tensor(const char* name) const { return widen(call_[name]); }
  // In its own precision. Arithmetic comes after the broadcast: before it, a scalar that is in
  // memory would get a kernel of its own.
  Value exact(const char* name) const { return broadcast_to(call_[name], type_.shape); }
  Value rounded(Value exact) const { return convert(exact, compute_type(type_.dtype)); }
  Value scalar(const char* name) const { return rounded(exact(name)); }
  Value result(Value value) const { return convert(value, type_.dtype); }

  Value gradient() const { return call_.get<bool>("maximize") ? -tensor("grad") : tensor("grad"); }

  Value decayed_gradient() const {
    const Value decay = scalar("weight_decay");
    const Value plain = gradient();
    // Without decay, an infinite weight must not become NaN.
    return where(eq(decay, 0), plain, plain + decay * tensor("param"));
  }

 private:
  const Call& call_;
  Type type_;
};

std::vector<Value> sgd_update(const Call& call) {
  const Step step(call, {"grad", "momentum_buffer"},
                  {"lr", "weight_decay", "momentum", "dampening"});
  Value direction = step.decayed_gradient();
  std::vector<Value> outputs(1);
  if (call["momentum_buffer"]) {
    if (!call["dampening"]) call.refuse("momentum_buffer needs momentum and dampening");
    const Value momentum = step.scalar("momentum");
    const Value carried = momentum * step.tensor("momentum_buffer");
    const Value velocity = carried + step.rounded(1 - step.exact("dampening")) * direction;
    direction = call.get<bool>("nesterov") ? direction + momentum * velocity : velocity;
    outputs.push_back(step.result(velocity));
  }
  outputs[0] = step.result(step.tensor("param") - step.scalar("lr") * direction);
  return outputs;
}

// `step_size` is lr / (1 - beta1^t), and `correction` is sqrt(1 - beta2^t).
std::vector<Value> adam_update(const Call& call) {
  const Step step(call, {"grad", "exp_avg", "exp_avg_sq", "max_exp_avg_sq"},
                  {"step_size", "correction", "lr", "beta1", "beta2", "eps", "weight_decay"});
  const bool decoupled = call.get<bool>("decoupled_weight_decay");
  const Value gradient = decoupled ? step.gradient() : step.decayed_gradient();
  Value param = step.tensor("param");
  if (decoupled) param = param * step.rounded(1 - step.exact("lr") * step.exact("weight_decay"));

  const Value old_mean = step.tensor("exp_avg");
  const Value mean = old_mean + step.rounded(1 - step.exact("beta1")) * (gradient - old_mean);
  Value square = step.scalar("beta2") * step.tensor("exp_avg_sq") +
                 step.rounded(1 - step.exact("beta2")) * gradient * gradient;
  std::vector<Value> outputs = {{}, step.result(mean), step.result(square)};
  if (call["max_exp_avg_sq"]) {
    square = maximum(step.tensor("max_exp_avg_sq"), square);
    outputs.push_back(step.result(square));
  }
  const Value scale = sqrt(square) / step.scalar("correction") + step.scalar("eps");
  outputs[0] = step.result(param - step.scalar("step_size") * mean / scale);
  return outputs;
}

// What gradients of this norm are multiplied by.
Value clip_factor(const Call& call) {
  const Value norm = widen(call.real("norm"));
  if (call.get<bool>("error_if_nonfinite")) {
    check(eq(norm - norm, 0), "clip_grad_norm_: the norm is infinite or NaN");
  }
  return convert(minimum(convert(call["max_norm"], norm.dtype()) / (norm + 1e-6), 1),
                 call["norm"].dtype());
}

}  // namespace

void list_optimizers(Table& table) {
  table.add("clip_factor", {"norm", "max_norm"}, {attribute<bool>("error_if_nonfinite")},
            clip_factor);
  table.add("sgd_update",
            {"param",
             "grad",
             "lr",
             "weight_decay",
             {"momentum_buffer", kOptional},
             {"momentum", kOptional},
             {"dampening", kOptional}},
            {"param", {"momentum_buffer", kOptional}},
            {attribute<bool>("nesterov"), attribute<bool>("maximize")}, sgd_update);
  table.add("adam_update",
            {"param",
             "grad",
             "exp_avg",
             "exp_avg_sq",
             "step_size",
             "correction",
             "lr",
             "beta1",
             "beta2",
             "eps",
             "weight_decay",
             {"max_exp_avg_sq", kOptional}},
            {"param", "exp_avg", "exp_avg_sq", {"max_exp_avg_sq", kOptional}},
            {attribute<bool>("decoupled_weight_decay"), attribute<bool>("maximize")}, adam_update);
}

}  // namespace weft::ir::ops
