#include <dlpack/dlpack.h>
#include <weft/dlpack.h>
#include <weft/ops.h>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include "frontend/io/elements.h"
#include "frontend/io/strides.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/memory/derived.h"
#include "runtime/memory/foreign_stream.h"
#include "runtime/types/sizes.h"

namespace weft {
namespace {

constexpr std::array<std::pair<DType, DLDataTypeCode>, 10> kTypeCodes = {{
    {DType::Bool, kDLBool},
    {DType::UInt8, kDLUInt},
    {DType::Int8, kDLInt},
    {DType::Int16, kDLInt},
    {DType::Int32, kDLInt},
    {DType::Int64, kDLInt},
    {DType::Float16, kDLFloat},
    {DType::BFloat16, kDLBfloat},
    {DType::Float32, kDLFloat},
    {DType::Float64, kDLFloat},
}};

DLDataType describe(DType dtype) {
  const auto* entry = std::ranges::find(kTypeCodes, dtype, [](auto pair) { return pair.first; });
  return {.code = static_cast<std::uint8_t>(entry->second),
          .bits = static_cast<std::uint8_t>(8 * element_size(dtype)),
          .lanes = 1};
}

DType dtype_of(DLDataType type) {
  for (const auto& [dtype, code] : kTypeCodes) {
    if (type.code == code && type.bits == 8 * element_size(dtype) && type.lanes == 1) return dtype;
  }
  fail("from_dlpack: Weft has no dtype with the code {}, {} bits and {} lanes", type.code,
       type.bits, type.lanes);
}

Device device_of(DLDevice device) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost: return Device::cpu();
    case kDLCUDA:
    case kDLCUDAManaged: return Device::cuda(device.device_id);
    default:
      fail("from_dlpack: the device type {} is not supported",
           static_cast<int>(device.device_type));
  }
}

// A deleter cannot throw.
void before_release(const std::function<void()>& wait) noexcept {
  try {
    wait();
  } catch (const std::exception& error) {
    log_warning(format_text("releasing DLPack memory: {}", error.what()));
  }
}

template <typename Managed>
struct Export {
  Managed managed{};
  // While this holds the buffer, no update overwrites it.
  std::shared_ptr<Buffer> buffer;
  Shape shape;
  Dims strides;
  void* stream = nullptr;
};

template <typename Managed>
Managed* export_tensor(const Tensor& tensor, void* stream, std::source_location at) {
  const trace::ArrayRef array =
      detail::computed_value(detail::impl_of(tensor, "to_dlpack"), {"to_dlpack", at});
  const Device device = array->device();
  hand_to_stream(device, stream);

  auto held = std::make_unique<Export<Managed>>();
  held->buffer = array->storage().buffer;
  // Some receivers ignore that it is read-only.
  never_derive_from(*held->buffer);
  array->expose();
  held->shape = array->type().shape;
  held->strides = array->storage().layout.strides(held->shape);
  held->stream = stream;
  Managed& managed = held->managed;
  managed.dl_tensor = {.data = held->buffer->data(),
                       .device = {device.is_cpu() ? kDLCPU : kDLCUDA, device.index()},
                       .ndim = static_cast<std::int32_t>(held->shape.size()),
                       .dtype = describe(array->type().dtype),
                       .shape = held->shape.begin(),
                       .strides = held->strides.begin(),
                       .byte_offset = 0};
  if constexpr (std::same_as<Managed, DLManagedTensorVersioned>) {
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  }
  managed.deleter = [](Managed* self) {
    auto* const exported = static_cast<Export<Managed>*>(self->manager_ctx);
    // The receiver calls this wherever it likes. Freeing the buffer may use the GPU too.
    const CurrentGpuGuard callers_gpu(exported->buffer->device());
    const std::unique_ptr<Export<Managed>> done(exported);
    // The receiver may have work queued that still reads the memory, which Weft may now reuse.
    before_release([&] { take_from_stream(done->buffer->device(), done->stream); });
  };
  managed.manager_ctx = held.release();
  return &managed;
}

template <typename Managed>
std::shared_ptr<Managed> take_over(Managed* managed) {
  if (managed == nullptr) fail("from_dlpack: the pointer is null");
  return {managed, [](Managed* self) {
            if (self->deleter != nullptr) self->deleter(self);
          }};
}

// Keeps `owner` until the device has done the work that was queued while the result lived.
std::shared_ptr<const void> until_idle(DeviceMemory& memory, std::shared_ptr<const void> owner) {
  return {nullptr, [&memory, owner = std::move(owner)](const void*) mutable {
            before_release([&] { memory.synchronize(); });
            owner = nullptr;
          }};
}

Shape shape_of(const DLTensor& source, DType dtype) {
  if (source.ndim < 0 || (source.ndim > 0 && source.shape == nullptr)) {
    fail("from_dlpack: the tensor has no shape");
  }
  io::check_rank("from_dlpack: the tensor", source.ndim);
  Shape shape;
  for (std::int32_t dim = 0; dim < source.ndim; ++dim) shape.push_back(source.shape[dim]);
  if (const auto fault = fault_in_sizes(shape, dtype)) fail("from_dlpack: {}", *fault);
  return shape;
}

Tensor import_tensor(const DLTensor& source, std::shared_ptr<const void> owner,
                     const DLPackOptions& options) {
  const DType dtype = dtype_of(source.dtype);
  const Device device = device_of(source.device);
  const Shape shape = shape_of(source, dtype);
  if (shape.numel() == 0) {
    return dispatch::from_buffer(std::make_shared<Buffer>(device, 0), shape, dtype);
  }
  if (source.data == nullptr) fail("from_dlpack: the tensor's data is null");

  // Before version 1.2, null meant row-major.
  Dims strides = Layout::row_major(shape.size()).strides(shape);
  if (source.strides != nullptr) std::copy_n(source.strides, shape.size(), strides.begin());

  const io::Reach reach = io::reach_of("from_dlpack", shape, strides, dtype);
  DeviceMemory& memory = memory_of(device);
  take_from_stream(device, options.stream);
  const std::size_t width = element_size(dtype);
  const auto* first = static_cast<const std::byte*>(source.data) + source.byte_offset;
  auto buffer = std::make_shared<Buffer>(device, first - reach.before * width, reach.count * width,
                                         until_idle(memory, std::move(owner)));
  const bool changeable = !options.immutable;
  if (const std::optional<Layout> layout = io::dense_layout(shape, strides)) {
    return detail::wrap_storage({dtype, shape}, {std::move(buffer), *layout}, changeable);
  }
  const Tensor all = detail::wrap_storage({dtype, {reach.count}},
                                          {std::move(buffer), Layout::row_major(1)}, changeable);
  return io::gather_strided(all, reach.before, shape, strides);
}

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, const DLPackOptions& options,
                                    std::source_location at) {
  return export_tensor<DLManagedTensorVersioned>(tensor, options.stream, at);
}

DLManagedTensor* to_dlpack_legacy(const Tensor& tensor, const DLPackOptions& options,
                                  std::source_location at) {
  return export_tensor<DLManagedTensor>(tensor, options.stream, at);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed, const DLPackOptions& options) {
  const auto owner = take_over(managed);
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    fail("from_dlpack: the tensor has version {}.{} of DLPack, and Weft knows only {}.x",
         managed->version.major, managed->version.minor, DLPACK_MAJOR_VERSION);
  }
  return import_tensor(managed->dl_tensor, owner, options);
}

Tensor from_dlpack(DLManagedTensor* managed, const DLPackOptions& options) {
  const auto owner = take_over(managed);
  return import_tensor(managed->dl_tensor, owner, options);
}

}  // namespace weft
