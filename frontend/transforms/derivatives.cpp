// grad, vjp, jvp and jacobian, on lists of tensors.
#include <weft/autograd.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <cstddef>
#include <utility>

#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/tensor_impl.h"
#include "frontend/transforms/linearization.h"
#include "tracer/ops/common/slices.h"

namespace weft::detail {
namespace {

using ir::ops::joined;

Linearization linearize(const char* name, const TensorFunction& function, const Tensors& inputs) {
  for (const Tensor& input : inputs) {
    const ir::TensorType type = impl_of(input, name).type();
    if (!is_floating_point(type.dtype)) {
      fail("{}: the argument must be floating-point, but is {}", name, type);
    }
  }
  return {name, function, inputs};
}

// Checks that each of `vectors` that is defined lies in the space of its `points`.
void check_vectors(const char* name, const char* vector_role, const Tensors& vectors,
                   const char* point_role, const Tensors& points) {
  if (vectors.size() != points.size()) {
    fail("{}: there are {} {}s, but {} {}s", name, points.size(), point_role, vectors.size(),
         vector_role);
  }
  for (std::size_t i = 0; i < points.size(); ++i) {
    if (!vectors[i].defined()) continue;
    const TensorImpl& vector = impl_of(vectors[i], name);
    const TensorImpl& point = impl_of(points[i], name);
    if (vector.shape() != point.shape() || vector.device() != point.device()) {
      fail("{}: {} {} is {} on {}, but its {} is {} on {}", name, point_role, i, point.type(),
           point.device(), vector_role, vector.type(), vector.device());
    }
  }
}

// Calls `use` with the transpose, in one program. That drops the backward pass that is transposed,
// whose values nothing needs, and with them any NaN that anomaly mode would take for a fault.
void with_transpose(const Linearization& linear,
                    const std::function<void(const Linearization&)>& use) {
  const autograd::DetectAnomalyGuard no_anomalies(false);
  dispatch::as_one_program([&] { use(linear.transposed()); });
}

// For each argument, its gradients for all the elements of one value, stacked along `dim`.
Tensors pull_basis(const Linearization& linear, std::size_t index, std::int64_t dim) {
  const Tensor& value = linear.values()[index];
  const auto pull = [&](const Tensors& row) {
    Tensors cotangents(linear.values().size());
    cotangents[index] = row.front();
    return linear.pull(cotangents);
  };
  const Tensor basis = eye(value.numel(), {.dtype = value.dtype(), .device = value.device()});
  return flat_vmap(pull, {basis.reshape(joined(Shape{value.numel()}, value.shape()))}, {1},
                   {.out_dims = dim, .randomness = Randomness::Same});
}

}  // namespace

Differentiated flat_grad(const char* name, const TensorFunction& function, const Tensors& inputs) {
  const Linearization linear = linearize(name, function, inputs);
  const TensorImpl& scalar = impl_of(linear.values().front(), name);
  if (scalar.shape().numel() != 1) {
    fail("{}: the function must return a scalar, but returned {}", name, scalar.type());
  }
  Tensors cotangents(linear.values().size());
  cotangents.front() = make_tensor(autograd::filled(scalar.type(), scalar.device(), 1));
  return {linear.values(), linear.pull(cotangents, /*last=*/true)};
}

WithPullback flat_vjp(const TensorFunction& function, const Tensors& inputs) {
  const Linearization linear = linearize("vjp", function, inputs);
  return {linear.values(), [linear](const Tensors& cotangents) {
            check_vectors("vjp", "cotangent", cotangents, "result", linear.values());
            return linear.pull(cotangents);
          }};
}

Differentiated flat_jvp(const TensorFunction& function, const Tensors& inputs,
                        const Tensors& tangents) {
  check_vectors("jvp", "tangent", tangents, "primal", inputs);
  const Linearization linear = linearize("jvp", function, inputs);
  Tensors derivatives;
  with_transpose(linear, [&](const Linearization& transposed) {
    derivatives = transposed.pull(tangents, /*last=*/true);
  });
  return {linear.values(), std::move(derivatives)};
}

std::vector<Tensors> flat_jacobian(const TensorFunction& function, const Tensors& inputs,
                                   const JacobianOptions& options) {
  const Linearization linear = linearize("jacobian", function, inputs);
  const Tensors& values = linear.values();
  std::vector<Tensors> blocks(values.size(), Tensors(inputs.size()));
  const auto put = [&](std::size_t value, std::size_t input, const Tensor& block) {
    blocks[value][input] = block.reshape(joined(values[value].shape(), inputs[input].shape()))
                               .to(inputs[input].dtype());
  };
  if (options.mode == JacobianMode::Forward) {
    with_transpose(linear, [&](const Linearization& transposed) {
      for (std::size_t input = 0; input < inputs.size(); ++input) {
        const Tensors columns = pull_basis(transposed, input, -1);
        for (std::size_t value = 0; value < values.size(); ++value)
          put(value, input, columns[value]);
      }
    });
    return blocks;
  }
  dispatch::as_one_program([&] {
    for (std::size_t value = 0; value < values.size(); ++value) {
      const Tensors rows = pull_basis(linear, value, 0);
      for (std::size_t input = 0; input < inputs.size(); ++input) put(value, input, rows[input]);
    }
  });
  return blocks;
}

}  // namespace weft::detail
