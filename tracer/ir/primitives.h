// The primitives: all that an executor needs to know. This list is their specification.
//
// Nothing is implicit: the operands of an element-wise primitive have one shape and, unless noted,
// one dtype. Dimensions in attributes are never negative. Half types compute in float32 and round
// once per primitive. Integers wrap. No primitive traps or reads out of bounds, whatever its input.
//
// These attributes hold sizes, which may have symbols: every `shape`, `length`, `count`, `size` and
// `steps`, and a Constant's `value`, which is then a Size that is converted to the dtype.
#pragma once

#include <cstdint>

namespace weft::ir {

struct Op;

enum class Primitive : std::uint8_t {
  // Sources. Attributes are listed in braces, in order.
  Constant,    // () {value: Number, dtype, shape}
  Iota,        // () {dim, dtype, shape}: each element's index along `dim`.
  RandomBits,  // (seed, offset) {shape} -> int64. Both are int64 scalars. Element i, counted
               // row-major, is words 0 (low) and 1 (high) of Philox4x32-10 with the key `seed` and
               // the counter (offset + i, 0), each 64-bit number split low word first.

  // Element-wise, (x).
  Convert,  // {dtype}. To bool is x != 0. A real goes to an integer through int64, truncating and
            // saturating, NaN as 0. Anything goes to a half type through float32.
  Neg,      // Not bool.
  Abs,      // Not bool.
  Not,      // Bitwise on integers, logical on bool.
  Exp,      // From here to Floor, reals only.
  Exp2,
  Expm1,
  Log,
  Log2,
  Log10,
  Log1p,
  Sqrt,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Tanh,
  Erf,
  Erfc,
  Floor,

  // Element-wise, (a, b).
  Add,  // From here to Rem, not bool.
  Sub,
  Mul,
  Div,  // Integers truncate; a / 0 is 0, and the lowest value / -1 wraps.
  Rem,  // The sign of `a`, as fmod; for integers a % 0 is 0.
  Pow,  // From here to CopySign, reals only, and as in C.
  Atan2,
  Hypot,
  CopySign,
  Maximum,  // a if a > b or a is NaN, else b.
  Minimum,  // a if a < b or a is NaN, else b.
  And,      // From here to Xor, integers and bool.
  Or,
  Xor,
  ShiftLeft,   // Integers. The count is taken modulo the width.
  ShiftRight,  // Likewise; shifts zeros in.
  Equal,       // From here to LessEqual, the result is bool.
  NotEqual,
  Less,
  LessEqual,

  Select,  // (condition: bool, a, b)

  // Views: each element of the result is one element of an operand, or a fill.
  Broadcast,    // (x) {shape}: same rank; dimensions of size 1 grow.
  Reshape,      // (x) {shape}: row-major.
  Permute,      // (x) {dims}: result dimension i is x's dims[i].
  Slice,        // (x, start) {dim, length, step}: `start` is an int64 scalar, clamped so that the
                // slice fits; step >= 1.
  UpdateSlice,  // (x, update, start) {dim, step}: x with that slice replaced.
  Unfold,      // (x) {dims, window, stride, dilation, padding, count, fill: Number}. All but `fill`
               // are lists with an entry for each of `dims`, which ascend. Dimension dims[j] gets
               // the size count[j], and one of size window[j] is appended. Position (o, k) reads x
               // at o * stride - padding + k * dilation, or `fill` when that is outside x.
  WithLayout,  // (x) {order}: x itself, stored in the Layout `order`.

  // Reductions drop `dims`, which ascend and are not empty. Half types accumulate in float32.
  ReduceSum,  // (x) {dims}. Not bool. 0 over nothing.
  ReduceMax,  // (x) {dims}. NaN wins. The reduced sizes are not 0.
  ReduceMin,
  ReduceProduct,  // (x) {dims}. Not bool. 1 over nothing. Reals accumulate in float64.
  Moments,  // (x) {dims} -> (mean, variance): float32 or float64; divides by n; NaN over nothing.
  Fold,     // (x) {dims, stride, dilation, padding, size}: the adjoint of Unfold. Sums the windows,
            // x's last dimensions, into a result whose dimension dims[j] has the size size[j].

  // Along one dimension. An `index` is int64, with x's rank and, apart from `dim`, x's sizes.
  Gather,  // (x, index) {dim}: x at each index, clamped. x's `dim` is not empty, unless `index` is.
  Scatter,     // (x, index, updates) {dim}: x, with each of `updates`, which has the index's shape,
               // written at its index, in order along `dim`. An index outside x writes nothing.
  ScatterAdd,  // Likewise, but adds: as accurately as a sum, if over 512 updates. Not bool.
  ScatterMax,  // Likewise, but keeps the Maximum of the two.
  ScatterProduct,     // Likewise, but multiplies. Not bool.
  ScatterDistinct,    // As Scatter, but in any order. No line of `index` has a position of x twice.
  CumulativeSum,      // (x) {dim}: in order, from 0. Not bool. Reals accumulate in float64.
  CumulativeProduct,  // Likewise, from 1.

  // What libraries run. See kernels::ConvolutionProblem for the shapes.
  Matmul,                   // (a: [batch..., m, k], b: [batch..., k, n]), equal batches. Not bool.
  Convolution,              // (x, w) {stride, padding, dilation, groups}. Reals only.
  ConvolutionDataGradient,  // (dy, w) {stride, padding, dilation, groups, shape: of x}
  ConvolutionWeightGradient,  // (dy, x) {stride, padding, dilation, groups, shape: of w}

  // (operands...) {steps, carries, sequences, reverse, body}: runs the graph `body` once for each
  // step, or with `reverse` from the last step to the first. The operands are `carries` initial
  // values, `sequences` values whose first dimension is the steps, and then constants. The body
  // takes the carries, a slice of each sequence, and the constants. It gives the next carries and
  // then any further values. The results are the last carries, and each further value stacked by
  // step. A body has no Check and no collective.
  Loop,
  // (operands...) {name, source, dtypes, shape, size}: a user's kernel. Result i is a vector of
  // shape[i] elements of the DType numbered dtypes[i]. No operand or result is empty.
  // With a `source`, that is CUDA C++ that defines the kernel `name`. It runs on size[0] blocks of
  // size[1] threads, and takes the operands' and the results' addresses, and then the rest of
  // `size`. With no `source`, it is a function on the host: see kernels/host_function.h.
  Custom,

  // Collectives, which all `ranks` ranks of a job run together. `x` is a vector that is not empty.
  // `after` is a token: it is not read, but is computed first. Each runs once, in the graph's
  // order, whether or not its result is used.
  // They have no derivatives.
  AllReduce,  // (x, after) {ranks, reduction}: the ranks' "sum", "mean", "product", "min" or "max".
              // int32, int64, float32 or float64, and "mean" only the last two.
  BroadcastFrom,  // (x, after) {ranks, root}: the x of rank `root`.
  AllGather,      // (x, after) {ranks}: the ranks' x, end to end.

  // (ok: bool, subject?) {message} -> (): fails the run unless all of `ok` is true. `subject` has
  // the shape of `ok`, and one of its elements that fail takes the place of "{}" in the message.
  // Lowered away before a graph reaches an executor.
  Check,

  // No primitive: what Node::primitive() gives for any other op.
  None,
};

// Starts every primitive's op_type_name, as in "prim.reduce_sum": composites have PyTorch's names.
inline constexpr char kPrimitivePrefix[] = "prim.";

const Op& primitive_op(Primitive primitive);

constexpr bool is_elementwise(Primitive primitive) {
  return primitive >= Primitive::Convert && primitive <= Primitive::Select;
}

// Whether a maths library computes it: slowly, and to within a few units in the last place.
constexpr bool is_approximate(Primitive primitive) {
  using enum Primitive;
  return (primitive >= Exp && primitive <= Erfc && primitive != Sqrt) ||
         (primitive >= Pow && primitive <= Hypot);
}

constexpr bool is_scatter(Primitive primitive) {
  return primitive >= Primitive::Scatter && primitive <= Primitive::ScatterDistinct;
}

// What a scatter makes of an element and its update, unless it replaces the element.
constexpr Primitive combiner_of(Primitive scatter) {
  using enum Primitive;
  return scatter == ScatterAdd       ? Add
         : scatter == ScatterMax     ? Maximum
         : scatter == ScatterProduct ? Mul
                                     : None;
}

constexpr bool is_scan(Primitive primitive) {
  return primitive == Primitive::CumulativeSum || primitive == Primitive::CumulativeProduct;
}

// Whether it goes along its dimension in order.
constexpr bool is_ordered(Primitive primitive) {
  return is_scan(primitive) || (is_scatter(primitive) && primitive != Primitive::ScatterDistinct);
}

constexpr bool is_convolution(Primitive primitive) {
  return primitive >= Primitive::Convolution && primitive <= Primitive::ConvolutionWeightGradient;
}

constexpr bool is_collective(Primitive primitive) {
  return primitive >= Primitive::AllReduce && primitive <= Primitive::AllGather;
}

}  // namespace weft::ir
