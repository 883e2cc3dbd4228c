#include "kernels/products.h"

#include <array>

#include "kernels/problem_sizes.h"
#include "runtime/base/check.h"
#include "runtime/types/layout.h"

namespace weft::kernels {
namespace {

std::string notes_of(const auto& problem) {
  return format_text("{}{}", problem.constant_weights ? " constant" : "",
                     problem.sizes_vary ? " varying" : "");
}

}  // namespace

ProductOperands product_operands(const Arguments& arguments) {
  return {.a = arguments.operands[0],
          .b = arguments.operands[1],
          .out = arguments.results.empty() ? nullptr : arguments.results[0],
          .workspace = arguments.workspace,
          .stream = arguments.stream,
          .bias = arguments.operands.size() > 2 ? arguments.operands[2] : nullptr,
          .blocks = arguments.blocks,
          .packed = arguments.packed,
          .spare = arguments.spare,
          .residual = arguments.operands.size() > 3 ? arguments.operands[3] : nullptr};
}

std::array<Shape ConvolutionProblem::*, 3> shapes_of(ConvolutionKind kind) {
  using Of = ConvolutionProblem;
  if (kind == ConvolutionKind::Forward) return {&Of::x, &Of::w, &Of::y};
  if (kind == ConvolutionKind::DataGradient) return {&Of::y, &Of::w, &Of::x};
  return {&Of::y, &Of::x, &Of::w};
}

Strided channels_last_tensor(DType dtype, const Shape& shape) {
  return {dtype, shape, Layout::channels_last(shape.size()).strides(shape)};
}

bool is_dense(const MatmulProblem& problem) {
  return problem.batch_shape.empty() && problem.a_strides.leading == 0 &&
         problem.b_strides.leading == 0 && problem.out_strides.leading == 0;
}

std::array<Strided, 3> tensors_of(const MatmulProblem& problem) {
  const auto tensor = [&](DType dtype, std::int64_t rows, std::int64_t columns, bool transposed,
                          const MatrixStrides& given) {
    const std::int64_t leading = given.leading != 0 ? given.leading : transposed ? rows : columns;
    Strided matrices{dtype, {}, given.batch};
    for (const std::int64_t size : problem.batch_shape) matrices.shape.push_back(size);
    if (matrices.shape.empty()) matrices.shape.push_back(problem.batch);
    std::int64_t inner = problem.batch;
    for (std::size_t d = 0; given.batch.empty() && d < matrices.shape.size(); ++d) {
      inner /= matrices.shape[d];
      matrices.strides.push_back(inner * leading * (transposed ? columns : rows));
    }
    matrices.shape.push_back(rows);
    matrices.shape.push_back(columns);
    matrices.strides.push_back(transposed ? 1 : leading);
    matrices.strides.push_back(transposed ? leading : 1);
    return matrices;
  };
  return {tensor(problem.dtype, problem.m, problem.k, problem.a_transposed, problem.a_strides),
          tensor(problem.narrow_b.value_or(problem.dtype), problem.k, problem.n,
                 problem.b_transposed, problem.b_strides),
          tensor(problem.result_type(), problem.m, problem.n, false, problem.out_strides)};
}

std::optional<MatmulProblem> as_matmul(const ConvolutionProblem& problem) {
  if (problem.groups != 1 || !is_pointwise(problem) || problem.tail.residual || problem.tail.relu)
    return std::nullopt;
  const std::int64_t outputs = problem.w[0];
  const std::int64_t inputs = problem.w[1];
  const std::int64_t pixels = problem.x.numel() / inputs;
  const auto matmul = [&](std::int64_t m, std::int64_t n, std::int64_t k) {
    return MatmulProblem{.dtype = problem.dtype,
                         .m = m,
                         .n = n,
                         .k = k,
                         .a_transposed = problem.kind == ConvolutionKind::WeightGradient,
                         .b_transposed = problem.kind == ConvolutionKind::Forward,
                         .allow_tf32 = problem.allow_tf32,
                         .wide_result = problem.wide_result,
                         .adds_bias = problem.tail.bias,
                         .constant_weights = problem.constant_weights,
                         .sizes_vary = problem.sizes_vary};
  };
  if (problem.kind == ConvolutionKind::Forward) return matmul(pixels, outputs, inputs);
  if (problem.kind == ConvolutionKind::DataGradient) return matmul(pixels, inputs, outputs);
  return matmul(outputs, inputs, pixels);
}

std::string to_string(const ConvolutionProblem& problem) {
  static constexpr std::array kKinds = {"forward", "data gradient", "weight gradient"};
  return format_text(
      "convolution {} {}{}{} x={} w={} y={} stride={} padding={} dilation={} groups={}{}{}",
      kKinds.at(static_cast<std::size_t>(problem.kind)), problem.dtype,
      problem.wide_result ? " to float32" : "", problem.allow_tf32 ? " (tf32)" : "", problem.x,
      problem.w, problem.y, problem.stride, problem.padding, problem.dilation, problem.groups,
      to_string(problem.tail), notes_of(problem));
}

std::string to_string(const MatmulProblem& problem) {
  std::string strides;
  if (!is_dense(problem)) {
    const auto [a, b, out] = tensors_of(problem);
    strides = format_text(" out={} strides={},{},{}", out.shape, a.strides, b.strides, out.strides);
  }
  return format_text("matmul {}{}{}{} batch={} m={} n={} k={} {}{}{}{}{}", problem.dtype,
                     problem.narrow_b ? format_text(" by {}", *problem.narrow_b) : "",
                     problem.wide_result ? " to float32" : "", problem.allow_tf32 ? " (tf32)" : "",
                     problem.batch, problem.m, problem.n, problem.k,
                     problem.a_transposed ? 'T' : 'N', problem.b_transposed ? 'T' : 'N', strides,
                     problem.adds_bias ? " with bias" : "", notes_of(problem));
}

void ProductCall::run(const Arguments& arguments) const { run(product_operands(arguments)); }

void ProductCall::pack(const Arguments& arguments, void* packed) const {
  ProductOperands operands = product_operands(arguments);
  operands.out = packed;
  pack(operands);
}

}  // namespace weft::kernels
