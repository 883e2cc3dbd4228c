#include "kernels/cuda/matmul.h"

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>
#include <optional>
#include <utility>

#include "kernels/cuda/errata.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/once_cache.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/per_device.h"
#include "runtime/cuda/versions.h"
#include "runtime/types/number.h"

namespace weft::cuda {
namespace {

using kernels::Candidate;
using kernels::MatmulProblem;

constexpr int kAlgorithmsToTime = 8;

// What NVIDIA recommends for Hopper, and enough for earlier GPUs.
constexpr std::uint64_t kMaxWorkspaceBytes = std::uint64_t{32} << 20;

using MatmulOperation = Owned<cublasLtMatmulDesc_t, cublaslt, &CublasLt::cublasLtMatmulDescDestroy>;
using Matrix = Owned<cublasLtMatrixLayout_t, cublaslt, &CublasLt::cublasLtMatrixLayoutDestroy>;
using Preference =
    Owned<cublasLtMatmulPreference_t, cublaslt, &CublasLt::cublasLtMatmulPreferenceDestroy>;

// Unlike cuDNN's, one handle serves all threads and streams.
cublasLtHandle_t handle_of(const Context& context) {
  return &per_device<cublasLtContext>(context.device(), [] {
    cublasLtHandle_t handle = nullptr;
    check(cublaslt().cublasLtCreate(&handle), "start");
    return handle;
  });
}

template <typename Setter, typename Object, typename Name, typename Value>
void set(Setter setter, const Object& object, Name name, const Value& value) {
  check(setter(object.get(), name, &value, sizeof(value)), "set an attribute");
}

cudaDataType_t cublas_type(DType dtype) {
  switch (dtype) {
    case DType::Float16: return CUDA_R_16F;
    case DType::BFloat16: return CUDA_R_16BF;
    case DType::Float32: return CUDA_R_32F;
    case DType::Float64: return CUDA_R_64F;
    default: fail_internal("a library matmul of integers");
  }
}

cublasComputeType_t arithmetic_of(const MatmulProblem& problem) {
  if (problem.dtype == DType::Float64) return CUBLAS_COMPUTE_64F;
  const bool tf32 = problem.dtype == DType::Float32 && problem.allow_tf32;
  return tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

// The heuristics take a null `bias` for an aligned one.
MatmulOperation describe_operation(const MatmulProblem& problem, const void* bias) {
  cublasLtMatmulDesc_t raw = nullptr;
  check(cublaslt().cublasLtMatmulDescCreate(&raw, arithmetic_of(problem),
                                            cublas_type(compute_type(problem.dtype))),
        "describe a matmul");
  MatmulOperation operation(raw);
  const auto setter = cublaslt().cublasLtMatmulDescSetAttribute;
  set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA,
      problem.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB,
      problem.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (problem.adds_bias) {
    set(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, std::uint32_t{CUBLASLT_EPILOGUE_BIAS});
    set(setter, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }
  return operation;
}

// A batch of our matrices, as the column-major ones that have the same bytes.
Matrix describe_matrices(const kernels::Strided& matrices, bool transposed) {
  const std::size_t inner = transposed ? 1 : 2;
  const std::size_t outer = transposed ? 2 : 1;
  cublasLtMatrixLayout_t raw = nullptr;
  check(cublaslt().cublasLtMatrixLayoutCreate(
            &raw, cublas_type(matrices.dtype), static_cast<std::uint64_t>(matrices.shape[inner]),
            static_cast<std::uint64_t>(matrices.shape[outer]), matrices.strides[outer]),
        "describe a matrix");
  Matrix matrix(raw);
  if (matrices.shape[0] > 1) {
    const auto setter = cublaslt().cublasLtMatrixLayoutSetAttribute;
    set(setter, matrix, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
        static_cast<std::int32_t>(matrices.shape[0]));
    set(setter, matrix, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.strides[0]);
  }
  return matrix;
}

Preference describe_preference(const MatmulProblem& problem) {
  cublasLtMatmulPreference_t raw = nullptr;
  check(cublaslt().cublasLtMatmulPreferenceCreate(&raw), "describe a search");
  Preference preference(raw);
  const auto setter = cublaslt().cublasLtMatmulPreferenceSetAttribute;
  set(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes);
  if (is_half(problem.dtype)) {
    // The other schemes round each part of a split sum to the half type.
    set(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  return preference;
}

// The batch count is an int32, and in faulty kernels so are the bytes of a leading dimension. Any
// side may be the leading one, since layouts are chosen after a problem is known to have a plan.
bool is_too_large(const Context& context, const MatmulProblem& problem) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  const auto width = static_cast<std::int64_t>(element_size(problem.result_type()));
  const bool wide =
      std::max({problem.m, problem.n, problem.k, problem.a_strides.leading,
                problem.b_strides.leading, problem.out_strides.leading}) > kMost / width;
  return problem.batch > kMost || (wide && has_erratum(context, Erratum::WideMatrixOverflows));
}

void warn_of_loops(const Context& context) {
  static std::once_flag once;
  std::call_once(once, [&] {
    log_warning(format_text(
        "cuBLASLt {} accesses memory illegally on sm_{}, so matmuls run as generated loops, which "
        "is slow. Install cuBLAS 13.6.1 or later",
        cublaslt_version(), context.architecture()));
  });
}

// cuBLASLt is column-major, so it is asked for out' = b' x a', where ' is the transpose: its first
// operand is our second.
struct MatmulDescription {
  MatmulDescription(const Context& context, const MatmulProblem& described,
                    const std::array<kernels::Strided, 3>& tensors)
      : problem(described),
        handle(handle_of(context)),
        operation(describe_operation(problem, nullptr)),
        a(describe_matrices(tensors[0], problem.a_transposed)),
        b(describe_matrices(tensors[1], problem.b_transposed)),
        out(describe_matrices(tensors[2], false)) {}

  MatmulProblem problem;
  cublasLtHandle_t handle;
  MatmulOperation operation;
  Matrix a;
  Matrix b;
  Matrix out;
};

class Matmul final : public InnerMatmul {
 public:
  Matmul(std::shared_ptr<const MatmulDescription> description,
         const cublasLtMatmulHeuristicResult_t& choice, int rank)
      : description_(std::move(description)), choice_(choice), rank_(rank) {}

  std::string name() const override { return format_text("cuBLASLt suggestion {}", rank_); }
  std::size_t workspace_bytes() const override { return choice_.workspaceSize; }

  void run(const kernels::ProductOperands& operands) const override { run_with(operands, 0); }
  void accumulate(const kernels::ProductOperands& operands) const override {
    run_with(operands, 1);
  }

 private:
  // `beta` times what `out` holds is added.
  void run_with(const kernels::ProductOperands& operands, float beta) const {
    description_->problem.dtype == DType::Float64 ? run_scaled<double>(operands, beta)
                                                  : run_scaled<float>(operands, beta);
  }

  template <typename Scale>
  void run_scaled(const kernels::ProductOperands& operands, Scale beta) const {
    const MatmulDescription& matmul = *description_;
    const Scale one = 1;
    // The bias is a part of the operation, which other threads share.
    std::optional<MatmulOperation> biased;
    if (matmul.problem.adds_bias) biased = describe_operation(matmul.problem, operands.bias);
    const MatmulOperation& operation = biased ? *biased : matmul.operation;
    check(
        cublaslt().cublasLtMatmul(matmul.handle, operation.get(), &one, operands.b, matmul.b.get(),
                                  operands.a, matmul.a.get(), &beta, operands.out, matmul.out.get(),
                                  operands.out, matmul.out.get(), &choice_.algo, operands.workspace,
                                  choice_.workspaceSize, static_cast<CUstream>(operands.stream)),
        "run a matmul");
  }

  std::shared_ptr<const MatmulDescription> description_;
  cublasLtMatmulHeuristicResult_t choice_;
  int rank_;
};

}  // namespace

std::vector<Candidate> matmul_candidates(Context& context, const MatmulProblem& problem,
                                         bool many) {
  if (problem.narrow_b || problem.batch_shape.size() > 1 || is_too_large(context, problem)) {
    return {};
  }
  if (has_erratum(context, Erratum::MatmulAccessesIllegally)) {
    warn_of_loops(context);
    return {};
  }
  context.make_current();
  const auto matmul =
      std::make_shared<const MatmulDescription>(context, problem, tensors_of(problem));
  std::array<cublasLtMatmulHeuristicResult_t, kAlgorithmsToTime> choices{};
  int count = 0;
  const cublasStatus_t status = cublaslt().cublasLtMatmulAlgoGetHeuristic(
      matmul->handle, matmul->operation.get(), matmul->b.get(), matmul->a.get(), matmul->out.get(),
      matmul->out.get(), describe_preference(problem).get(), many ? kAlgorithmsToTime : 1,
      choices.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
  check(status, "choose an algorithm");

  std::vector<Candidate> candidates;
  for (int rank = 0; rank < count; ++rank) {
    const cublasLtMatmulHeuristicResult_t& choice = choices.at(static_cast<std::size_t>(rank));
    if (choice.state != CUBLAS_STATUS_SUCCESS) continue;
    const kernels::CallRef call = std::make_shared<Matmul>(matmul, choice, rank);
    candidates.push_back({call->name(), [call] { return call; }});
  }
  return candidates;
}

std::shared_ptr<const InnerMatmul> inner_matmul(Context& context, const MatmulProblem& problem) {
  using Plans = OnceCache<std::string, std::shared_ptr<const InnerMatmul>>;
  auto& plans = per_device<Plans>(context.device(), [] { return new Plans(1024); });
  return plans.get(to_string(problem), [&]() -> std::shared_ptr<const InnerMatmul> {
    const std::vector<Candidate> found = matmul_candidates(context, problem, /*many=*/false);
    return found.empty() ? nullptr : std::static_pointer_cast<const Matmul>(found[0].plan());
  });
}

}  // namespace weft::cuda
