// Element-wise functions of one tensor.
#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

using Function = Value (*)(Value);

// A function on the reals. Integers and bools give float32.
void add_real(Table& table, const char* name, Function function) {
  table.add(name, {"input"}, {}, [function](const Call& call) {
    const Value x = call["input"];
    const DType dtype = is_floating_point(x.dtype()) ? x.dtype() : DType::Float32;
    return convert(function(convert(x, compute_type(dtype))), dtype);
  });
}

// A function that keeps its operand's dtype, and is exact in it.
void add_numeric(Table& table, const char* name, Function function) {
  table.add(name, {"input"}, {}, [function](const Call& call) {
    const Value x = call["input"];
    if (x.dtype() == DType::Bool) call.refuse("input must be a number, but is bool");
    return function(x);
  });
}

Value round_down(Value x) { return is_floating_point(x.dtype()) ? floor(x) : x; }

Value round_up(Value x) { return is_floating_point(x.dtype()) ? -floor(-x) : x; }

Value bitwise_not(const Call& call) {
  const Value x = call["input"];
  if (is_floating_point(x.dtype())) {
    call.refuse("input must be an integer or bool, but is {}", x.dtype());
  }
  return ~x;
}

}  // namespace

void list_unary(Table& table) {
  add_real(table, "exp", exp);
  add_real(table, "log", log);
  add_real(table, "log1p", log1p);
  add_real(table, "sqrt", sqrt);
  add_real(table, "sin", sin);
  add_real(table, "cos", cos);
  add_real(table, "tanh", tanh);
  add_real(table, "erf", erf);
  add_real(table, "rsqrt", [](Value x) { return 1 / sqrt(x); });
  add_real(table, "reciprocal", [](Value x) { return 1 / x; });
  add_real(table, "sigmoid", [](Value x) { return 1 / (1 + exp(-x)); });

  add_numeric(table, "neg", [](Value x) { return -x; });
  add_numeric(table, "abs", abs);
  add_numeric(table, "floor", round_down);
  add_numeric(table, "ceil", round_up);
  add_numeric(table, "relu", [](Value x) { return maximum(x, 0); });

  table.add("isnan", {"input"}, {}, [](const Call& call) { return is_nan(call["input"]); });
  table.add("logical_not", {"input"}, {}, [](const Call& call) { return eq(call["input"], 0); });
  table.add("bitwise_not", {"input"}, {}, bitwise_not);
}

}  // namespace weft::ir::ops
