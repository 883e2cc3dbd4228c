// Grows a graph a few nodes at a time. Each step takes a value, most often the newest so that
// chains form, and finds or makes whatever other operands its primitive needs. A finished graph
// may then go through the differentiating pass, and the result through it again.
//
// A graph with symbols should be valid for all their values, so its steps ask no question whose
// answer depends on those.
#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "autograd/derivation.h"
#include "tests/support/choices.h"
#include "tests/support/sample.h"
#include "tracer/ir/expand.h"
#include "tracer/ops/common/math.h"

namespace weft::test {
namespace {

using ir::Extents;
using ir::Primitive;
using ir::Size;
using ir::Type;
using ir::Value;
using enum ir::Primitive;

constexpr std::size_t kMaxRank = 5;
// A derivative has about three times the nodes, and takes as much longer to compile.
constexpr std::size_t kMaxDifferentiatedNodes = 100;

bool has(const Dims& dims, std::size_t dim) {
  return std::ranges::count(dims, static_cast<std::int64_t>(dim)) > 0;
}

autograd::Derivation derivation_of(const Sample& sample, std::span<const Type> inputs,
                                   std::span<const bool> needs_gradient) {
  if (!sample.symbols) return {*graph_op("graph", sample.graph), {}, inputs, needs_gradient};
  return {*graph_op("graph", ir::GraphTemplate(sample.graph, *sample.symbols)),
          {Extents(sample.symbols->all())},
          inputs,
          needs_gradient};
}

class Generator : Choices {
 public:
  explicit Generator(const Choices& choices) : Choices(choices) {}

  Sample generate() && {
    if (!tangle_ && dice_.chance(0.15)) {
      network();
    } else {
      keep(tensor_input({any_dtype(), any_shape()}));
      for (std::int64_t steps = step_count(); steps > 0; --steps) step();
    }
    return finish(/*chance_of_derivative=*/0.55);
  }

 private:
  // Leaves.

  Value input(const Type& type, reference::Array array, std::optional<Layout> layout) {
    sample_.signature.inputs.push_back(std::move(layout));
    sample_.inputs.push_back(std::move(array));
    return builder_.input(type);
  }

  Value input(const reference::Array& array, std::optional<Layout> layout) {
    return input(array.type, array, std::move(layout));
  }

  Value tensor_input(const Type& type) {
    return input(type, any_array(type.sample()), any_layout(type.rank()));
  }

  Value number_input(Number number) {
    const DType dtype = std::holds_alternative<double>(number) ? DType::Float64 : DType::Int64;
    return input(reference::filled({dtype, {}}, number), std::nullopt);
  }

  Value constant(Number value, const Type& type) {
    return builder_.apply(Constant, {}, {value, type.dtype, type.shape});
  }

  Value index(std::int64_t value) {
    const Type type{DType::Int64, {}};
    if (dice_.chance(0.45)) return number_input(value);
    if (dice_.chance(0.2)) {
      const Value terms = input(reference::filled({DType::Int64, {3}}, value), Layout{{0}});
      return builder_.apply(ReduceMax, {terms}, {Dims{0}});
    }
    return dice_.chance(0.7) ? constant(value, type)
                             : input(reference::filled(type.sample(), value), Layout());
  }

  Value size_index(Size size) { return ir::constant(builder_, size, {DType::Int64, {}}); }

  // Operands.

  Value keep(Value value) { return values_.emplace_back(value); }

  Value convert(Value x, DType dtype) {
    return x.dtype() == dtype ? x : builder_.apply(Convert, {x}, {dtype});
  }

  Value real(Value x) { return is_floating_point(x.dtype()) ? x : convert(x, DType::Float32); }
  Value numeric(Value x) { return x.dtype() == DType::Bool ? convert(x, DType::Int32) : x; }

  // `x`, which lacks the `missing` dimensions of `shape`, repeated along them.
  Value spread(Value x, const Dims& missing, const Extents& shape) {
    Extents kept = shape;
    for (const std::int64_t dim : missing) kept[dim] = 1;
    return builder_.apply(Broadcast, {builder_.apply(Reshape, {x}, {kept})}, {shape});
  }

  Value operand(const Type& type) {
    std::vector<Value> known;
    for (const Value value : values_) {
      if (same(value.shape().numel(), type.shape.numel())) known.push_back(value);
    }
    if (!known.empty() && dice_.chance(tangle_ ? 0.75 : 0.4)) {
      const Value x = convert(dice_.pick(known), type.dtype);
      return same(x.shape(), type.shape) ? x : builder_.apply(Reshape, {x}, {type.shape});
    }
    switch (dice_.between(0, 9)) {
      case 0: return constant(any_literal(type.dtype), type);
      case 1:
        return spread(convert(number_input(any_literal(type.dtype)), type.dtype),
                      Layout::row_major(type.rank()).order, type.shape);
      case 2: return generated(type);
      case 3:
      case 4:
      case 5: return broadcast_input(type);
      default: return keep(tensor_input(type));
    }
  }

  Value generated(const Type& type) {
    if (type.rank() > 0 && dice_.chance(0.6)) {
      return builder_.apply(Iota, {}, {dice_.between(0, type.rank() - 1), type.dtype, type.shape});
    }
    const Value bits = builder_.apply(RandomBits,
                                      {index(static_cast<std::int64_t>(dice_.bits())),
                                       index(dice_.one_of<std::int64_t>({0, 5, -3, 0xFFFF'FFFE}))},
                                      {type.shape});
    return convert(is_floating_point(type.dtype) ? convert(bits, DType::Int8) : bits, type.dtype);
  }

  Value broadcast_input(const Type& type) {
    const Dims missing = type.rank() == 0 ? Dims() : some_dims(type.rank(), 0.6);
    Extents shape;
    for (std::size_t dim = 0; dim < type.rank(); ++dim) {
      if (!has(missing, dim)) shape.push_back(type.shape[dim]);
    }
    return spread(keep(tensor_input({type.dtype, shape})), missing, type.shape);
  }

  // Mostly moves `x` to where a logarithm is finite, so that NaNs do not drown the rest of a graph.
  Value mostly_positive(Value x) {
    if (!is_floating_point(x.dtype()) || dice_.chance(0.1)) return x;
    return builder_.apply(Add, {builder_.apply(Abs, {x}), constant(0.5, x.type())});
  }

  // Steps.

  std::int64_t step_count() {
    if (symbols_) return tangle_ ? dice_.between(3, 10) : dice_.between(1, 6);
    if (!tangle_) return dice_.between(1, 9);
    return dice_.chance(0.02) ? 150 : dice_.between(6, 24);
  }

  void step() {
    using Step = Value (Generator::*)(Value);
    static constexpr std::array<std::pair<Step, int>, 19> kWeights = {{
        {&Generator::unary, 8},        {&Generator::binary, 13},   {&Generator::gather, 3},
        {&Generator::scatter, 4},      {&Generator::scan, 2},      {&Generator::compare, 5},
        {&Generator::cast, 4},         {&Generator::broadcast, 3}, {&Generator::reshape, 7},
        {&Generator::permute, 6},      {&Generator::relayout, 2},  {&Generator::slice, 5},
        {&Generator::update_slice, 4}, {&Generator::windows, 6},   {&Generator::reduce, 10},
        {&Generator::normalize, 8},    {&Generator::matmul, 4},    {&Generator::convolve, 4},
        {&Generator::start_afresh, 2},
    }};
    const Value x = dice_.chance(tangle_ ? 0.4 : 0.7) ? values_.back() : dice_.pick(values_);
    if (tangle_ && dice_.chance(0.25)) {
      keep(dice_.chance(0.6) ? binary(x) : normalize(x));
      return;
    }
    if (symbols_ && dice_.chance(0.2)) {
      const Step chosen = dice_.one_of({&Generator::concatenate, &Generator::concatenate,
                                        &Generator::product_of_views, &Generator::product_of_views,
                                        &Generator::with_size});
      keep((this->*chosen)(x));
      return;
    }
    std::int64_t roll = dice_.between(0, 99);
    const auto* chosen = kWeights.begin();
    for (; roll >= chosen->second; ++chosen) roll -= chosen->second;
    keep((this->*chosen->first)(x));
  }

  Value start_afresh(Value /*x*/) {
    if (dice_.chance(0.3)) return number_input(any_literal(any_dtype()));
    return binary(keep(tensor_input({any_dtype(), any_shape()})));
  }

  Value unary(Value x) {
    if (x.dtype() == DType::Bool) return builder_.apply(Not, {x});
    if (!is_floating_point(x.dtype())) return builder_.apply(dice_.one_of({Neg, Abs, Not}), {x});
    if (dice_.chance(0.3)) {
      return builder_.apply(dice_.one_of({Log, Log2, Log10, Log1p, Sqrt, Sqrt}),
                            {mostly_positive(x)});
    }
    if (dice_.chance(0.3)) {
      const Primitive primitive = dice_.one_of({Exp2, Expm1, Tan, Asin, Acos, Erfc});
      // Clear of the poles, and of the ends of the domain, where no bound is tight.
      if (primitive >= Tan && primitive <= Acos) {
        x = builder_.apply(Mul, {builder_.apply(Tanh, {x}), constant(0.875, x.type())});
      }
      return builder_.apply(primitive, {x});
    }
    return builder_.apply(dice_.one_of({Neg, Abs, Exp, Sin, Cos, Tanh, Erf, Floor}), {x});
  }

  Primitive any_binary(DType dtype) {
    if (dtype == DType::Bool) return dice_.one_of({And, Or, Xor, Maximum, Minimum});
    if (dice_.chance(0.6)) return dice_.one_of({Add, Sub, Mul});
    if (is_floating_point(dtype))
      return dice_.one_of({Div, Div, Rem, Pow, Atan2, Hypot, CopySign, Maximum, Minimum});
    return dice_.one_of({Div, Rem, Maximum, Minimum, And, Or, Xor, ShiftLeft, ShiftRight});
  }

  Value binary(Value a) {
    const Primitive primitive = any_binary(a.dtype());
    Value b = operand(a.type());
    if (dice_.chance(0.5)) std::swap(a, b);
    if (primitive == Pow) a = mostly_positive(a);
    if (primitive == Div || primitive == Rem) b = mostly_positive(b);
    return builder_.apply(primitive, {a, b});
  }

  Value compare(Value x) {
    const Value condition =
        builder_.apply(dice_.one_of({Equal, NotEqual, Less, LessEqual}), {x, operand(x.type())});
    if (dice_.chance(0.25)) return condition;
    return builder_.apply(Select, {keep(condition), x, operand(x.type())});
  }

  Value cast(Value x) { return builder_.apply(Convert, {x}, {any_dtype()}); }

  Value broadcast(Value x) {
    const Extents shape = x.shape();
    std::vector<Size> sizes(shape.begin(), shape.end());
    const std::int64_t dim = dice_.between(0, std::ssize(sizes));
    sizes.insert(sizes.begin() + dim, small_size());
    return sizes.size() <= kMaxRank && fits(Extents(sizes)) ? spread(x, {dim}, Extents(sizes))
                                                            : unary(x);
  }

  // Merges and splits neighbouring dimensions, which may leave no boundary where it was.
  Value reshape(Value x) {
    std::vector<Size> sizes;
    for (const Size size : x.shape()) {
      if (!sizes.empty() && dice_.chance(0.5)) {
        sizes.back() *= size;
      } else {
        sizes.push_back(size);
      }
    }
    if (sizes.empty()) sizes.push_back(1);
    for (int tries = 0; tries < 4 && sizes.size() < kMaxRank; ++tries) {
      const std::int64_t dim = dice_.between(0, std::ssize(sizes) - 1);
      const Size factor =
          symbols_ && dice_.chance(0.6) ? free_size() : dice_.one_of({1, 2, 2, 3, 4, 5, 7, 16});
      const std::optional<Size> rest = exact_quotient(sizes[dim], factor);
      if (!rest || dice_.chance(0.4)) continue;
      sizes[dim] = *rest;
      sizes.insert(sizes.begin() + dim + dice_.between(0, 1), factor);
    }
    return builder_.apply(Reshape, {x}, {Extents(sizes)});
  }

  Value permute(Value x) { return builder_.apply(Permute, {x}, {any_order(x.type().rank())}); }
  Value relayout(Value x) { return builder_.apply(WithLayout, {x}, {any_order(x.type().rank())}); }

  Value at_least_a_vector(Value x) {
    return x.shape().empty() ? spread(x, {0}, {small_size()}) : x;
  }

  struct Cut {
    std::int64_t dim;
    std::int64_t step;
    Size length;
    Value start;
  };

  Cut any_cut(const Extents& shape) {
    const std::int64_t dim = dice_.between(0, shape.size() - 1);
    const std::int64_t step = dice_.one_of({1, 1, 1, 2, 3});
    if (!shape[dim].is_constant()) return varying_cut(dim, step, shape[dim]);
    const std::int64_t most = divide_up(shape[dim], step).pinned();
    const std::int64_t length = most == 0 || dice_.chance(0.02) ? 0 : dice_.between(1, most);
    const std::int64_t start = dice_.chance(0.05)
                                   ? dice_.one_of({INT64_MIN, INT64_MAX, std::int64_t{1} << 32})
                                   : dice_.between(-1, (most - length) * step + 1);
    return {dim, step, length, index(start)};
  }

  Cut varying_cut(std::int64_t dim, std::int64_t step, Size size) {
    const Size most = divide_up(size, step);
    const Size length = dice_.one_of({most, divide_up(most, 2), divide_up(most, 2), min(most, 3),
                                      min(most, free_size()), max(most - 1, 1), max(most - 1, 0)});
    const Size room = size - 1 - (length - 1) * step;
    return {dim, step, length,
            dice_.chance(0.5)
                ? index(dice_.between(-1, 4))
                : size_index(dice_.one_of({room, room, floor_divide(room, 2), size}))};
  }

  Value concatenate(Value x) {
    x = at_least_a_vector(x);
    const std::int64_t dim = dice_.between(0, x.type().rank() - 1);
    Type other = x.type();
    other.shape[dim] = small_size();
    Type whole = other;
    whole.shape[dim] += x.shape()[dim];
    if (!fits(whole.shape)) return unary(x);
    Value y = operand(other);
    if (dice_.chance(0.5)) std::swap(x, y);
    const Value half = builder_.apply(UpdateSlice, {constant(0.0, whole), x, size_index(0)},
                                      {dim, std::int64_t{1}});
    return builder_.apply(UpdateSlice, {half, y, size_index(x.shape()[dim])},
                          {dim, std::int64_t{1}});
  }

  // As a mean uses its count.
  Value with_size(Value x) {
    x = numeric(x);
    return builder_.apply(dice_.one_of({Add, Mul, Div}),
                          {x, ir::constant(builder_, varying_size(), x.type())});
  }

  Value slice(Value x) {
    x = at_least_a_vector(x);
    const Cut cut = any_cut(x.shape());
    return builder_.apply(Slice, {x, cut.start}, {cut.dim, cut.length, cut.step});
  }

  // The update is often made from another slice of `x`, which one in place must not overwrite
  // early.
  Value update_slice(Value x) {
    x = at_least_a_vector(x);
    const Cut cut = any_cut(x.shape());
    Type type = x.type();
    type.shape[cut.dim] = cut.length;
    const Value from = dice_.chance(0.5) ? cut.start : index(dice_.between(0, 3));
    const Value update =
        dice_.chance(0.5)
            ? operand(type)
            : binary(builder_.apply(Slice, {x, from}, {cut.dim, cut.length, cut.step}));
    return builder_.apply(UpdateSlice, {x, update, cut.start}, {cut.dim, cut.step});
  }

  // An index for `x` along `dim`, at times out of range, and at times the same across the lines.
  Value any_index(Value x, std::int64_t dim) {
    Type type{DType::Int64, x.shape()};
    type.shape[dim] = symbols_ ? small_size() : dice_.one_of({1, 2, 5, 40});
    if (!fits(type.shape)) type.shape[dim] = 1;
    const Value at = dice_.chance(0.5) ? broadcast_input(type) : tensor_input(type);
    // Integers are small, and would reach only the start of a long dimension.
    return symbols_ && dice_.chance(0.4) ? at * divide_up(x.shape()[dim], 8) : at;
  }

  Value gather(Value x) {
    x = at_least_a_vector(x);
    const std::int64_t dim = dice_.between(0, x.type().rank() - 1);
    if (x.shape()[dim] == 0) return unary(x);
    return builder_.apply(Gather, {x, any_index(x, dim)}, {dim});
  }

  Value scatter(Value x) {
    x = at_least_a_vector(x);
    const std::int64_t dim = dice_.between(0, x.type().rank() - 1);
    Value at = any_index(x, dim);
    const bool distinct = dice_.chance(0.25);
    if (distinct) {
      const Value position = iota(builder_, dim, at.type());
      at = dice_.chance(0.5) ? position * 2 - 3 : where(at > 0, x.shape()[dim] - position, -1);
    }
    const Value updates = x.shape()[dim] > 0 && dice_.chance(0.3)
                              ? binary(builder_.apply(Gather, {x, at}, {dim}))
                              : operand({x.dtype(), at.shape()});
    if (distinct) return builder_.apply(ScatterDistinct, {x, at, updates}, {dim});
    const bool adds = x.dtype() != DType::Bool && dice_.chance(0.6);
    // A product is held to its exact value, so only integers get one.
    const bool multiplies = !is_floating_point(x.dtype()) && dice_.chance(0.6);
    const ir::Primitive primitive = adds ? (multiplies ? ScatterProduct : ScatterAdd)
                                         : dice_.one_of({Scatter, Scatter, ScatterMax});
    return builder_.apply(primitive, {x, at, updates}, {dim});
  }

  Value scan(Value x) {
    x = numeric(at_least_a_vector(x));
    return builder_.apply(dice_.one_of({CumulativeSum, CumulativeSum, CumulativeProduct}), {x},
                          {dice_.between(0, x.type().rank() - 1)});
  }

  // Unfolds, and then pools, folds back, or leaves the windows as they are.
  Value windows(Value x) {
    x = numeric(at_least_a_vector(x));
    const Extents shape = x.shape();
    const Dims dims = some_dims(shape.size());
    Dims window, stride, dilation, padding, appended;
    Extents count, size;
    Extents unfolded_shape = shape;
    for (const std::int64_t dim : dims) {
      window.push_back(dice_.between(1, 3));
      stride.push_back(dice_.one_of({1, 1, 2, 2, 3}));
      dilation.push_back(dice_.one_of({1, 1, 1, 2}));
      padding.push_back(dice_.one_of({0, 0, 1, 1, 2, -1}));
      const Size room = shape[dim] + 2 * padding.back() - (window.back() - 1) * dilation.back() - 1;
      count.push_back(floor_divide(max(room, 0), stride.back()) + dice_.one_of({1, 1, 2}));
      size.push_back(shape[dim]);
      appended.push_back(std::ssize(unfolded_shape));
      unfolded_shape[dim] = count.back();
      unfolded_shape.push_back(window.back());
    }
    if (unfolded_shape.size() > kMaxRank + 1 || !fits(unfolded_shape)) return unary(x);
    const Value unfolded = builder_.apply(
        Unfold, {x}, {dims, window, stride, dilation, padding, count, any_literal(x.dtype())});
    if (dice_.chance(0.2)) return unfolded;
    if (dice_.chance(0.5)) return reduce_over(unfolded, appended);
    return builder_.apply(Fold, {binary(unfolded)}, {dims, stride, dilation, padding, size});
  }

  Value reduce_over(Value x, const Dims& dims) {
    const bool wide_real = x.dtype() == DType::Float32 || x.dtype() == DType::Float64;
    if (wide_real && dice_.chance(0.3)) {
      std::vector<Value> moments = builder_.apply(primitive_op(Moments), std::array{x}, {dims});
      if (dice_.chance(0.5)) std::swap(moments[0], moments[1]);
      keep(moments[0]);
      return moments[1];
    }
    if (x.shape().numel() > 0 && dice_.chance(0.35)) {
      return builder_.apply(dice_.one_of({ReduceMax, ReduceMin}), {x}, {dims});
    }
    return builder_.apply(dice_.chance(0.1) ? ReduceProduct : ReduceSum, {numeric(x)}, {dims});
  }

  Value reduce(Value x) {
    x = at_least_a_vector(x);
    const Dims dims = some_dims(x.type().rank());
    if (dice_.chance(0.3)) keep(reduce_over(binary(x), dims));
    return reduce_over(x, dims);
  }

  // Feeds reductions back into what they reduced, as softmax and batch norm do.
  Value normalize(Value x) {
    x = numeric(at_least_a_vector(x));
    const Extents shape = x.shape();
    const Dims dims = dice_.chance(0.4) ? Dims{shape.size() - 1} : some_dims(shape.size(), 0.6);
    do {
      Value statistic = keep(reduce_over(x, dims));
      if (dice_.chance(0.4)) statistic = keep(binary(statistic));
      x = builder_.apply(dice_.one_of({Sub, Mul, Add}), {x, spread(statistic, dims, shape)});
      if (dice_.chance(0.4)) x = unary(keep(x));
    } while (dice_.chance(0.35));
    return x;
  }

  Value matmul(Value x) {
    if (x.type().rank() < 2) return broadcast(x);
    return multiply(numeric(x), &Generator::operand);
  }

  Value multiply(Value x, Value (Generator::*other_operand)(const Type&)) {
    const std::size_t row = x.type().rank() - 2;
    const bool on_left = dice_.chance(0.5);
    const std::size_t shared = on_left ? row + 1 : row;
    const std::size_t free = on_left ? row : row + 1;
    Extents result = x.shape();
    result[shared] = small_size();
    Type other = {x.dtype(), result};
    other.shape[free] = x.shape()[shared];
    if (!fits(result) || !fits(other.shape)) return unary(x);
    const Value y = (this->*other_operand)(other);
    return on_left ? builder_.apply(Matmul, {x, y}) : builder_.apply(Matmul, {y, x});
  }

  // A part of a larger tensor, perhaps transposed, which a library may read where it lies.
  Value view_of_input(const Type& type) {
    const Dims order =
        dice_.chance(0.5) ? Layout::row_major(type.rank()).order : any_order(type.rank());
    Type whole{type.dtype, {}};
    for (const std::int64_t dim : order) whole.shape.push_back(type.shape[dim]);
    const std::int64_t dim = dice_.between(0, type.rank() - 1);
    const std::int64_t step = dice_.one_of({1, 1, 1, 2});
    const Size length = whole.shape[dim];
    const Size spare = small_size();
    whole.shape[dim] = length * step + spare;
    if (!fits(whole.shape)) return operand(type);
    const Value start = dice_.chance(0.6) ? index(dice_.between(-1, 4)) : size_index(spare);
    const Value part = builder_.apply(Slice, {tensor_input(whole), start}, {dim, length, step});
    return builder_.apply(Permute, {part}, {ir::inverse_permutation(order)});
  }

  Value product_of_views(Value x) {
    if (x.type().rank() < 2) return broadcast(x);
    x = real(x);
    if (dice_.chance(0.5)) x = slice(x);
    if (dice_.chance(0.5)) x = permute(x);
    return multiply(x, &Generator::view_of_input);
  }

  // A convolution of `x`, or of a new image, and perhaps one of its gradients.
  Value convolve(Value x) {
    if (x.type().rank() < 3 || x.type().rank() > 5 || !fits(x.shape(), kMaxSmallElements)) {
      x = keep(tensor_input({any_dtype(),
                             {size_between(1, 3), dice_.one_of({1, 3, 4, 8, 16}),
                              size_between(1, 9), size_between(1, 9)}}));
    }
    x = real(x);
    const Extents shape = x.shape();
    std::int64_t groups = dice_.one_of<std::int64_t>({1, 1, 1, 2, shape[1].sample()});
    if (!exact_quotient(shape[1], groups)) groups = 1;
    Extents filter = {groups * (groups > 1 ? dice_.between(1, 3) : dice_.one_of({1, 3, 8, 16})),
                      shape[1] / groups};
    Dims stride, padding, dilation;
    for (std::size_t dim = 2; dim < shape.size(); ++dim) {
      filter.push_back(dice_.one_of({1, 2, 3, 3}));
      stride.push_back(dice_.one_of({1, 1, 2}));
      dilation.push_back(dice_.one_of({1, 1, 1, 2}));
      const std::int64_t least = shape[dim].is_constant() ? shape[dim].pinned() : 1;
      const std::int64_t lack = (filter.back().pinned() - 1) * dilation.back() + 1 - least;
      padding.push_back(std::max(dice_.between(0, 1), (lack + 1) / 2));
    }
    const Value w = operand({x.dtype(), filter});
    const Value y = builder_.apply(Convolution, {x, w}, {stride, padding, dilation, groups});
    if (dice_.chance(0.4)) return y;
    const Value dy = dice_.chance(0.5) ? operand(y.type()) : binary(keep(y));
    return dice_.chance(0.5) ? builder_.apply(ConvolutionDataGradient, {dy, w},
                                              {stride, padding, dilation, groups, shape})
                             : builder_.apply(ConvolutionWeightGradient, {dy, x},
                                              {stride, padding, dilation, groups, filter});
  }

  // Networks: wide enough for the generated GEMM and Winograd, with what they take as epilogues.

  void network() {
    const DType dtype =
        dice_.chance(0.75) ? DType::Float32 : dice_.one_of({DType::BFloat16, DType::Float16});
    const bool dense = dice_.chance(0.4);
    Extents shape = dense ? Extents{symbols_ ? varying_size() : dice_.one_of({1, 5, 6, 13, 32, 67}),
                                    channel_count()}
                          : Extents{size_between(1, 3), channel_count(), size_between(3, 12),
                                    size_between(3, 12)};
    // Winograd pays only with enough whole tiles.
    if (!dense && !symbols_ && shape[2] > 9) shape = {2, 48, 12, 12};
    keep(tensor_input({dtype, shape}));
    for (int layers = dice_.one_of({1, 1, 2, 3}); layers > 0; --layers) {
      keep(dense ? linear_layer(values_.back()) : convolution_layer(values_.back()));
      for (std::int64_t ops = dice_.between(0, 3); ops > 0; --ops)
        keep(after_layer(values_.back()));
    }
    if (dice_.chance(0.3)) step();
  }

  std::int64_t channel_count() { return dice_.one_of({3, 16, 17, 24, 32, 32, 32, 32, 48, 64}); }

  // Small, so that a deep network's values stay near 1.
  Value weight(const Type& type) {
    reference::Reals elements = any_array(type.pinned()).reals();
    for (double& element : elements) element /= 16;
    return input(reference::make_array(type.pinned(), elements), any_layout(type.rank()));
  }

  Value linear_layer(Value x) {
    const std::int64_t features = channel_count();
    if (dice_.chance(0.3)) return ir::matmul(x, weight({x.dtype(), {x.shape()[1], features}}));
    return ir::matmul(x, transpose(weight({x.dtype(), {features, x.shape()[1]}}), 0, 1));
  }

  Value convolution_layer(Value x) {
    const std::int64_t channels = x.shape()[1].pinned();
    const std::int64_t filters = dice_.chance(0.5) ? channels : channel_count();
    const std::int64_t groups = filters == channels && dice_.chance(0.1) ? channels : 1;
    const std::int64_t window = dice_.one_of({1, 3, 3});
    const std::int64_t stride = dice_.one_of({1, 1, 1, 2});
    const bool may_shrink = surely_at_most(window, min(x.shape()[2], x.shape()[3]));
    const std::int64_t padding = may_shrink && dice_.chance(0.2) ? 0 : window / 2;
    const Value w = weight({x.dtype(), {filters, channels / groups, window, window}});
    return builder_.apply(Convolution, {x, w},
                          {Dims{stride, stride}, Dims{padding, padding}, Dims{1, 1}, groups});
  }

  // A bias, a ReLU, a residual or the like, batch norm, or a pool.
  Value after_layer(Value x) {
    const std::size_t rank = x.type().rank();
    switch (dice_.between(0, 9)) {
      case 0:
      case 1:
      case 2: return x + along(tensor_input({x.dtype(), {x.shape()[1]}}), 1, rank);
      case 3:
      case 4: return where(x <= 0, 0, x);
      case 5: return unary(x);
      case 6: return batch_norm(x);
      case 7: return rank == 4 ? pool(x) : binary(x);
      default: return binary(x);
    }
  }

  Value batch_norm(Value x) {
    const Dims dims = ir::other_dims({1}, x.type().rank());
    const Value wide = widen(x);
    const auto [mean, variance] = moments(wide, dims);
    const Value scale = unsqueeze(1 / sqrt(variance + 0.125), dims);
    return convert((wide - unsqueeze(mean, dims)) * scale, x.dtype());
  }

  Value pool(Value x) {
    const std::int64_t window = dice_.between(2, 3);
    const std::int64_t padding = window - 2;
    const Extents count = {(x.shape()[2] + 1) / 2, (x.shape()[3] + 1) / 2};
    const bool largest = dice_.chance(0.5);
    const Value windows = builder_.apply(
        Unfold, {x},
        {Dims{2, 3}, Dims{window, window}, Dims{2, 2}, Dims{1, 1}, Dims{padding, padding}, count,
         largest ? ir::lowest(x.dtype()) : Number(0.0)});
    return largest ? amax(windows, {4, 5}) : sum(windows, {4, 5});
  }

  // Derivatives.

  // `forward` and its backward graph as one, like a jitted training step. None if no gradient
  // flows.
  std::optional<Sample> differentiate(const Sample& forward) && {
    std::vector<Value> inputs;
    std::vector<Type> types;
    const std::size_t count = forward.inputs.size();
    const auto needs_gradient = std::make_unique<bool[]>(count);
    for (std::size_t i = 0; i < count; ++i) {
      const std::optional<Layout>& layout = forward.signature.inputs[i];
      types.push_back(forward.graph.type(forward.graph.inputs()[i]));
      inputs.push_back(input(types[i], forward.inputs[i], layout));
      needs_gradient[i] = layout && is_floating_point(types[i].dtype) && dice_.chance(0.8);
    }
    const autograd::Derivation derivative =
        derivation_of(forward, types, {needs_gradient.get(), count});
    const std::vector<Value> outputs = inline_graph(derivative.forward(), builder_, inputs);

    std::vector<Value> operands;
    for (const auto [kind, index] : derivative.saved()) {
      operands.push_back(kind == autograd::Saved::Kind::Input ? inputs[index] : outputs[index]);
    }
    const std::vector<bool> differentiable = derivative.differentiable();
    std::vector<bool> has_gradient(outputs.size());
    for (std::size_t i = 0; i < derivative.result_count(); ++i) {
      if (dice_.chance(0.5)) keep(outputs[i]);
      has_gradient[i] = differentiable[i] && (i == 0 || dice_.chance(0.6));
      if (has_gradient[i]) operands.push_back(operand(outputs[i].type()));
    }
    const auto backward = derivative.backward(has_gradient);
    if (backward.inputs.empty()) return std::nullopt;

    builder_.set_origin("graph_backward");
    const std::vector<Value> gradients = inline_graph(backward.graph, builder_, operands);
    builder_.set_origin({});
    const bool descends = dice_.chance(0.4);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      keep(descends ? inputs[backward.inputs[i]] - gradients[i] * 0.25 : gradients[i]);
    }
    sample_.derivatives = forward.derivatives + 1;
    return finish(/*chance_of_derivative=*/0.08);
  }

  // Results.

  Sample finish(double chance_of_derivative) {
    sample_.symbols = symbols_;
    sample_.graph = expand_composites(std::move(builder_).finish(choose_outputs()));
    if (sample_.graph.nodes().size() <= kMaxDifferentiatedNodes &&
        dice_.chance(chance_of_derivative)) {
      const Choices& choices = *this;
      if (auto derivative = Generator(choices).differentiate(sample_))
        return *std::move(derivative);
    }
    choose_updates();
    sample_.signature.tf32 = {.convolution = false, .matmul = false};
    sample_.signature.generic_sizes = dice_.chance(0.4);
    sample_.signature.repeated = dice_.chance(0.3);
    return std::move(sample_);
  }

  // Most values that nothing uses, and a few others, which may be inputs or repeats.
  std::vector<Value> choose_outputs() {
    std::vector<bool> used(builder_.graph().value_count());
    for (const ir::Node& node : builder_.graph().nodes()) {
      for (const ir::ValueId value : node.inputs) used[value] = true;
    }
    std::vector<Value> outputs = {values_.back()};
    values_.pop_back();
    for (const Value value : values_) {
      if (dice_.chance(used[value.id()] ? 0.12 : 0.85)) outputs.push_back(value);
    }
    if (dice_.chance(0.1)) outputs.push_back(dice_.pick(outputs));
    return outputs;
  }

  void choose_updates() {
    const ir::Graph& graph = sample_.graph;
    std::vector<bool> updated(graph.inputs().size());
    for (std::size_t output = 0; output < graph.outputs().size(); ++output) {
      for (std::size_t in = 0; in < updated.size(); ++in) {
        if (updated[in] || !sample_.signature.inputs[in] ||
            !same(graph.type(graph.inputs()[in]), graph.type(graph.outputs()[output])) ||
            dice_.chance(tangle_ ? 0.35 : 0.6)) {
          continue;
        }
        sample_.signature.updates.push_back({in, output});
        updated[in] = true;
        break;
      }
    }
  }

  ir::Builder builder_;
  // What later steps may use, and what may become an output.
  std::vector<Value> values_;
  Sample sample_;
};

}  // namespace

Sample random_sample(std::uint32_t seed) { return Generator(Choices(seed)).generate(); }

Sample random_sample_with_symbols(std::uint32_t seed) {
  return Generator(Choices::with_symbols(seed)).generate();
}

}  // namespace weft::test
