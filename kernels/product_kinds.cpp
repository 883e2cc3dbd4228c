#include "kernels/product_kinds.h"

#include <algorithm>
#include <limits>
#include <string_view>
#include <utility>

#include "kernels/product_sums.h"
#include "runtime/types/number.h"

namespace weft::kernels {
namespace {

constexpr std::string_view kMatmulOp = "prim.matmul";
// By ConvolutionKind.
constexpr std::array<std::string_view, 3> kConvolutionOps = {
    "prim.convolution", "prim.convolution_data_gradient", "prim.convolution_weight_gradient"};

// The last two dimensions of a tensor.
struct Matrix {
  explicit Matrix(const Strided& tensor)
      : rows(tensor.shape.end()[-2]),
        columns(tensor.shape.back()),
        row_stride(tensor.strides.end()[-2]),
        column_stride(tensor.strides.back()) {}

  Matrix transposed() const {
    Matrix other = *this;
    std::swap(other.rows, other.columns);
    std::swap(other.row_stride, other.column_stride);
    return other;
  }

  bool is_row_major() const {
    return (columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns);
  }
  // As MatrixStrides has it.
  std::int64_t leading() const {
    const Matrix stored = is_row_major() ? *this : transposed();
    return stored.rows == 1 || stored.row_stride == stored.columns ? 0 : stored.row_stride;
  }

  // Takes `count` matrices that lie `stride` apart as one tall row-major matrix, if they are one.
  bool stack(std::int64_t count, std::int64_t stride) {
    if (rows == 1) row_stride = stride;
    const bool adjoins = stride == rows * row_stride;
    rows *= count;
    return adjoins && is_row_major();
  }

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

struct BatchDimension {
  std::int64_t size;
  std::array<std::int64_t, 3> strides;  // Of a, b and out.
};

// Without sizes of 1, and with neighbours merged where all three tensors allow it.
std::vector<BatchDimension> collapse_batch(const Strided& a, const Strided& b, const Strided& out) {
  std::vector<BatchDimension> batch;
  for (std::size_t d = 0; d + 2 < out.shape.size(); ++d) {
    BatchDimension next{out.shape[d], {a.strides[d], b.strides[d], out.strides[d]}};
    if (next.size == 1) continue;
    const auto continues = [&](std::int64_t outer, std::int64_t inner) {
      return outer == inner * next.size;
    };
    if (!batch.empty() && std::ranges::equal(batch.back().strides, next.strides, continues)) {
      next.size *= batch.back().size;
      batch.pop_back();
    }
    batch.push_back(next);
  }
  return batch;
}

// Matrices of `a` that share one of `b` are more rows of one product.
void fold_shared_batch(std::vector<BatchDimension>& batch, Matrix& a, Matrix& out) {
  if (batch.empty() || batch.back().strides[1] != 0) return;
  const auto& [size, strides] = batch.back();
  Matrix tall_a = a;
  Matrix tall_out = out;
  if (!tall_a.stack(size, strides[0]) || !tall_out.stack(size, strides[2])) return;
  a = tall_a;
  out = tall_out;
  batch.pop_back();
}

void set_batch(MatmulProblem& matmul, const std::vector<BatchDimension>& batch) {
  const std::array strides = {&matmul.a_strides, &matmul.b_strides, &matmul.out_strides};
  const std::array dense = {matmul.m * matmul.k, matmul.k * matmul.n, matmul.m * matmul.n};
  for (const BatchDimension& dimension : batch) matmul.batch *= dimension.size;
  if (batch.size() == 1 && batch[0].strides == dense && is_dense(matmul)) return;
  for (const BatchDimension& dimension : batch) {
    matmul.batch_shape.push_back(dimension.size);
    for (std::size_t i = 0; i < strides.size(); ++i) {
      strides[i]->batch.push_back(dimension.strides[i]);
    }
  }
}

// False for a mix that no MatmulProblem describes.
bool set_dtypes(MatmulProblem& matmul, DType a, DType b, DType out) {
  matmul.dtype = a;
  if (!is_floating_point(a)) return false;
  if (a == b) {
    matmul.wide_result = is_half(a) && out == DType::Float32;
    return matmul.result_type() == out;
  }
  matmul.narrow_b = b;
  return a == out && element_size(b) < element_size(a) &&
         (is_half(b) || b == DType::Int8 || b == DType::UInt8);
}

bool swaps_operands(const Problem& problem) { return !Matrix(problem.results[0]).is_row_major(); }

// A call that takes its two operands in the other order.
class Swapped final : public Call {
 public:
  explicit Swapped(CallRef call) : call_(std::move(call)) {}

  std::string name() const override { return call_->name(); }
  std::size_t workspace_bytes() const override { return call_->workspace_bytes(); }
  std::size_t spare_bytes() const override { return call_->spare_bytes(); }
  BlockSupport block_support() const override {
    BlockSupport support = call_->block_support();
    std::ranges::reverse(support.prologue);
    return support;
  }
  std::shared_ptr<const void> retain() const override { return call_->retain(); }
  Packing packing() const override { return call_->packing(); }

  void run(const Arguments& arguments) const override {
    swapped(arguments, [&](const Arguments& its) { call_->run(its); });
  }
  void pack(const Arguments& arguments, void* packed) const override {
    swapped(arguments, [&](const Arguments& its) { call_->pack(its, packed); });
  }

 private:
  static void swapped(Arguments arguments, const auto& use) {
    const std::array operands = {arguments.operands[1], arguments.operands[0]};
    arguments.operands = operands;
    std::ranges::reverse(arguments.blocks.prologue);
    use(arguments);
  }

  CallRef call_;
};

template <typename Typed>
std::string describe(const std::optional<Typed>& typed, const Problem& problem) {
  return typed ? to_string(*typed) : to_string(problem);
}

}  // namespace

std::optional<MatmulProblem> matmul_of(const Problem& problem) {
  const bool swaps = swaps_operands(problem);
  const std::size_t weights = swaps ? 0 : 1;
  const Strided& first = problem.operands[1 - weights];
  const Strided& second = problem.operands[weights];
  const Strided& result = problem.results[0];
  std::array matrices = {Matrix(first), Matrix(second), Matrix(result)};
  for (Matrix& matrix : matrices) {
    if (!matrix.is_row_major() && !matrix.transposed().is_row_major()) return std::nullopt;
    if (swaps) matrix = matrix.transposed();
  }
  auto& [a, b, out] = matrices;
  std::vector<BatchDimension> batch = collapse_batch(first, second, result);
  fold_shared_batch(batch, a, out);

  MatmulProblem matmul{.m = out.rows,
                       .n = out.columns,
                       .k = a.columns,
                       .a_transposed = !a.is_row_major(),
                       .b_transposed = !b.is_row_major(),
                       .adds_bias = problem.tail.bias,
                       .constant_weights = problem.constant_operand == weights,
                       .sizes_vary = problem.sizes_vary,
                       .a_strides = {a.leading()},
                       .b_strides = {b.leading()},
                       .out_strides = {out.leading()}};
  set_batch(matmul, batch);
  if (!set_dtypes(matmul, first.dtype, second.dtype, result.dtype)) return std::nullopt;
  matmul.allow_tf32 = problem.allow_tf32 && matmul.dtype == DType::Float32;
  if (problem.tail.bias) {
    const Strided& bias = problem.operands[2];
    if (swaps || matmul.batch > 1 || bias.dtype != result.dtype || extent_of(bias) != matmul.n) {
      return std::nullopt;
    }
  }
  return matmul;
}

Problem problem_of(const MatmulProblem& matmul) {
  const auto [a, b, out] = tensors_of(matmul);
  Problem problem{.op = std::string(kMatmulOp),
                  .operands = {a, b},
                  .results = {out},
                  .allow_tf32 = matmul.allow_tf32,
                  .tail = {.bias = matmul.adds_bias},
                  .sizes_vary = matmul.sizes_vary};
  if (matmul.adds_bias) problem.operands.push_back({out.dtype, {matmul.n}, {1}});
  if (matmul.constant_weights) problem.constant_operand = 1;
  return problem;
}

std::optional<ConvolutionProblem> convolution_of(const Problem& problem) {
  const Strided& a = problem.operands[0];
  const Strided& b = problem.operands[1];
  const Strided& out = problem.results[0];
  const ConvolutionKind kind = kConvolutionKinds.at(std::ranges::find(kConvolutionOps, problem.op) -
                                                    kConvolutionOps.begin());
  const bool wide =
      kind == ConvolutionKind::Forward && is_half(a.dtype) && out.dtype == DType::Float32;
  if (!is_floating_point(a.dtype) || a.dtype != b.dtype || (a.dtype != out.dtype && !wide))
    return std::nullopt;
  ConvolutionProblem convolution{
      .kind = kind,
      .dtype = a.dtype,
      .stride = std::get<Dims>(problem.attributes.at(0)),
      .padding = std::get<Dims>(problem.attributes.at(1)),
      .dilation = std::get<Dims>(problem.attributes.at(2)),
      .groups = std::get<std::int64_t>(problem.attributes.at(3)),
      .allow_tf32 = problem.allow_tf32 && a.dtype == DType::Float32,
      .constant_weights = problem.constant_operand == 1 && kind != ConvolutionKind::WeightGradient,
      .sizes_vary = problem.sizes_vary,
      .tail = problem.tail,
      .wide_result = wide};
  const auto [a_shape, b_shape, out_shape] = shapes_of(kind);
  convolution.*a_shape = a.shape;
  convolution.*b_shape = b.shape;
  convolution.*out_shape = out.shape;
  return convolution;
}

Problem problem_of(const ConvolutionProblem& convolution) {
  const auto tensor = [&](Shape ConvolutionProblem::* member) {
    return channels_last_tensor(convolution.dtype, convolution.*member);
  };
  const auto [a, b, out] = shapes_of(convolution.kind);
  Problem problem{.op = std::string(kConvolutionOps.at(static_cast<std::size_t>(convolution.kind))),
                  .operands = {tensor(a), tensor(b)},
                  .results = {tensor(out)},
                  .attributes = {convolution.stride, convolution.padding, convolution.dilation,
                                 convolution.groups},
                  .allow_tf32 = convolution.allow_tf32,
                  .tail = convolution.tail,
                  .sizes_vary = convolution.sizes_vary};
  problem.results[0].dtype = convolution.result_type();
  if (convolution.tail.bias)
    problem.operands.push_back({convolution.dtype, {convolution.y[1]}, {1}});
  if (convolution.tail.residual) problem.operands.push_back(tensor(out));
  if (convolution.kind != ConvolutionKind::Forward) {
    problem.attributes.emplace_back(Dims((convolution.*out).to_vector()));
  }
  if (convolution.constant_weights) problem.constant_operand = 1;
  return problem;
}

CallKind matmul_kind(ProductCandidates<MatmulProblem> candidates) {
  CallKind kind{.op = std::string(kMatmulOp),
                .operands = {Storage::Order::Matrices},
                .results = {Storage::Order::Matrices},
                .widens_operands = true};
  kind.weights = [](const Problem& problem) -> std::size_t {
    return swaps_operands(problem) ? 0 : 1;
  };
  kind.candidates = [typed = std::move(candidates)](const Problem& problem, bool tune) {
    const std::optional<MatmulProblem> matmul = matmul_of(problem);
    std::vector<Candidate> found = matmul ? typed(*matmul, tune) : std::vector<Candidate>();
    if (!swaps_operands(problem)) return found;
    for (Candidate& candidate : found) {
      candidate.plan = [plan = std::move(candidate.plan)]() -> CallRef {
        CallRef call = plan();
        return call ? std::make_shared<Swapped>(std::move(call)) : nullptr;
      };
    }
    return found;
  };
  kind.describe = [](const Problem& problem) { return describe(matmul_of(problem), problem); };
  kind.expectations = sum_matmul_sample;
  return kind;
}

CallKind convolution_kind(ConvolutionKind direction,
                          ProductCandidates<ConvolutionProblem> candidates) {
  CallKind kind{.op = std::string(kConvolutionOps.at(static_cast<std::size_t>(direction))),
                .operands = {Storage::Order::ChannelsLast},
                .results = {Storage::Order::ChannelsLast}};
  if (direction != ConvolutionKind::WeightGradient) {
    kind.weights = [](const Problem& /*problem*/) { return std::size_t{1}; };
  }
  kind.candidates = [typed = std::move(candidates)](const Problem& problem, bool tune) {
    const std::optional<ConvolutionProblem> convolution = convolution_of(problem);
    return convolution ? typed(*convolution, tune) : std::vector<Candidate>();
  };
  kind.describe = [](const Problem& problem) { return describe(convolution_of(problem), problem); };
  kind.shape_trial = [](const Problem& problem, std::span<TrialOperand> operands) {
    // The first channel then shows whether an activation keeps a NaN.
    if (problem.tail.relu) operands[2].period[0] = std::numeric_limits<double>::quiet_NaN();
  };
  kind.expectations = [](const Problem& problem, std::span<const TrialOperand> operands) {
    return sum_convolution_sample(convolution_of(problem).value(), operands);
  };
  return kind;
}

}  // namespace weft::kernels
