// Convolution and matmul, as problems that a vendor library can plan and run.
#pragma once

#include <weft/dtype.h>
#include <weft/shape.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernels/call.h"
#include "kernels/problem.h"

namespace weft::kernels {

enum class ConvolutionKind : std::uint8_t {
  Forward,         // (x, w) -> y
  DataGradient,    // (dy, w) -> dx
  WeightGradient,  // (dy, x) -> dw
};

// Shapes are in PyTorch's logical order: x is [N, C, spatial...], w is [K, C / groups, window...]
// and y is [N, K, spatial...], with 1 to 3 spatial dimensions and no size of 0. All three lie in
// memory channels-last.
struct ConvolutionProblem {
  ConvolutionKind kind = ConvolutionKind::Forward;
  DType dtype = DType::Float32;
  Shape x;
  Shape w;
  Shape y;
  Dims stride;
  Dims padding;  // On both sides.
  Dims dilation;
  std::int64_t groups = 1;
  bool allow_tf32 = false;
  bool constant_weights = false;  // See Packing.
  bool sizes_vary = false;        // See Problem.
  Tail tail;                      // Only a GPU is asked, in the forward direction.
  // y is float32, although `dtype` is a half type. Only the CPU is asked, in the forward direction.
  bool wide_result = false;

  DType result_type() const { return wide_result ? DType::Float32 : dtype; }
};

// A product with a vector that has more terms than this is not given to a library. oneDNN keeps one
// running sum for each result, which is 0.3% off after 300,000 equal terms. Layers are narrower
// than this, and so keep their packed weights.
inline constexpr std::int64_t kMostVectorTerms = 32'768;

// Where the matrices of a batch lie, in elements. By default they are dense, one after another.
struct MatrixStrides {
  std::int64_t leading = 0;  // From row to row, or from column to column if it is transposed.
  Dims batch;                // For each of MatmulProblem::batch_shape.
};

// out[batch, m, n] = a[batch, m, k] x b[batch, k, n], with no size of 0.
// `out` is row-major; a transposed operand is column-major.
struct MatmulProblem {
  DType dtype = DType::Float32;
  std::int64_t batch = 1;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  bool a_transposed = false;
  bool b_transposed = false;
  bool allow_tf32 = false;
  bool wide_result = false;  // `out` is float32, although `dtype` is a half type.
  // Adds ProductOperands::bias, of n elements, to each row. Only a GPU is asked, with a batch of 1.
  bool adds_bias = false;
  bool constant_weights = false;  // See Packing.
  bool sizes_vary = false;        // See Problem.
  // If set, `b` is stored in this type, and widened to `dtype` as it is read.
  std::optional<DType> narrow_b;
  // `batch` as several dimensions. Empty if each operand's `batch` strides are.
  Dims batch_shape;
  MatrixStrides a_strides;
  MatrixStrides b_strides;
  MatrixStrides out_strides;

  DType result_type() const { return wide_result ? DType::Float32 : dtype; }
};

// Which of a convolution's shapes are those of ProductOperands' a, b and out.
std::array<Shape ConvolutionProblem::*, 3> shapes_of(ConvolutionKind kind);

// One of a convolution's tensors. The shape is in logical order; only the strides say that channels
// are last.
Strided channels_last_tensor(DType dtype, const Shape& shape);

// Whether all its strides have their defaults.
bool is_dense(const MatmulProblem& problem);
// Its a, b and out as [batch..., rows, columns], with at least one batch dimension and every
// stride.
std::array<Strided, 3> tensors_of(const MatmulProblem& problem);

// With channels last, a convolution whose window is one element is a matmul of the same operands.
std::optional<MatmulProblem> as_matmul(const ConvolutionProblem& problem);

// Every field, as text: a cache key and a label.
std::string to_string(const ConvolutionProblem& problem);
std::string to_string(const MatmulProblem& problem);

struct ProductOperands {
  const void* a = nullptr;
  const void* b = nullptr;
  void* out = nullptr;
  void* workspace = nullptr;
  void* stream = nullptr;  // The CUstream, on a GPU.
  const void* bias = nullptr;
  BlockKernels blocks;
  const void* packed = nullptr;  // When set, it takes the place of `b`.
  std::span<std::byte> spare;    // For a call that has outgrown its workspace.
  const void* residual = nullptr;
};

ProductOperands product_operands(const Arguments& arguments);

// A call of either problem.
class ProductCall : public Call {
 public:
  virtual void run(const ProductOperands& operands) const = 0;
  // Writes `b` to `out`, packed.
  virtual void pack(const ProductOperands& /*operands*/) const {}

  void run(const Arguments& arguments) const final;
  void pack(const Arguments& arguments, void* packed) const final;
};

}  // namespace weft::kernels
