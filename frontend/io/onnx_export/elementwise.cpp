// The element-wise primitives.
#include <algorithm>
#include <array>
#include <limits>
#include <numbers>
#include <utility>

#include "frontend/io/onnx_export/nodes.h"
#include "runtime/base/check.h"

namespace weft::io::exporting {
namespace {

using ir::Primitive;

// Writes formulas over tensors of one dtype.
class Formula {
 public:
  Formula(GraphWriter& out, DType dtype) : out_(out), dtype_(dtype) {}

  std::string unary(Primitive primitive, const std::string& x) const {
    using enum Primitive;
    switch (primitive) {
      case Not: return op(dtype_ == DType::Bool ? "Not" : "BitwiseNot", {x});
      case Exp2: return op("Pow", {number(2), x});
      case Log2: return op("Mul", {op("Log", {x}), number(std::numbers::log2e)});
      case Log10: return op("Mul", {op("Log", {x}), number(std::numbers::log10e)});
      case Erfc: return op("Sub", {number(1), op("Erf", {x})});
      // Unlike exp(x) - 1, it does not cancel near 0.
      case Expm1:
        return op("Mul", {op("Tanh", {op("Mul", {x, number(0.5)})}),
                          op("Add", {op("Exp", {x}), number(1)})});
      // ONNX Runtime has no Tan in float64.
      case Tan:
        return dtype_ == DType::Float64 ? op("Div", {op("Sin", {x}), op("Cos", {x})})
                                        : op("Tan", {x});
      case Log1p: return log1p(x);
      default: fail_internal("an element-wise primitive has no export");
    }
  }

  // `b_is_safe` says that `b` is neither 0 nor -1.
  std::string binary(Primitive primitive, const std::string& a, const std::string& b,
                     bool b_is_safe) const {
    using enum Primitive;
    const bool is_real = is_floating_point(dtype_);
    const std::string bitwise = dtype_ == DType::Bool ? "" : "Bitwise";
    switch (primitive) {
      case Div: return is_real || b_is_safe ? op("Div", {a, b}) : quotient(a, b);
      case Rem: return is_real ? out_.op("Mod", {a, b}, {{"fmod", 1}}) : remainder(a, b, b_is_safe);
      case And: return op(bitwise + "And", {a, b});
      case Or: return op(bitwise + "Or", {a, b});
      case Xor: return op(bitwise + "Xor", {a, b});
      case NotEqual: return op("Not", {op("Equal", {a, b})});
      case CopySign: return copysign(a, b);
      case Atan2: return atan2(a, b);
      case Hypot: return hypot(a, b);
      default: fail_internal("an element-wise primitive has no export");
    }
  }

  // ONNX shifts only unsigned types, so these multiply and divide, in int64.
  std::string shift(bool left, const std::string& a, const std::string& b,
                    std::int64_t width) const {
    std::vector<Number> powers;
    for (int i = 0; i < width; ++i)
      powers.emplace_back(static_cast<std::int64_t>(std::uint64_t{1} << i));
    const std::string table = out_.constant(dtype_, {width}, powers);
    const std::string count = op("BitwiseAnd", {b, integer(width - 1)});
    const std::string power = op("Gather", {table, count});
    if (left) return op("Mul", {a, power});
    const auto top_bit = std::get<std::int64_t>(powers.back());
    const std::string low = op("BitwiseAnd", {a, integer((ir::Size(top_bit) - 1).sample())});
    const std::string lacks_top =
        op("Equal", {op("BitwiseAnd", {a, integer(top_bit)}), integer(0)});
    const std::string moved_top = op("Gather", {table, op("Sub", {integer(width - 1), count})});
    return op("Add", {op("Div", {low, power}), where(lacks_top, integer(0), moved_top)});
  }

 private:
  std::string op(const std::string& type, Names inputs) const {
    return out_.op(type, std::move(inputs));
  }
  std::string number(double value) const { return out_.scalar(dtype_, value); }
  std::string integer(std::int64_t value) const { return out_.scalar(dtype_, value); }
  std::string where(const std::string& condition, const std::string& a,
                    const std::string& b) const {
    return op("Where", {condition, a, b});
  }
  std::string is(const std::string& x, double value) const {
    return op("Equal", {x, number(value)});
  }

  // Kahan's: the quotient undoes the rounding of 1 + x.
  std::string log1p(const std::string& x) const {
    const std::string sum = op("Add", {x, number(1)});
    const std::string fix = op("Div", {x, op("Sub", {sum, number(1)})});
    const std::string factor = where(op("Greater", {x, number(1)}), number(1), fix);
    return where(is(sum, 1), x, op("Mul", {op("Log", {sum}), factor}));
  }

  // Runtimes trap on a division by 0, and on the lowest value divided by -1.
  std::string traps(const std::string& b) const { return op("Or", {is(b, 0), is(b, -1)}); }

  std::string quotient(const std::string& a, const std::string& b) const {
    return where(traps(b), op("Mul", {a, b}), op("Div", {a, where(traps(b), number(1), b)}));
  }

  // ONNX's Mod has the divisor's sign. The shorter a - a / b * b would not do, since ONNX Runtime
  // rewrites 1 / b * b even for integers.
  std::string remainder(const std::string& a, const std::string& b, bool b_is_safe) const {
    const std::string rest = op("Mod", {a, b_is_safe ? b : where(traps(b), number(1), b)});
    const std::string signs = op("Mul", {op("Sign", {rest}), op("Sign", {a})});
    return where(is(signs, -1), op("Sub", {rest, b}), rest);
  }

  // The reciprocal tells -0 from 0.
  std::string signbit(const std::string& x) const {
    return op("Less", {op("Add", {x, op("Div", {number(1), x})}), number(0)});
  }

  std::string copysign(const std::string& a, const std::string& b) const {
    return op("Mul", {op("Abs", {a}), where(signbit(b), number(-1), number(1))});
  }

  std::string atan2(const std::string& a, const std::string& b) const {
    const std::string are_alike = op("Equal", {op("Abs", {a}), op("Abs", {b})});
    const std::string signs = op("Mul", {op("Sign", {a}), op("Sign", {b})});
    const std::string angle = op("Atan", {where(are_alike, signs, op("Div", {a, b}))});
    return where(signbit(b), op("Add", {angle, copysign(number(std::numbers::pi), a)}), angle);
  }

  std::string hypot(const std::string& a, const std::string& b) const {
    const Names sizes = {op("Abs", {a}), op("Abs", {b})};
    const std::string larger = op("Max", sizes);
    const std::string ratio =
        where(op("Equal", sizes), number(1), op("Div", {op("Min", sizes), larger}));
    return op("Mul", {larger, op("Sqrt", {op("Add", {op("Mul", {ratio, ratio}), number(1)})})});
  }

  GraphWriter& out_;
  DType dtype_;
};

// Null unless one op of ONNX computes the primitive in any working type.
const char* same_op(Primitive primitive) {
  using enum Primitive;
  using Pair = std::pair<Primitive, const char*>;
  static constexpr std::array<Pair, 22> kOps = {{
      {Neg, "Neg"},      {Abs, "Abs"},     {Exp, "Exp"},
      {Log, "Log"},      {Sqrt, "Sqrt"},   {Sin, "Sin"},
      {Cos, "Cos"},      {Asin, "Asin"},   {Acos, "Acos"},
      {Tanh, "Tanh"},    {Erf, "Erf"},     {Floor, "Floor"},
      {Add, "Add"},      {Sub, "Sub"},     {Mul, "Mul"},
      {Pow, "Pow"},      {Maximum, "Max"}, {Minimum, "Min"},
      {Equal, "Equal"},  {Less, "Less"},   {LessEqual, "LessOrEqual"},
      {Select, "Where"},
  }};
  const auto* found = std::ranges::find(kOps, primitive, &Pair::first);
  return found == kOps.end() ? nullptr : found->second;
}

// The shape that the stored operands broadcast to.
ir::Extents stored_together(std::span<const Written> operands) {
  ir::Extents shape;
  for (const Written& operand : operands) {
    ir::Extents other = operand.stored;
    if (other.size() > shape.size()) std::swap(other, shape);
    for (std::size_t i = 0; i < other.size(); ++i) {
      if (!other[i].is(1)) shape[shape.size() - other.size() + i] = other[i];
    }
  }
  return shape;
}

Written write_convert(const NodeCall& call) {
  const Written& x = call[0];
  const DType to = call.type().dtype;
  if (x.number) return call.out.filled(call.type(), *x.number);
  // ONNX leaves it open what becomes of a real that the integer type cannot hold.
  const bool wraps = is_floating_point(x.type.dtype) && !is_floating_point(to) && to != DType::Bool;
  const DType between = wraps ? DType::Int64 : to;
  return {call.out.cast(call.out.cast(x, between), between, to), call.type(), x.stored};
}

// The IR's definitions multiply by 1 and add 0 freely, since its compiler removes that.
bool changes_nothing(Primitive primitive, const Written& b) {
  using enum Primitive;
  if (!b.number) return false;
  const double value = as_real(*b.number);
  return primitive == Mul || primitive == Div
             ? value == 1
             : (primitive == Add || primitive == Sub) && value == 0;
}

}  // namespace

Written write_elementwise(const NodeCall& call) {
  using enum Primitive;
  const Primitive primitive = call.node.primitive();
  if (primitive == Convert) return write_convert(call);
  const Written& last = call.operands.back();
  if (changes_nothing(primitive, last)) return call[0];
  if (primitive == Select && call[0].number) return call[as_real(*call[0].number) != 0 ? 1 : 2];

  const DType own = last.type.dtype;
  const bool is_bitwise = primitive == Not || (primitive >= And && primitive <= Xor);
  const bool is_shift = primitive == ShiftLeft || primitive == ShiftRight;
  const char* type = same_op(primitive);
  const DType dtype = is_bitwise ? own
                      : is_shift ? DType::Int64
                                 : working_type(type != nullptr ? own : compute_type(own));
  Names inputs;
  for (const Written& operand : call.operands) {
    const bool is_condition = primitive == Select && inputs.empty();
    inputs.push_back(call.out.cast(operand, is_condition ? DType::Bool : dtype));
  }

  const Formula formula(call.out, dtype);
  std::string name;
  if (type != nullptr) {
    name = call.out.op(type, inputs);
  } else if (is_shift) {
    const auto width = static_cast<std::int64_t>(8 * element_size(own));
    name = formula.shift(primitive == ShiftLeft, inputs[0], inputs[1], width);
  } else if (inputs.size() == 1) {
    name = formula.unary(primitive, inputs[0]);
  } else {
    name =
        formula.binary(primitive, inputs[0], inputs[1], last.number && as_real(*last.number) > 0);
  }
  const bool compares = primitive >= Equal && primitive <= LessEqual;
  return {compares ? name : call.out.cast(name, dtype, own), call.type(),
          stored_together(call.operands)};
}

}  // namespace weft::io::exporting
