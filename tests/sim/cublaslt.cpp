// The double of cuBLASLt. It computes from the descriptors, and refuses any that make no sense.
#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "runtime/types/number.h"
#include "tests/sim/doubles.h"
#include "tests/sim/handles.h"
#include "tests/sim/state.h"
#include "tests/sim/streams.h"
#include "tests/sim/strided.h"

namespace weft::sim {
namespace {

constexpr std::size_t kWorkspaceAlignment = 256;
// What the simulated algorithms ask for, in order of rank. Like real ones, some sizes are odd.
constexpr std::array<std::size_t, 2> kWorkspaceBytes = {4100, 0};

struct Description {
  cublasComputeType_t compute{};
  cudaDataType_t scale{};
  std::int32_t transpose_a = CUBLAS_OP_N;
  std::int32_t transpose_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Matrix {
  cudaDataType_t type{};
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t leading = 0;
  std::int32_t order = CUBLASLT_ORDER_COL;
  std::int32_t batch = 1;
  std::int64_t batch_stride = 0;
};

struct Preference {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments = {256, 256, 256, 256};  // Of A, B, C and D.
};

// What is kept in a cublasLtMatmulAlgo_t.
struct Algorithm {
  std::uint64_t workspace_bytes = 0;
  std::array<std::uint32_t, 4> alignments{};
};

struct Library {
  Handles<cublasLtHandle_t, int> handles{"cuBLASLt handle"};
  Handles<cublasLtMatmulDesc_t, Description> descriptions{"matmul descriptor"};
  Handles<cublasLtMatrixLayout_t, Matrix> matrices{"matrix layout"};
  Handles<cublasLtMatmulPreference_t, Preference> preferences{"matmul preference"};
};

Library& library() {
  static auto* const instance = new Library;
  return *instance;
}

template <typename Body>
cublasStatus_t call(const char* name, Body body) {
  return library_call(name, CUBLAS_STATUS_INVALID_VALUE, [&] {
    body();
    return CUBLAS_STATUS_SUCCESS;
  });
}

// The value that a SetAttribute call was given.
struct Setting {
  const void* value;
  std::size_t bytes;

  template <typename T>
  void into(T& field) const {
    require(bytes == sizeof(T), "the attribute takes {} bytes, not {}", sizeof(T), bytes);
    std::memcpy(&field, value, bytes);
  }
};

[[noreturn]] void not_simulated(int attribute) {
  violate(CUDA_ERROR_NOT_SUPPORTED, "attribute {} is not simulated", attribute);
}

void set(Description& description, cublasLtMatmulDescAttributes_t attribute, Setting setting) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return setting.into(description.transpose_a);
    case CUBLASLT_MATMUL_DESC_TRANSB: return setting.into(description.transpose_b);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return setting.into(description.epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return setting.into(description.bias);
    default: not_simulated(attribute);
  }
}

void set(Matrix& matrix, cublasLtMatrixLayoutAttribute_t attribute, Setting setting) {
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_ORDER: return setting.into(matrix.order);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return setting.into(matrix.batch);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return setting.into(matrix.batch_stride);
    default: not_simulated(attribute);
  }
}

void set(Preference& preference, cublasLtMatmulPreferenceAttributes_t attribute, Setting setting) {
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return setting.into(preference.workspace_bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return setting.into(preference.reductions);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return setting.into(preference.alignments[0]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return setting.into(preference.alignments[1]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return setting.into(preference.alignments[2]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return setting.into(preference.alignments[3]);
    default: not_simulated(attribute);
  }
}

DType dtype_of(cudaDataType_t type) {
  switch (type) {
    case CUDA_R_16F: return DType::Float16;
    case CUDA_R_16BF: return DType::BFloat16;
    case CUDA_R_32F: return DType::Float32;
    case CUDA_R_64F: return DType::Float64;
    default:
      violate(CUDA_ERROR_NOT_SUPPORTED, "data type {} is not simulated", static_cast<int>(type));
  }
}

// As [batch, rows, columns], or with the last two swapped.
Strided operand_of(cublasLtMatrixLayout_t layout, bool swapped) {
  const Matrix& matrix = library().matrices[layout];
  const bool by_column = matrix.order == CUBLASLT_ORDER_COL;
  require(matrix.rows > 0 && matrix.columns > 0 && matrix.batch > 0, "a matrix is empty");
  require(matrix.leading >= (by_column ? matrix.rows : matrix.columns),
          "the leading dimension {} is too small for a {} x {} matrix", matrix.leading, matrix.rows,
          matrix.columns);
  require(matrix.leading * element_size(dtype_of(matrix.type)) <=
              std::numeric_limits<std::int32_t>::max(),
          "the bytes of the leading dimension {} overflow an int32", matrix.leading);
  Strided operand{
      dtype_of(matrix.type),
      {matrix.batch, matrix.rows, matrix.columns},
      {matrix.batch_stride, by_column ? 1 : matrix.leading, by_column ? matrix.leading : 1}};
  if (swapped) {
    std::swap(operand.sizes[1], operand.sizes[2]);
    std::swap(operand.strides[1], operand.strides[2]);
  }
  return operand;
}

// d = alpha * a x b + beta * c + bias
struct Product {
  // a is [batch, m, k], b is [batch, n, k], and c and d are [batch, m, n].
  std::array<Strided, 4> operands;
  bool tf32 = false;
  double alpha = 1;
  double beta = 0;
  std::optional<Strided> bias;  // An element for each row of d.
};

void check_types(const Description& description, const Product& product) {
  const DType dtype = product.operands[0].dtype;
  const DType result = product.operands[3].dtype;
  require(product.operands[1].dtype == dtype && product.operands[2].dtype == result &&
              (result == dtype || (element_size(dtype) == 2 && result == DType::Float32)),
          "the matrices have different types");
  const bool valid =
      dtype == DType::Float64
          ? description.compute == CUBLAS_COMPUTE_64F && description.scale == CUDA_R_64F
          : description.scale == CUDA_R_32F && (description.compute == CUBLAS_COMPUTE_32F ||
                                                (product.tf32 && dtype == DType::Float32));
  require(valid, "the compute type or the scale type does not go with {}", dtype);
}

Product product_of(cublasLtHandle_t handle, cublasLtMatmulDesc_t description_handle,
                   std::array<cublasLtMatrixLayout_t, 4> layouts) {
  require_current(library().handles[handle], "the cuBLASLt handle");
  const Description& description = library().descriptions[description_handle];
  Product product{{operand_of(layouts[0], description.transpose_a != CUBLAS_OP_N),
                   operand_of(layouts[1], description.transpose_b == CUBLAS_OP_N),
                   operand_of(layouts[2], false), operand_of(layouts[3], false)},
                  description.compute == CUBLAS_COMPUTE_32F_FAST_TF32};
  const auto& [a, b, c, d] = product.operands;
  require(a.sizes[2] == b.sizes[2] && d.sizes[1] == a.sizes[1] && d.sizes[2] == b.sizes[1] &&
              c.sizes == d.sizes,
          "{} x {} times {} x {} does not give {} x {}", a.sizes[1], a.sizes[2], b.sizes[2],
          b.sizes[1], d.sizes[1], d.sizes[2]);
  require(a.sizes[0] == d.sizes[0] && b.sizes[0] == d.sizes[0], "the batch counts differ");
  require(d.bytes() >= d.elements() * element_size(d.dtype), "the results overlap");
  check_types(description, product);
  if (description.epilogue == CUBLASLT_EPILOGUE_DEFAULT) return product;
  require(description.epilogue == CUBLASLT_EPILOGUE_BIAS, "that epilogue is not simulated");
  require(library().matrices[layouts[3]].order == CUBLASLT_ORDER_COL,
          "an epilogue needs a column-major result");
  product.bias = Strided{d.dtype, d.sizes, {0, 1, 0}};
  product.bias->address = reinterpret_cast<Address>(description.bias);
  return product;
}

void compute(const Product& product, const Actor& actor) {
  const auto& [a, b, c, d] = product.operands;
  const std::vector<double> rows = load(actor, a, product.tf32);
  const std::vector<double> columns = load(actor, b, product.tf32);
  const std::int64_t m = a.sizes[1];
  const std::int64_t n = b.sizes[1];
  const std::int64_t k = a.sizes[2];
  std::vector<double> sums(d.elements());
  for (std::int64_t row = 0; row < a.sizes[0] * m; ++row) {
    for (std::int64_t column = 0; column < n; ++column) {
      sums[row * n + column] =
          product.alpha * dot(&rows[row * k], &columns[(row / m * n + column) * k], k);
    }
  }
  if (product.beta != 0) {
    add_scaled(sums.data(), product.beta, load(actor, c, false).data(), d.elements());
  }
  if (product.bias) {
    add_scaled(sums.data(), 1, load(actor, *product.bias, false).data(), d.elements());
  }
  store(actor, d, sums);
}

cublasStatus_t find_algorithms(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                               cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                               cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                               cublasLtMatmulPreference_t preference_handle, int room,
                               cublasLtMatmulHeuristicResult_t* results, int* count) {
  return call("cublasLtMatmulAlgoGetHeuristic", [&] {
    const Product product = product_of(handle, description, {a, b, c, d});
    const Preference& preference = library().preferences[preference_handle];
    require(!is_half(product.operands[3].dtype) ||
                (preference.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
            "the search admits algorithms that round the parts of a sum to a half type");
    *count = 0;
    for (const std::size_t bytes : kWorkspaceBytes) {
      if (*count == room || bytes > preference.workspace_bytes) continue;
      cublasLtMatmulHeuristicResult_t& result = results[(*count)++];
      result = {.workspaceSize = bytes, .state = CUBLAS_STATUS_SUCCESS};
      const Algorithm algorithm{bytes, preference.alignments};
      std::memcpy(&result.algo, &algorithm, sizeof(algorithm));
    }
  });
}

double scale_at(const void* scale, DType dtype) {
  require(!is_device_address(reinterpret_cast<Address>(scale)), "alpha or beta is on the device");
  return dtype == DType::Float64 ? *static_cast<const double*>(scale)
                                 : *static_cast<const float*>(scale);
}

void place(Product& product, const std::array<const void*, 4>& pointers,
           const Algorithm& algorithm) {
  for (std::size_t i = 0; i < pointers.size(); ++i) {
    Strided& operand = product.operands[i];
    operand.address = reinterpret_cast<Address>(pointers[i]);
    require(algorithm.alignments[i] != 0, "the algorithm did not come from the heuristics");
    require(operand.address % algorithm.alignments[i] == 0,
            "misaligned: a matrix is at {:#x}, but the heuristics assumed a multiple of {}",
            operand.address, algorithm.alignments[i]);
    require_allocated(current_device(), operand.address, operand.bytes());
  }
  if (!product.bias) return;
  require(product.bias->address % kWorkspaceAlignment == 0, "misaligned: the bias is at {:#x}",
          product.bias->address);
  require_allocated(current_device(), product.bias->address, product.bias->bytes());
}

cublasStatus_t matmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, const void* alpha,
                      const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                      cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                      cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                      const cublasLtMatmulAlgo_t* chosen, void* workspace_pointer,
                      std::size_t workspace_bytes, cudaStream_t stream) {
  return call("cublasLtMatmul", [&] {
    Product product = product_of(handle, description, {a_layout, b_layout, c_layout, d_layout});
    product.alpha =
        scale_at(alpha, product.operands[0].dtype) * error_factor(WrongResults::Library::Cublaslt);
    product.beta = scale_at(beta, product.operands[0].dtype);
    Algorithm algorithm{.alignments = Preference().alignments};
    if (chosen != nullptr) Setting{chosen, sizeof(algorithm)}.into(algorithm);
    place(product, {a, b, product.beta == 0 ? d : c, d}, algorithm);
    const auto workspace = reinterpret_cast<Address>(workspace_pointer);
    require(workspace_bytes >= algorithm.workspace_bytes,
            "the workspace has {} bytes, but the algorithm needs {}", workspace_bytes,
            algorithm.workspace_bytes);
    if (workspace_bytes > 0) {
      require(workspace % kWorkspaceAlignment == 0, "misaligned: the workspace is at {:#x}",
              workspace);
      require_allocated(current_device(), workspace, workspace_bytes);
    }
    require_disjoint(product.operands[0], product.operands[1], product.operands[3], workspace,
                     workspace_bytes);
    submit(stream, {.kind = Operation::Kind::Matmul,
                    .name = "a cuBLASLt matmul",
                    .run = [=](const Actor& actor) {
                      require_sound_cublaslt(actor.device);
                      scribble(actor, workspace, workspace_bytes);
                      compute(product, actor);
                    }});
  });
}

void add_descriptors(cuda::CublasLt& table) {
#define WEFT_DESCRIPTOR(prefix, objects)                                                       \
  table.prefix##Destroy = [](auto handle) {                                                    \
    return call(#prefix "Destroy", [&] { library().objects.remove(handle); });                 \
  };                                                                                           \
  table.prefix##SetAttribute = [](auto handle, auto attribute, auto value, std::size_t size) { \
    return call(#prefix "SetAttribute",                                                        \
                [&] { set(library().objects[handle], attribute, {value, size}); });            \
  };
  WEFT_DESCRIPTOR(cublasLtMatmulDesc, descriptions)
  WEFT_DESCRIPTOR(cublasLtMatrixLayout, matrices)
  WEFT_DESCRIPTOR(cublasLtMatmulPreference, preferences)
#undef WEFT_DESCRIPTOR
  table.cublasLtMatmulDescCreate = [](auto* made, auto compute_type, auto scale_type) {
    return call("cublasLtMatmulDescCreate",
                [&] { *made = library().descriptions.add({compute_type, scale_type}); });
  };
  table.cublasLtMatrixLayoutCreate = [](auto* made, auto type, std::uint64_t rows,
                                        std::uint64_t columns, std::int64_t leading) {
    return call("cublasLtMatrixLayoutCreate", [&] {
      *made = library().matrices.add(
          {type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns), leading});
    });
  };
  table.cublasLtMatmulPreferenceCreate = [](auto* made) {
    return call("cublasLtMatmulPreferenceCreate", [&] { *made = library().preferences.add({}); });
  };
}

}  // namespace

cuda::CublasLt simulated_cublaslt() {
  cuda::CublasLt table;
  add_descriptors(table);
  table.cublasLtGetStatusName = [](cublasStatus_t status) {
    return status == CUBLAS_STATUS_SUCCESS ? "CUBLAS_STATUS_SUCCESS"
                                           : "CUBLAS_STATUS_INVALID_VALUE";
  };
  table.cublasLtGetVersion = [] {
    const std::scoped_lock lock(state().mutex);
    return state().cublaslt_version;
  };
  table.cublasLtCreate = [](cublasLtHandle_t* handle) {
    return call("cublasLtCreate", [&] {
      forbid_during_capture("the making of a handle");
      *handle = library().handles.add(current_device());
    });
  };
  table.cublasLtMatmulAlgoGetHeuristic = find_algorithms;
  table.cublasLtMatmul = matmul;
  return table;
}

}  // namespace weft::sim
