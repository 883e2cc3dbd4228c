#include "kernels/cuda/cudnn_descriptor.h"

#include <algorithm>

namespace weft::cuda {

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  check(cudnn().cudnnBackendCreateDescriptor(type, &descriptor), "create a descriptor");
  descriptor_.reset(descriptor);
}

void Descriptor::set(Name name, const Descriptor& value) {
  cudnnBackendDescriptor_t descriptor = value.get();
  set_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &descriptor);
}

void Descriptor::finalize() { check(cudnn().cudnnBackendFinalize(get()), "finalise a descriptor"); }

bool Descriptor::try_finalize() {
  const cudnnStatus_t status = cudnn().cudnnBackendFinalize(get());
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) return false;
  check(status, "plan a call");
  return true;
}

std::vector<Descriptor> Descriptor::descriptors(Name name, cudnnBackendDescriptorType_t type,
                                                std::size_t limit) const {
  // cuDNN fills in descriptors that the caller has made.
  std::vector<Descriptor> owners;
  std::vector<cudnnBackendDescriptor_t> raw(limit);
  for (cudnnBackendDescriptor_t& descriptor : raw) descriptor = owners.emplace_back(type).get();
  const std::size_t count = get_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, limit, raw.data());
  owners.erase(owners.begin() + static_cast<std::ptrdiff_t>(count), owners.end());
  return owners;
}

void Descriptor::set_raw(Name name, cudnnBackendAttributeType_t type, std::size_t count,
                         const void* values) {
  check(
      cudnn().cudnnBackendSetAttribute(get(), name, type, static_cast<std::int64_t>(count), values),
      "set an attribute");
}

std::size_t Descriptor::get_raw(Name name, cudnnBackendAttributeType_t type, std::size_t limit,
                                void* values) const {
  std::int64_t count = 0;
  check(cudnn().cudnnBackendGetAttribute(get(), name, type, static_cast<std::int64_t>(limit),
                                         &count, values),
        "read an attribute");
  return std::min(static_cast<std::size_t>(count), limit);
}

}  // namespace weft::cuda
