// What a Tensor is a handle to, and the ways to read and write one.
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "autograd/tape.h"
#include "frontend/tensor/view.h"
#include "runtime/base/visibility.h"
#include "tracer/recording/array.h"
#include "tracer/recording/trace.h"

namespace weft::detail {

struct WEFT_INTERNAL TensorImpl {
  explicit TensorImpl(std::shared_ptr<trace::Cell> shared_cell,
                      std::shared_ptr<const View> last_step = nullptr)
      : cell(std::move(shared_cell)), view(std::move(last_step)) {}

  const Shape& shape() const { return view ? view->shape : cell->value->type().shape; }
  DType dtype() const { return cell->value->type().dtype; }
  ir::TensorType type() const { return {dtype(), shape()}; }
  Device device() const { return cell->value->device(); }
  // Whether it requires a gradient and no op made it.
  bool accumulates() const { return edge && edge.node == accumulator; }

  // The elements.
  std::shared_ptr<trace::Cell> cell;
  std::shared_ptr<const View> view;

  std::uint64_t epoch = trace::Trace::current_epoch();  // That in which it was made.

  // The history. That of a view follows from its `root`, the tensor whose steps its own begin with:
  // `edge` then holds for as long as the root has `root_edge`. detach() has a view but no root.
  std::shared_ptr<TensorImpl> root;
  autograd::Edge edge;
  autograd::Edge root_edge;
  DType edge_dtype = DType::Float32;  // Of a view, when `edge` was made: a leaf can be converted.
  bool viewed_without_grad = false;

  std::shared_ptr<autograd::Node> accumulator;
  Tensor grad;
  bool retains_grad = false;
};

struct TensorAccess {
  static const std::shared_ptr<TensorImpl>& pointer(const Tensor& tensor) { return tensor.impl_; }
  static Tensor wrap(std::shared_ptr<TensorImpl> impl) {
    Tensor tensor;
    tensor.impl_ = std::move(impl);
    return tensor;
  }
  // With no note in the journal.
  static void rebind(Tensor& handle, std::shared_ptr<TensorImpl> impl) {
    handle.impl_ = std::move(impl);
  }
  static std::shared_ptr<HandleAnchor>& anchor(Tensor& handle) { return handle.anchor_; }
};

[[noreturn]] void fail_undefined(std::string_view name);

// Throws, in the name of `name`, when `tensor` is undefined.
inline TensorImpl& impl_of(const Tensor& tensor, std::string_view name) {
  TensorImpl* impl = TensorAccess::pointer(tensor).get();
  if (impl == nullptr) fail_undefined(name);
  return *impl;
}

// A tensor with a cell of its own; an undefined one if `variable` has no value.
Tensor make_tensor(autograd::Variable variable);
// The same for a value that is present, and is not to be copied even if it is changeable.
std::shared_ptr<TensorImpl> make_impl(autograd::Variable variable);

// One that takes over a filled buffer, which its owner may go on rewriting if it is `changeable`.
Tensor wrap_storage(ir::TensorType type, ir::Storage storage, bool changeable = false);

// The view that is one `step` on from `source`, whose own last step is that one's `previous`.
Tensor make_view(const std::shared_ptr<TensorImpl>& source, std::shared_ptr<const View> step);

// The thread's trace, with an executor installed to run it.
trace::Trace& current_trace();

// Whether this thread is in the C++ function of a user's kernel. A program is running then, so
// current_trace() throws.
extern constinit thread_local bool is_in_user_kernel;

// Where the tensor's gradient goes, whatever the grad mode.
const autograd::Edge& history(const std::shared_ptr<TensorImpl>& impl);

// The tensor's value, with its history if gradients are on. A view records its steps, so this
// opens a scope if there is none.
autograd::Variable read(const Tensor& tensor, std::string_view name);

// Its value, computed. Only a value that is pending in the cell makes a break.
trace::ArrayRef computed_value(const TensorImpl& impl, const trace::Break& where);

// The one element of an integer tensor, which decides a result's size. `where` names the break.
std::int64_t read_size(const Tensor& size, const trace::Break& where);

// Throws unless the tensor may be changed in place.
void check_writable(const Tensor& tensor, std::string_view name);

// Gives a writable tensor a value of its own type and device. Needs an open scope.
void write(const Tensor& tensor, autograd::Variable value);

// A differentiable copy of `tensor` on another device, in the same layout.
autograd::Variable copy_to_device(const Tensor& tensor, Device device, std::source_location at);

// Makes the tensor's present history store its gradient in its grad().
void keep_gradient(const std::shared_ptr<TensorImpl>& impl);

}  // namespace weft::detail
