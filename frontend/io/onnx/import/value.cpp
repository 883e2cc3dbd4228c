#include "frontend/io/onnx/import/value.h"

#include <weft/from_host.h>
#include <weft/ops.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>

#include "frontend/io/onnx/tensor_data.h"
#include "runtime/base/check.h"

namespace weft::io::onnx {
namespace {

Tensor tensor_of(const HostArray& array, Device device) {
  const std::vector<Number>& elements = array.elements;
  const auto is_first = [&](const Number& element) {
    return element == elements[0] &&
           std::signbit(as_real(element)) == std::signbit(as_real(elements[0]));
  };
  // A fill is part of the program, and needs no copy to a device.
  if (!elements.empty() && std::all_of(elements.begin() + 1, elements.end(), is_first)) {
    return full(array.shape, to_scalar(elements[0]), {.dtype = array.dtype, .device = device});
  }
  // Room for any dtype, and never a null pointer.
  Ints storage(elements.size() + 1);
  for (std::size_t i = 0; i < elements.size(); ++i) {
    store_element(array.dtype, storage.data(), static_cast<std::int64_t>(i), elements[i]);
  }
  return from_host(storage.data(), array.shape, array.dtype, {.device = device});
}

}  // namespace

HostArray host_vector(const Ints& values) {
  return {.shape = {values.size()}, .elements = {values.begin(), values.end()}};
}

HostArray host_scalar(DType dtype, Number value) {
  return {.dtype = dtype, .elements = {round_to(dtype, value)}};
}

Scalar to_scalar(Number value) {
  return std::visit([](auto number) { return Scalar(number); }, value);
}

Scalar least_of(DType dtype) {
  if (is_floating_point(dtype)) return -std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool || dtype == DType::UInt8) return 0;
  return -greatest_of(dtype).to<std::int64_t>() - 1;
}

Scalar greatest_of(DType dtype) {
  if (is_floating_point(dtype)) return std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool || dtype == DType::UInt8) return dtype == DType::Bool ? 1 : 255;
  return std::numeric_limits<std::int64_t>::max() >> (64 - 8 * element_size(dtype));
}

Tensor saturate(const Tensor& input, DType dtype) {
  return clamp(input, least_of(dtype), greatest_of(dtype)).to(dtype);
}

std::optional<Number> only_element(const TensorData& data) {
  const std::optional<DType> dtype = find_dtype(data.type);
  if (!dtype || data.bytes.size() != element_size(*dtype)) return std::nullopt;
  std::int64_t aligned = 0;
  std::memcpy(&aligned, data.bytes.data(), data.bytes.size());
  return load_element(*dtype, &aligned, 0);
}

Value Value::sequence(Values items) {
  Value value;
  value.held_ = std::make_shared<const Values>(std::move(items));
  return value;
}

const HostArray* Value::host() const {
  const auto* array = std::get_if<std::shared_ptr<const HostArray>>(&held_);
  return array != nullptr ? array->get() : nullptr;
}

const Values& Value::items() const {
  const auto* items = std::get_if<std::shared_ptr<const Values>>(&held_);
  if (items == nullptr) fail("expected a sequence");
  return **items;
}

const Tensor& Value::held_tensor() const {
  const auto* held = std::get_if<Tensor>(&held_);
  if (held == nullptr) fail("expected a tensor, but got {}", is_present() ? "a sequence" : "none");
  return *held;
}

Shape Value::shape() const {
  if (const HostArray* array = host()) return array->shape;
  if (const QuantizedMatrix* matrix = quantized()) {
    const Shape stored = matrix->weight->shape();
    return matrix->transposed ? Shape{stored[1], stored[0]} : stored;
  }
  return held_tensor().shape();
}

DType Value::dtype() const {
  if (const HostArray* array = host()) return array->dtype;
  if (const QuantizedMatrix* matrix = quantized()) return matrix->weight->dtype();
  return held_tensor().dtype();
}

Tensor Value::tensor(Device device) const {
  if (const HostArray* array = host()) return tensor_of(*array, device);
  if (const QuantizedMatrix* matrix = quantized()) {
    const Tensor wide = matrix->weight->dequantize();
    return matrix->transposed ? wide.t() : wide;
  }
  return held_tensor();
}

std::shared_ptr<const HostArray> Value::read() const {
  if (const auto* array = std::get_if<std::shared_ptr<const HostArray>>(&held_)) return *array;
  const Tensor source = tensor(Device::cpu());
  auto array = std::make_shared<HostArray>(source.dtype(), source.shape());
  if (source.is_floating_point()) {
    for (const double element : source.to_vector<double>()) array->elements.emplace_back(element);
  } else {
    array->elements = host_vector(source.to_vector<std::int64_t>()).elements;
  }
  return array;
}

}  // namespace weft::io::onnx
