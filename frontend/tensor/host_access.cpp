// Moving elements between tensors and the caller's memory.
#include <weft/from_host.h>
#include <weft/tensor.h>

#include <cstddef>
#include <cstring>
#include <utility>

#include "frontend/tensor/dimensions.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/numbers.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/types/number_range.h"
#include "tracer/ops/common/math.h"

namespace weft {
namespace {

// Calls `visit(i, at)` for each element: `i` counts in row-major order, `at` in `layout`.
template <typename Visit>
void for_each_element(const Shape& shape, const Layout& layout, Visit visit) {
  const Dims strides = layout.strides(shape);
  std::vector<std::int64_t> index(shape.size());
  std::int64_t at = 0;
  for (std::int64_t i = 0, count = shape.numel(); i < count; ++i) {
    visit(i, at);
    for (std::size_t dim = shape.size(); dim-- > 0;) {
      at += strides[dim];
      if (++index[dim] < shape[dim]) break;
      at -= strides[dim] * std::exchange(index[dim], 0);
    }
  }
}

// Whether some value of `from` does not fit `to`.
bool may_overflow(DType from, DType to) {
  if (is_floating_point(from)) return is_integer(to) || !fits(to, largest_finite(from));
  return !fits(to, ir::lowest(from)) || !fits(to, ir::highest(from));
}

// From host memory in any layout to host memory in row-major order. If an element does not fit,
// nothing is written, and the error is in the name of `op`.
void copy_elements(std::string_view op, void* to, DType to_dtype, const void* from,
                   const ir::TensorType& type, const Layout& layout) {
  if (may_overflow(type.dtype, to_dtype)) {
    for (std::int64_t i = 0, count = type.shape.numel(); i < count; ++i) {
      const Number value = load_element(type.dtype, from, i);
      if (!fits(to_dtype, value)) ops::refuse_number(op, value, to_dtype);
    }
  }
  if (to_dtype != type.dtype) {
    for_each_element(type.shape, layout, [&](std::int64_t i, std::int64_t at) {
      store_element(to_dtype, to, i, load_element(type.dtype, from, at));
    });
    return;
  }
  const std::size_t size = element_size(to_dtype);
  for_each_element(type.shape, layout, [&](std::int64_t i, std::int64_t at) {
    std::memcpy(static_cast<std::byte*>(to) + i * size,
                static_cast<const std::byte*>(from) + at * size, size);
  });
}

void check_array(std::string_view name, const void* data, const Shape& shape) {
  detail::check_sizes(name, shape);
  if (data == nullptr && shape.numel() != 0) fail("{}: the pointer is null", name);
}

}  // namespace

void Tensor::read(const char* reader, void* out, std::size_t count, DType dtype,
                  std::source_location at) const {
  const detail::TensorImpl& impl = detail::impl_of(*this, reader);
  if (std::cmp_not_equal(count, numel())) {
    fail("{}: expected {} element{}, but the tensor {} has {}", reader, count,
         count == 1 ? "" : "s", impl.type(), numel());
  }
  check_array(reader, out, impl.shape());
  const trace::ArrayRef array = detail::computed_value(impl, {reader, at});
  if (count == 0) return;

  const ir::TensorType& type = array->type();
  const auto& [buffer, layout] = array->storage();
  if (dtype == type.dtype && same_bytes(type.shape, layout, Layout::row_major(type.rank()))) {
    memory_of(array->device()).copy_to_host(out, buffer->data(), type.bytes());
    return;
  }
  const auto on_host = array->device().is_cpu() ? buffer : copy_buffer(*buffer, Device::cpu());
  copy_elements(reader, out, dtype, on_host->data(), type, layout);
}

Tensor from_host(const void* data, const Shape& shape, DType dtype, const TensorOptions& options) {
  check_array("tensor", data, shape);
  const ir::TensorType type{options.dtype.value_or(dtype), shape};
  const Device device = options.device.value_or(Device::cpu());
  std::shared_ptr<Buffer> on_host;
  if (type.dtype == dtype) {
    on_host = std::make_shared<Buffer>(Device::cpu(), data, type.bytes(), nullptr);
  } else {
    on_host = std::make_shared<Buffer>(Device::cpu(), type.bytes());
    copy_elements("tensor", on_host->data(), type.dtype, data, {dtype, shape},
                  Layout::row_major(shape.size()));
  }
  const ir::Storage source{std::move(on_host), Layout::row_major(shape.size())};
  const Tensor result = source.buffer->borrowed() || !device.is_cpu()
                            ? detail::make_tensor({trace::copy_to(device, type, source)})
                            : detail::wrap_storage(type, source);
  return result.requires_grad_(options.requires_grad);
}

Tensor borrow(const void* data, const Shape& shape, DType dtype, const BorrowOptions& options) {
  check_array("borrow", data, shape);
  memory_of(options.device);  // Throws when the device cannot be used.
  auto buffer = std::make_shared<Buffer>(options.device, data, ir::TensorType{dtype, shape}.bytes(),
                                         options.owner);
  if (options.immutable && !options.owner && detail::current_trace().defers()) {
    buffer = copy_buffer(*buffer, options.device);
  }
  return detail::wrap_storage({dtype, shape}, {std::move(buffer), Layout::row_major(shape.size())},
                              !options.immutable);
}

void detail::check_row_length(std::size_t length, std::size_t expected) {
  if (length != expected) {
    fail("tensor: the first row has {} elements, but a later one has {}", expected, length);
  }
}

}  // namespace weft
