// The table of samples. A row is one call, in C++ and in Python, with its inputs:
//
//   SAMPLES(activations) {  // In any tests/frontend/ops/*_samples.cpp, inside namespace
//   weft::test.
//     return {
//         Row("relu", CALL(relu(x[0])), "F.relu(x[0])", {reals()}).elementwise(),
//         Row("linear", CALL(linear(x[0], x[1])), "F.linear(*x)", {reals({kAny, 3}), reals({2,
//         3})}), Row("sort", CALL(sort(x[0], 1)), "x[0].sort(1)", {reals({2, 5})}), Row("sum",
//         CALL(x[0].sum()), "x[0].sum()", {{{2}, {1, 5}}}).gives({{}, {6}}), Row("sum",
//         CALL(x[0].sum({2})), "x[0].sum(2)", {reals()}).refused("sum: dimension 2"),
//     };
//   }
//
// The name is the op's in the op table, or else that of the public function. Every op needs a row.
// A call must not change its inputs: clone() first. Python sees `x`, `torch`, `F`, `nn`, `math`,
// `nan`, `inf` and what any tests/parity/*_peers.py defines, and gives a tensor, a number or a
// sequence of them. It may be "" where PyTorch has nothing alike, if the row gives() its result.
//
// Each row becomes these variants, which differs() and without() name by their tags:
//
//   Tags                              Inputs
//   bool ... float64                  as written, in each of the ten dtypes
//     and `integers` or `half`        (the five integer types; float16 and bfloat16)
//   transposed                        views: dimensions stored in reverse, or every other element
//   nan, inf                          with a NaN, or with both infinities; no gradients compared
//   last_inf, which `inf` names too   with one infinity in the last input, if not elementwise()
//   empty, odd                        kAny is 0, or 37. A lone input is emptied without kAny too
//   scalar                            a lone input with no dimensions
//   empty, odd, scalar, broadcast     for an elementwise() row, whatever its shapes
//   mixed                             an elementwise() row's inputs in different dtypes
//   limits                            in int8, scaled up to its limits
//   long                              601 for each size that equals the first input's last, or kAny
//   offset                            with a large number added, in float32 and the half types
//   outlier                           with one huge element, in float32 and float16
//
// The row as written must work in the four real types. Any other variant may throw weft::Error, so
// long as PyTorch refuses it too. Values and gradients are compared between the interpreter, the
// CPU, CUDA and PyTorch, and the row as written also with finite differences and under vmap. The
// last three kinds are also held to float64.
//
// To run the rows of one SAMPLES block, or of one op:
//   ops_test --gtest_filter='*/activations'       WEFT_TEST_OPS='relu|gelu' ops_test
//   ./dev parity ops --only 'activations|sum'
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <source_location>
#include <string>
#include <tuple>
#include <vector>

#include "tracer/ir/op.h"

namespace weft::test {

using Tensors = std::vector<Tensor>;

// A size that variants choose: 2 in the row as written. Only for drawn inputs.
inline constexpr std::int64_t kAny = -1;

// An input or a result. Write one out as `{shape, values}` or `{shape, values, dtype}`, or draw it
// with the functions below.
struct Data {
  struct Range {
    double low = 0;
    double high = 0;
    bool either_sign = false;
  };

  Shape shape;
  std::vector<double> values;
  // Float64 stands for the type under test, and such inputs are differentiated. In an integer type
  // their values are rounded, in uint8 they lose their signs, and in bool they are `value > 0`.
  DType dtype = DType::Float64;
  std::optional<Range> range = std::nullopt;

  // Keeps this dtype in every variant, and takes no gradient.
  Data as(DType fixed) const { return {shape, values, fixed, range}; }
};

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// These values, along one dimension.
inline Data line(const std::vector<double>& values, DType dtype = DType::Float64) {
  return {{values.size()}, values, dtype};
}

// Seeded draws of the type under test. They are distinct and never a multiple of 1/128, and so keep
// clear of ties and corners, where a finite difference says nothing. Written values must do so too.
Data reals(const Shape& shape = {2, 3}, double low = -3, double high = 3);
// From 0.6 to 3, and so not 0 as integers either.
Data positive(const Shape& shape = {2, 3});
// The same sizes, with either sign.
Data nonzero_reals(const Shape& shape = {2, 3});
// int64, from 0 to `count - 1`, with repeats.
Data indices(const Shape& shape, std::int64_t count);
// bool.
Data flags(const Shape& shape = {2, 3});

struct Row {
  using Call = std::function<Tensors(const Tensors&)>;
  struct Mark {
    std::string tags;
    std::string reason;
  };

  Row(std::string op_name, Call cpp_call, std::string python_call, std::vector<Data> arguments = {},
      std::source_location at = std::source_location::current());

  // The inputs broadcast, and each element of the result depends on one element of each.
  Row& elementwise();
  // The exact result. Call it again for each further result.
  Row& gives(Data result);
  // A real result takes no gradient, although a real input does.
  Row& constant();
  // The call draws random numbers, after manual_seed(0). PyTorch's values are not compared.
  Row& random();
  // The row is written for this type, not for the reals: for an op on integers or bools.
  Row& in(DType type);
  // Bad arguments: it throws a weft::Error that contains `text`, and PyTorch raises. No variants.
  Row& refused(std::string text);
  // PyTorch gives something else in the variants with any of `tags` ("bool uint8"), as the docs
  // must say too. `all` is every variant, and `gradient` the gradients of each. A mark that excuses
  // nothing fails.
  Row& differs(std::string tags, std::string reason);
  // Leaves out variants that mean nothing for this call. It takes three more tags: `vmap`, for a
  // call that reads values; `differences`, for inputs at a corner or a gradient that is by design
  // not the derivative; and `conditioning`, for a call that by design is further from float64 than
  // the rounding of its inputs explains.
  Row& without(std::string tags, std::string reason);

  std::string op;
  Call call;
  std::string python;
  std::vector<Data> inputs;
  std::source_location location;
  // The name of its SAMPLES block.
  std::string topic;
  std::vector<Data> expected;
  DType dtype = DType::Float64;
  bool is_elementwise = false;
  bool is_constant = false;
  bool is_random = false;
  std::optional<std::string> refusal;
  std::vector<Mark> differences;
  std::vector<Mark> omissions;
};

using Rows = std::vector<Row>;

// Every row, by topic.
const Rows& all_rows();

// For a creation op, which takes the variant's dtype and device from an input that it has for only
// that: `CALL(zeros({2}, like(x[0])))`, "torch.zeros(2, dtype=x[0].dtype)", and constant().
TensorOptions like(const Tensor& input);

// Records an op that no public function records by itself.
Tensors apply_op(const std::string& op, const Tensors& inputs,
                 const ir::Attributes& attributes = {});

// What the macros use.

bool add_rows(const char* topic, Rows (*rows)());

void append_result(Tensors& all, const Tensor& result);
void append_result(Tensors& all, const Tensors& results);
void append_result(Tensors& all, bool result);
template <typename Pair>
  requires requires(Pair pair) { pair.indices; }
void append_result(Tensors& all, const Pair& pair) {
  all.insert(all.end(), {pair.values, pair.indices});
}
template <typename Tuple>
  requires requires { std::tuple_size<Tuple>::value; }
void append_result(Tensors& all, const Tuple& tuple) {
  std::apply([&](const auto&... each) { (append_result(all, each), ...); }, tuple);
}

template <typename... Results>
Tensors results_of(const Results&... results) {
  Tensors all;
  (append_result(all, results), ...);
  return all;
}

}  // namespace weft::test

// A row's call, from one or more expressions in its inputs x[0], x[1], ... Each is a Tensor, a
// vector, pair or tuple of them, a struct of `values` and `indices`, or a bool. To capture
// something, write a lambda from `const Tensors&` to Tensors instead.
#define CALL(...) +[]([[maybe_unused]] const Tensors& x) { return results_of(__VA_ARGS__); }

// Heads a function that returns Rows, and adds them to the table.
#define SAMPLES(topic)                                                                   \
  static Rows topic##_rows();                                                            \
  [[maybe_unused]] static const bool topic##_are_added = add_rows(#topic, topic##_rows); \
  static Rows topic##_rows()
