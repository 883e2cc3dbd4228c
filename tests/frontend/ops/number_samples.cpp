// Numbers that do not fit the dtype.
#include <weft/weft.h>

#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "runtime/base/check.h"
#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

using enum DType;

Row comparisons(Scalar number, const std::string& python) {
  const auto compare = [=](const Tensors& x) {
    return Tensors{x[0] == number, x[0] != number, x[0]<number, x[0] <= number, x[0]> number,
                   x[0] >= number};
  };
  // In their own types, PyTorch's comparisons wrap or round the number.
  return Row("lt", compare,
             format_text("[f(x[0].double(), {}) for f in (torch.eq, torch.ne, torch.lt, torch.le, "
                         "torch.gt, torch.ge)]",
                         python),
             {{{7}, {-kInf, -127, -1, 0, 44, 127, kInf}}})
      .without("offset outlier long", "the number is what is hard");
}

// `row` is in `dtype`, and refuses `number`.
Row refusing(DType dtype, const char* number, Row row) {
  return row.in(dtype).refused(format_text("{}: {} does not fit {}", row.op, number, dtype));
}

// The same, where PyTorch gives a result.
Row refusing_alone(DType dtype, const char* number, Row row) {
  return refusing(dtype, number, std::move(row))
      .differs("all", "PyTorch wraps, truncates or overflows the number");
}

}  // namespace

SAMPLES(numbers) {
  const Data pair{{2}, {44, 100}};
  const Data second{{1}, {1}, Int64};
  const Data square = reals({2, 2});
  return {
      comparisons(256, "256"),
      comparisons(-1, "-1"),
      comparisons(std::int64_t{1} << 40, "2**40"),
      comparisons(127.5, "127.5"),
      comparisons(-1e300, "-1e300"),
      comparisons(1e-300, "1e-300"),
      comparisons(kNan, "nan"),
      Row("gt", CALL(x[1] > x[0], x[0] > x[1]), "x[1] > x[0].double(), x[0].double() > x[1]",
          {pair, {{}, {300}, Int64}}),

      Row("add", CALL(x[0] + -1, x[0] - 200, x[0] * -1), "x[0] + -1, x[0] - 200, x[0] * -1", {pair})
          .in(UInt8)
          .without("bool", "PyTorch does not subtract from bools"),
      Row("bitwise_and", CALL(x[0] & ~4), "x[0] & ~4", {pair}).in(UInt8).gives({{2}, {40, 96}}),
      Row("hardtanh", CALL(hardtanh(x[0], 50, 256)), "x[0].clamp(min=50)", {pair})
          .in(UInt8)
          .gives({{2}, {50, 100}})
          .without("bool inf outlier offset", "the peer has no upper bound"),

      refusing(UInt8, "256", Row("clamp", CALL(clamp(x[0], 0, 256)), "x[0].clamp(0, 256)", {pair})),
      refusing(Int8, "200",
               Row("clamp_min", CALL(clamp_min(x[0], 200)), "x[0].clamp_min(200)", {pair})),
      refusing(Float16, "100000",
               Row("clamp_max", CALL(clamp_max(x[0], 1e5)), "x[0].clamp_max(1e5)", {pair})),
      refusing(UInt8, "300",
               Row("full", CALL(full({2}, 300, like(x[0]))),
                   "torch.full([2], 300, dtype=x[0].dtype)", {pair})),
      refusing(Int64, "nan",
               Row("full_like", CALL(full_like(x[0], kNan)), "torch.full_like(x[0], nan)", {pair})),
      refusing(Float32, "1e+39",
               Row("fill_", CALL(x[0].detach().clone().fill_(1e39)),
                   "x[0].detach().clone().fill_(1e39)", {pair})),
      refusing(Float16, "-1000000000",
               Row("masked_fill", CALL(masked_fill(x[0], x[0] > 50, -1e9)),
                   "x[0].masked_fill(x[0] > 50, -1e9)", {pair})),
      refusing(Int16, "40000",
               Row("index_fill", CALL(index_fill(x[0], 0, x[1], 40000)),
                   "x[0].index_fill(0, x[1], 40000)", {pair, second})),
      refusing(Int32, "inf",
               Row("scatter", CALL(scatter(x[0], 0, x[1], kInf)), "x[0].scatter(0, x[1], inf)",
                   {pair, second})),
      refusing(Int8, "128",
               Row("index_put_", CALL(x[0].index_put({x[1]}, 128)),
                   "x[0].clone().__setitem__(x[1], 128)", {pair, second})),
      refusing(UInt8, "256",
               Row("where", CALL(where(x[0] > 50, x[0], 256)), "torch.where(x[0] > 50, x[0], 256)",
                   {pair})),
      refusing(UInt8, "256",
               Row("pad", CALL(pad(x[0], {1, 0}, {.value = 256})), "F.pad(x[0], [1, 0], value=256)",
                   {pair})),
      refusing(
          Int8, "200",
          Row("hardtanh", CALL(hardtanh(x[0], 200, 300)), "F.hardtanh(x[0], 200, 300)", {pair})),
      refusing(Int8, "300",
               Row("add", CALL(add(x[0], x[0], {.alpha = 300})), "torch.add(x[0], x[0], alpha=300)",
                   {pair})),
      refusing(Int8, "200", Row("pow", CALL(pow(x[0], 200)), "x[0].pow(200)", {pair})),
      refusing(UInt8, "300",
               Row("linspace", CALL(linspace(0, 300, 3, like(x[0]))),
                   "torch.linspace(0, 300, 3, dtype=x[0].dtype)", {pair})),
      refusing(Float16, "100000",
               Row("uniform_", CALL(x[0].detach().clone().uniform_(0, 1e5)),
                   "x[0].detach().clone().uniform_(0, 1e5)", {pair})),

      refusing_alone(UInt8, "-1",
                     Row("full", CALL(full({2}, -1, like(x[0]))),
                         "torch.full([2], -1, dtype=x[0].dtype)", {pair})),
      refusing_alone(UInt8, "299",
                     Row("arange", CALL(arange(300, like(x[0]))),
                         "torch.arange(300, dtype=x[0].dtype)", {pair})),
      refusing_alone(UInt8, "1000",
                     Row("logspace", CALL(logspace(0, 3, 4, like(x[0]))),
                         "torch.logspace(0, 3, 4, dtype=x[0].dtype)", {pair})),
      refusing_alone(UInt8, "256", Row("mul", CALL(x[0] * 256), "x[0] * 256", {pair})),
      refusing_alone(Float32, "1e+39", Row("mul", CALL(x[0] * 1e39), "x[0] * 1e39", {pair})),
      refusing_alone(UInt8, "300", Row("remainder", CALL(x[0] % 300), "x[0] % 300", {pair})),
      refusing_alone(UInt8, "-2",
                     Row("floor_divide", CALL(floor_divide(x[0], -2)), "x[0] // -2", {pair})),
      refusing_alone(UInt8, "256",
                     Row("bitwise_right_shift", CALL(x[0] >> 256), "x[0] >> 256", {pair})),
      refusing_alone(
          UInt8, "-1",
          Row("maximum", CALL(maximum(x[0], -1)), "x[0].maximum(torch.tensor(-1))", {pair})),
      refusing_alone(
          Float16, "100000",
          Row("nan_to_num", CALL(nan_to_num(x[0], {.nan = 1e5})), "x[0].nan_to_num(1e5)", {pair})),
      refusing_alone(Int32, "0.5",
                     Row("addcmul", CALL(addcmul(x[0], x[0], x[0], {.value = 0.5})),
                         "x[0].addcmul(x[0], x[0], value=0.5)", {pair})),
      refusing_alone(Int32, "0.5",
                     Row("addmm", CALL(addmm(x[0], x[0], x[0], {.alpha = 0.5})),
                         "x[0].addmm(x[0], x[0], alpha=0.5)", {square})),
  };
}

}  // namespace weft::test
