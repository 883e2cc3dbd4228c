#include "tests/sim/fused_graph.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "runtime/types/number.h"
#include "tests/sim/state.h"

namespace weft::sim {
namespace {

using Index = std::array<std::int64_t, 4>;

// Row-major.
struct Values {
  explicit Values(const Strided& form, double filler = 0) : elements(form.elements(), filler) {
    require(form.sizes.size() == sizes.size(), "a tensor of a fused graph must have 4 dimensions");
    std::ranges::copy(form.sizes, sizes.begin());
  }

  // Where the element is that stands for `index` in a tensor of `others` sizes. A smaller
  // dimension broadcasts, or serves a group of heads.
  std::int64_t place(const Index& index, const Index& others) const {
    std::int64_t offset = 0;
    for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
      const bool is_whole = sizes[dim] == others[dim];
      offset =
          offset * sizes[dim] + (is_whole ? index[dim] : index[dim] * sizes[dim] / others[dim]);
    }
    return offset;
  }

  void round(DType dtype) {
    for (double& element : elements) {
      element =
          dtype == DType::Float32 ? static_cast<float>(element) : as_real(round_to(dtype, element));
    }
  }

  Index sizes{};
  std::vector<double> elements;
};

// In row-major order.
void for_each_index(const Index& sizes, const auto& visit) {
  Index i;
  for (i[0] = 0; i[0] < sizes[0]; ++i[0]) {
    for (i[1] = 0; i[1] < sizes[1]; ++i[1]) {
      for (i[2] = 0; i[2] < sizes[2]; ++i[2]) {
        for (i[3] = 0; i[3] < sizes[3]; ++i[3]) visit(i);
      }
    }
  }
}

void require_broadcast(const Index& small, const Index& large) {
  for (std::size_t dim = 0; dim < small.size(); ++dim) {
    const bool is_group = dim == 1 && large[dim] % small[dim] == 0;
    require(small[dim] == large[dim] || small[dim] == 1 || is_group,
            "size {} does not broadcast to {}", small[dim], large[dim]);
  }
}

double pointwise_value(std::int64_t mode, const std::array<double, 3>& x) {
  switch (mode) {
    case CUDNN_POINTWISE_IDENTITY: return x[0];
    case CUDNN_POINTWISE_EXP: return std::exp(x[0]);
    case CUDNN_POINTWISE_LOG: return std::log(x[0]);
    case CUDNN_POINTWISE_ADD: return x[0] + x[1];
    case CUDNN_POINTWISE_SUB: return x[0] - x[1];
    case CUDNN_POINTWISE_MUL: return x[0] * x[1];
    case CUDNN_POINTWISE_DIV: return x[0] / x[1];
    case CUDNN_POINTWISE_CMP_GE: return x[0] >= x[1] ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return x[2] != 0 ? x[0] : x[1];
    default: violate(CUDA_ERROR_NOT_SUPPORTED, "pointwise mode {} is not simulated", mode);
  }
}

Values pointwise(const FusedOperation& operation, const std::vector<const Values*>& operands) {
  Values result(operation.result.form);
  for (const Values* operand : operands) require_broadcast(operand->sizes, result.sizes);
  auto next = result.elements.begin();
  for_each_index(result.sizes, [&](const Index& index) {
    std::array<double, 3> x{};
    for (std::size_t i = 0; i < operands.size(); ++i) {
      x[i] = operands[i]->elements[operands[i]->place(index, result.sizes)];
    }
    *next++ = operation.mode == CUDNN_POINTWISE_GEN_INDEX
                  ? static_cast<double>(index.at(operation.axis))
                  : pointwise_value(operation.mode, x);
  });
  return result;
}

Values reduction(const FusedOperation& operation, const Values& x) {
  const bool adds = operation.mode == CUDNN_REDUCE_TENSOR_ADD;
  require(adds || operation.mode == CUDNN_REDUCE_TENSOR_MAX, "that reduction is not simulated");
  Values result(operation.result.form, adds ? 0 : -std::numeric_limits<double>::infinity());
  require_broadcast(result.sizes, x.sizes);
  auto next = x.elements.begin();
  for_each_index(x.sizes, [&](const Index& index) {
    double& merged = result.elements[result.place(index, x.sizes)];
    merged = adds ? merged + *next : std::max(merged, *next);
    ++next;
  });
  return result;
}

Values matmul(const FusedOperation& operation, Values a, Values b, double factor) {
  const DType narrower = std::ranges::min(operation.operands, {}, [](const FusedTensor& operand) {
                           return element_size(operand.form.dtype);
                         }).form.dtype;
  a.round(narrower);
  b.round(narrower);
  Values result(operation.result.form);
  const auto [batch, heads, m, n] = result.sizes;
  const std::int64_t k = a.sizes[3];
  const Index of_a = {batch, heads, m, k};
  const Index of_b = {batch, heads, k, n};
  require(a.sizes[2] == m && b.sizes[2] == k && b.sizes[3] == n, "a matmul's sizes disagree");
  require_broadcast(a.sizes, of_a);
  require_broadcast(b.sizes, of_b);
  for_each_index(of_a, [&](const Index& i) {
    add_scaled(&result.elements[result.place({i[0], i[1], i[2], 0}, result.sizes)],
               factor * a.elements[a.place(i, of_a)],
               &b.elements[b.place({i[0], i[1], i[3], 0}, of_b)], n);
  });
  return result;
}

// The result is the operand's memory, under other sizes and strides.
Values reshape(const FusedOperation& operation, const Values& x) {
  const auto offset_in = [](const Strided& form, const Index& index) {
    std::size_t offset = 0;
    for (std::size_t dim = 0; dim < index.size(); ++dim) offset += index[dim] * form.strides[dim];
    return offset;
  };
  const Strided& from = operation.operands[0].form;
  std::vector<double> memory(from.bytes() / element_size(from.dtype), std::nan(""));
  auto source = x.elements.begin();
  for_each_index(x.sizes, [&](const Index& index) { memory[offset_in(from, index)] = *source++; });
  Values result(operation.result.form);
  auto next = result.elements.begin();
  for_each_index(result.sizes, [&](const Index& index) {
    const std::size_t offset = offset_in(operation.result.form, index);
    require(offset < memory.size(), "a reshape reaches past its operand");
    *next++ = memory[offset];
  });
  return result;
}

}  // namespace

void require_sound_memory(const FusedGraph& graph, Address workspace, std::size_t workspace_bytes) {
  std::map<std::int64_t, Strided> stored;
  for (const FusedOperation& operation : graph.operations) {
    for (const FusedTensor& operand : operation.operands) stored[operand.id] = operand.form;
    stored[operation.result.id] = operation.result.form;
  }
  std::erase_if(stored, [](const auto& entry) { return entry.second.address == 0; });
  for (const auto& [id, form] : stored) {
    for (const std::int64_t stride : form.strides) {
      require(!is_half(form.dtype) || stride == 1 || stride % 8 == 0,
              "misaligned: tensor {} has a stride of {}", id, stride);
    }
    for (const FusedOperation& operation : graph.operations) {
      if (operation.result.id == id || operation.result.form.address == 0) continue;
      require_disjoint(form, form, operation.result.form, workspace, workspace_bytes);
    }
  }
}

void require_whole_bias(const FusedGraph& graph) {
  const auto matmuls = std::ranges::count(
      graph.operations, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, &FusedOperation::type);
  if (matmuls <= 2) return;
  for (const FusedOperation& operation : graph.operations) {
    if (operation.type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR ||
        operation.mode != CUDNN_POINTWISE_ADD)
      continue;
    require(operation.operands[1].form.sizes[2] == operation.result.form.sizes[2],
            "attention's gradient is wrong with a bias that has one row for all queries");
  }
}

void compute(const FusedGraph& graph, const Actor& actor) {
  std::map<std::int64_t, Values> known;
  const auto values_of = [&](const FusedTensor& tensor) {
    const auto [entry, is_new] =
        known.try_emplace(tensor.id, tensor.form, tensor.number.value_or(0));
    if (is_new && !tensor.number) {
      require(tensor.form.address != 0, "no operation has made tensor {}", tensor.id);
      entry->second.elements = load(actor, tensor.form, /*tf32=*/false);
    }
    return &entry->second;
  };
  const auto result_of = [&](const FusedOperation& operation) {
    std::vector<const Values*> x(operation.operands.size());
    std::ranges::transform(operation.operands, x.begin(), values_of);
    switch (operation.type) {
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        return matmul(operation, *x.at(0), *x.at(1), graph.error_factor);
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return reduction(operation, *x.at(0));
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return reshape(operation, *x.at(0));
      default: return pointwise(operation, x);
    }
  };
  for (const FusedOperation& operation : graph.operations) {
    Values result = result_of(operation);
    const Strided& form = operation.result.form;
    result.round(form.dtype);
    if (form.address != 0) store(actor, form, result.elements);
    known.insert_or_assign(operation.result.id, std::move(result));
  }
}

}  // namespace weft::sim
