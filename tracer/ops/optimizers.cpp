// One parameter's step, as one node. Hyperparameters are inputs, so a schedule compiles nothing.
#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

std::vector<Value> sgd_update(const Call& call) {
  const Type type = call.real("param").type();
  for (const char* name : {"grad", "momentum_buffer"}) {
    if (const Value value = call[name]; value && value.type() != type) {
      call.refuse("param is {}, but {} is {}", type, name, value.type());
    }
  }
  const Value param = widen(call["param"]);
  const auto number = [&](const char* name) { return convert(call[name], param.dtype()); };

  Value step = widen(call["grad"]);
  if (call.get<bool>("maximize")) step = -step;
  // Without decay, an infinite weight must not become NaN.
  const Value decay = broadcast_to(number("weight_decay"), type.shape);
  step = where(eq(decay, 0), step, step + decay * param);

  std::vector<Value> outputs(1);
  if (const Value buffer = call["momentum_buffer"]) {
    const Value momentum = number("momentum");
    const Value carried = momentum * widen(buffer);
    const Value velocity = carried + convert(1 - call["dampening"], param.dtype()) * step;
    step = call.get<bool>("nesterov") ? step + momentum * velocity : velocity;
    outputs.push_back(convert(velocity, type.dtype));
  }
  outputs[0] = convert(param - number("lr") * step, type.dtype);
  return outputs;
}

}  // namespace

void list_optimizers(Table& table) {
  // The three optional inputs come together.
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
}

}  // namespace weft::ir::ops
