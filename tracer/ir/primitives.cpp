#include "tracer/ir/primitives.h"

#include <array>
#include <utility>

#include "runtime/base/check.h"
#include "tracer/ir/op.h"
#include "tracer/ir/shape_rules.h"

namespace weft::ir {
namespace {

namespace rules = shape_rules;
using enum Primitive;

// The dtypes that a primitive's first operand may have.
struct Domain {
  const char* description;
  bool (*contains)(DType);
};

constexpr Domain kAny{"anything", [](DType) { return true; }};
constexpr Domain kBool{"bool", [](DType dtype) { return dtype == DType::Bool; }};
constexpr Domain kNumbers{"an integer or a real", [](DType dtype) { return dtype != DType::Bool; }};
constexpr Domain kReals{"a real", is_floating_point};
constexpr Domain kWideReals{
    "float32 or float64", [](DType dtype) { return is_floating_point(dtype) && !is_half(dtype); }};
constexpr Domain kWideNumbers{"int32, int64, float32 or float64",
                              [](DType dtype) { return element_size(dtype) >= 4; }};
constexpr Domain kBits{"an integer or bool", [](DType dtype) { return !is_floating_point(dtype); }};
constexpr Domain kIntegers{
    "an integer", [](DType dtype) { return !is_floating_point(dtype) && dtype != DType::Bool; }};

struct Definition {
  Primitive primitive;
  const char* name;
  std::initializer_list<ArgTuple::Arg> inputs;
  Domain domain;
  rules::Results (*rule)(const rules::Call&);
  std::initializer_list<const char*> attributes;
  std::initializer_list<ArgTuple::Arg> outputs = {"result"};
};

// An attribute's name decides its kind.
std::size_t kind_of(std::string_view name) {
  if (name == "value" || name == "fill") return Attribute(Number()).index();
  if (name == "dim" || name == "length" || name == "step" || name == "groups" || name == "ranks" ||
      name == "root" || name == "steps" || name == "carries" || name == "sequences") {
    return Attribute(std::int64_t()).index();
  }
  if (name == "dtype") return Attribute(DType()).index();
  if (name == "shape") return Attribute(Shape()).index();
  if (name == "message" || name == "reduction" || name == "name" || name == "source") {
    return Attribute(std::string()).index();
  }
  if (name == "reverse") return Attribute(false).index();
  if (name == "body") return Attribute(Body()).index();
  return Attribute(Dims()).index();
}

bool holds_sizes(std::string_view name) {
  return name == "value" || name == "shape" || name == "length" || name == "count" ||
         name == "size" || name == "steps";
}

std::string list_operands(const rules::Call& call) {
  std::string text;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    text +=
        format_text("\n  {}: {}", call.op.inputs.name_of(i, call.inputs.size()), call.inputs[i]);
  }
  return text;
}

rules::Results infer(const rules::Call& call, Domain domain, decltype(Definition::rule) rule) {
  try {
    if (!call.inputs.empty() && !domain.contains(call.inputs[0].dtype)) {
      fail("{} must be {}, not {}", call.op.inputs.name_of(0, call.inputs.size()),
           domain.description, call.inputs[0].dtype);
    }
    rules::Results results = rule(call);
    for (const Type& result : results) rules::require_representable(result);
    return results;
  } catch (const Error& error) {
    fail("{}: {}{}", call.op.op_type_name, error.what(), list_operands(call));
  }
}

class Table {
 public:
  Table();
  const Op& operator[](Primitive primitive) const { return ops_[index_of(primitive)]; }

 private:
  static constexpr std::size_t index_of(Primitive primitive) {
    return static_cast<std::size_t>(primitive);
  }
  void add(const Definition& definition);

  std::array<Op, static_cast<std::size_t>(Check) + 1> ops_;
};

void Table::add(const Definition& definition) {
  Op& op = ops_[index_of(definition.primitive)];
  op.op_type_name = std::string(kPrimitivePrefix) + definition.name;
  op.primitive = definition.primitive;
  op.inputs = definition.inputs;
  op.outputs = definition.outputs;
  op.has_checks = definition.primitive == Check;
  for (const char* name : definition.attributes) {
    op.attributes.push_back({name, kind_of(name), holds_sizes(name)});
  }
  op.infer = [&op, domain = definition.domain, rule = definition.rule](
                 std::span<const Type> inputs, const Attributes& attributes) {
    return infer({op, inputs, attributes}, domain, rule);
  };
}

Table::Table() {
  const auto unary = [this](Primitive primitive, const char* name, Domain domain) {
    add({primitive, name, {"x"}, domain, rules::elementwise});
  };
  const auto binary = [this](Primitive primitive, const char* name, Domain domain) {
    add({primitive, name, {"a", "b"}, domain, rules::elementwise});
  };
  const auto comparison = [this](Primitive primitive, const char* name) {
    add({primitive, name, {"a", "b"}, kAny, rules::comparison});
  };

  // clang-format off
  add({Constant, "constant", {}, kAny, rules::constant, {"value", "dtype", "shape"}});
  add({Iota, "iota", {}, kAny, rules::iota, {"dim", "dtype", "shape"}});
  add({RandomBits, "random_bits", {"seed", "offset"}, kAny, rules::random_bits, {"shape"}});

  add({Convert, "convert", {"x"}, kAny, rules::convert, {"dtype"}});
  unary(Neg, "neg", kNumbers);
  unary(Abs, "abs", kNumbers);
  unary(Not, "not", kBits);
  unary(Exp, "exp", kReals);
  unary(Exp2, "exp2", kReals);
  unary(Expm1, "expm1", kReals);
  unary(Log, "log", kReals);
  unary(Log2, "log2", kReals);
  unary(Log10, "log10", kReals);
  unary(Log1p, "log1p", kReals);
  unary(Sqrt, "sqrt", kReals);
  unary(Sin, "sin", kReals);
  unary(Cos, "cos", kReals);
  unary(Tan, "tan", kReals);
  unary(Asin, "asin", kReals);
  unary(Acos, "acos", kReals);
  unary(Tanh, "tanh", kReals);
  unary(Erf, "erf", kReals);
  unary(Erfc, "erfc", kReals);
  unary(Floor, "floor", kReals);

  binary(Add, "add", kNumbers);
  binary(Sub, "sub", kNumbers);
  binary(Mul, "mul", kNumbers);
  binary(Div, "div", kNumbers);
  binary(Rem, "rem", kNumbers);
  binary(Pow, "pow", kReals);
  binary(Atan2, "atan2", kReals);
  binary(Hypot, "hypot", kReals);
  binary(CopySign, "copysign", kReals);
  binary(Maximum, "maximum", kAny);
  binary(Minimum, "minimum", kAny);
  binary(And, "and", kBits);
  binary(Or, "or", kBits);
  binary(Xor, "xor", kBits);
  binary(ShiftLeft, "shift_left", kIntegers);
  binary(ShiftRight, "shift_right", kIntegers);
  comparison(Equal, "equal");
  comparison(NotEqual, "not_equal");
  comparison(Less, "less");
  comparison(LessEqual, "less_equal");
  add({Select, "select", {"condition", "a", "b"}, kBool, rules::select});

  add({Broadcast, "broadcast", {"x"}, kAny, rules::broadcast, {"shape"}});
  add({Reshape, "reshape", {"x"}, kAny, rules::reshape, {"shape"}});
  add({Permute, "permute", {"x"}, kAny, rules::permute, {"dims"}});
  add({Slice, "slice", {"x", "start"}, kAny, rules::slice, {"dim", "length", "step"}});
  add({UpdateSlice, "update_slice", {"x", "update", "start"}, kAny, rules::update_slice,
       {"dim", "step"}});
  add({Unfold, "unfold", {"x"}, kAny, rules::unfold,
       {"dims", "window", "stride", "dilation", "padding", "count", "fill"}});
  add({WithLayout, "with_layout", {"x"}, kAny, rules::with_layout, {"order"}});

  add({ReduceSum, "reduce_sum", {"x"}, kNumbers, rules::sum, {"dims"}});
  add({ReduceMax, "reduce_max", {"x"}, kAny, rules::extremum, {"dims"}});
  add({ReduceMin, "reduce_min", {"x"}, kAny, rules::extremum, {"dims"}});
  add({ReduceProduct, "reduce_product", {"x"}, kNumbers, rules::sum, {"dims"}});
  add({Moments, "moments", {"x"}, kWideReals, rules::moments, {"dims"}, {"mean", "variance"}});
  add({Fold, "fold", {"x"}, kNumbers, rules::fold,
       {"dims", "stride", "dilation", "padding", "size"}});

  add({Gather, "gather", {"x", "index"}, kAny, rules::gather, {"dim"}});
  add({Scatter, "scatter", {"x", "index", "updates"}, kAny, rules::scatter, {"dim"}});
  add({ScatterAdd, "scatter_add", {"x", "index", "updates"}, kNumbers, rules::scatter, {"dim"}});
  add({ScatterMax, "scatter_max", {"x", "index", "updates"}, kAny, rules::scatter, {"dim"}});
  add({ScatterProduct, "scatter_product", {"x", "index", "updates"}, kNumbers, rules::scatter,
       {"dim"}});
  add({ScatterDistinct, "scatter_distinct", {"x", "index", "updates"}, kAny, rules::scatter,
       {"dim"}});
  add({CumulativeSum, "cumulative_sum", {"x"}, kNumbers, rules::scan, {"dim"}});
  add({CumulativeProduct, "cumulative_product", {"x"}, kNumbers, rules::scan, {"dim"}});

  add({Matmul, "matmul", {"a", "b"}, kNumbers, rules::matmul});
  add({Convolution, "convolution", {"x", "w"}, kReals, rules::convolution,
       {"stride", "padding", "dilation", "groups"}});
  add({ConvolutionDataGradient, "convolution_data_gradient", {"dy", "w"}, kReals,
       rules::convolution_data_gradient, {"stride", "padding", "dilation", "groups", "shape"}});
  add({ConvolutionWeightGradient, "convolution_weight_gradient", {"dy", "x"}, kReals,
       rules::convolution_weight_gradient, {"stride", "padding", "dilation", "groups", "shape"}});

  constexpr auto kMany = ArgTuple::Arity::Variadic;
  add({Loop, "loop", {{"operands", kMany}}, kAny, rules::loop,
       {"steps", "carries", "sequences", "reverse", "body"}, {{"results", kMany}}});
  add({Custom, "custom", {{"operands", kMany}}, kAny, rules::custom,
       {"name", "source", "dtypes", "shape", "size"}, {{"results", kMany}}});

  add({AllReduce, "all_reduce", {"x", "after"}, kWideNumbers, rules::all_reduce,
       {"ranks", "reduction"}});
  add({BroadcastFrom, "broadcast_from", {"x", "after"}, kAny, rules::broadcast_from,
       {"ranks", "root"}});
  add({AllGather, "all_gather", {"x", "after"}, kAny, rules::all_gather, {"ranks"}});

  add({Check, "check", {"ok", {"subject", ArgTuple::Arity::Optional}}, kBool, rules::check,
       {"message"}, {}});
  // clang-format on
}

}  // namespace

const Op& primitive_op(Primitive primitive) {
  // Never destroyed: graphs with static storage point into it.
  static const auto* const table = new Table;
  return (*table)[primitive];
}

}  // namespace weft::ir
