// How the public functions record ops on tensors and change tensors.
#pragma once

#include <weft/guards.h>
#include <weft/tensor.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/memory/memory.h"
#include "runtime/types/layout.h"
#include "runtime/types/number.h"
#include "tracer/ir/op.h"

namespace weft::dispatch {

// An input of an op. It refers to its tensor, so it lives no longer than the call. The op sees a
// Scalar as a float64 scalar if it is real, and otherwise as an int64 scalar.
struct Operand {
  Operand(const Tensor& value) : tensor(&value) {}
  Operand(Scalar value)
      : number(value.is_floating_point() ? Number(value.to<double>())
                                         : Number(value.to<std::int64_t>())) {}

  // As the op sees it.
  ir::TensorType type() const;

  const Tensor* tensor = nullptr;
  Number number;
};

// Records `op`, with its place on the tape, and outside `jit` runs it. The tensors must be defined
// and on one device, except that a CPU tensor of no dimensions follows the others; errors name the
// op and the argument. `device` is where an op with no tensor operand runs.
std::vector<Tensor> apply_all(const ir::Op& op, std::span<const Operand> operands,
                              const ir::Attributes& attributes = {}, Device device = {});

// The same, giving only the first result.
Tensor apply(const ir::Op& op, std::span<const Operand> operands,
             const ir::Attributes& attributes = {}, Device device = {});
inline Tensor apply(const ir::Op& op, std::initializer_list<Operand> operands,
                    const ir::Attributes& attributes = {}, Device device = {}) {
  return apply(op, std::span(operands.begin(), operands.size()), attributes, device);
}

// Outside `jit`, runs the ops that `body` records as one program when it returns; what is dead by
// then is never stored. Inside `jit` it only calls `body`.
void as_one_program(const std::function<void()>& body);

// An op in place: writes the result of `compute` to `target`, which may be a view, and returns
// `target`. The result must have the target's shape and device; it is converted where PyTorch would
// (never from real to integer). Outside `jit` all of it is one program, and no buffer is made.
// `name` is for errors.
Tensor update(std::string_view name, const Tensor& target, const std::function<Tensor()>& compute);

// The same, for a value that has been recorded already. Moving it in saves recording a copy.
void assign(std::string_view name, const Tensor& target, Tensor value);

// The operands of a RandomBits primitive.
struct RandomDraw {
  Scalar seed;
  Scalar offset;
};

// Takes `count` counters from the generator.
RandomDraw reserve_random(std::int64_t count);

// How a computed tensor is stored; nothing for a view, or for a value that has yet to run.
std::optional<Layout> layout_of(const Tensor& tensor);

// A copy of `tensor` that is stored in `layout`.
Tensor with_layout(const Tensor& tensor, const Layout& layout);

// The result of `make`, of `model`'s shape, stored as `model` is if layout_of() knows how.
Tensor stored_like(const Tensor& model, const std::function<Tensor()>& make);

// A tensor that takes over a filled buffer, which is row-major unless `layout` says otherwise.
Tensor from_buffer(std::shared_ptr<Buffer> buffer, const Shape& shape, DType dtype,
                   std::optional<Layout> layout = std::nullopt);

// Moves a leaf and its gradient to another device or dtype. It keeps its cell and layout, so every
// handle to it, and every detach() of it, follows.
void move_in_place(const Tensor& tensor, std::optional<Device> device, std::optional<DType> dtype);

}  // namespace weft::dispatch
