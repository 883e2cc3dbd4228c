#include "tracer/recording/snapshots.h"

#include <cstring>
#include <utility>

namespace weft::trace {

ArrayRef copy_to(Device device, const ir::TensorType& type, const ir::Storage& source) {
  const auto& [buffer, layout] = source;
  auto copy = std::make_shared<Array>(type, ir::Storage{copy_buffer(*buffer, device), layout});
  if (buffer->device().is_cpu() && device.is_cuda() && is_worth_measuring(type.dtype)) {
    copy->set_range(measure_range(type.dtype, buffer->data(), type.shape.numel()));
  }
  return copy;
}

ArrayRef private_copy(const Array& array) {
  return copy_to(array.device(), array.type(), array.storage());
}

ArrayRef Snapshots::take(const Array& array) {
  const auto& [source, layout] = array.storage();
  if (!array.device().is_cpu() || source->bytes() == 0) return private_copy(array);
  std::weak_ptr<Buffer>& latest = latest_[source->serial()];
  std::shared_ptr<Buffer> copy = latest.lock();
  if (!copy || std::memcmp(copy->data(), source->data(), source->bytes()) != 0) {
    latest = copy = copy_buffer(*source, array.device());
  }
  return std::make_shared<Array>(array.type(), ir::Storage{std::move(copy), layout});
}

}  // namespace weft::trace
