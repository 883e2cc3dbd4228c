#include "frontend/io/onnx/tensor_data.h"

#include <weft/from_host.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "frontend/io/elements.h"
#include "frontend/io/onnx/codec.h"
#include "frontend/io/source.h"
#include "runtime/base/check.h"

namespace weft::io::onnx {
namespace {

using TypePair = std::pair<ElementType, DType>;
constexpr std::array<TypePair, 10> kTypePairs = {{
    {ElementType::Bool, DType::Bool},
    {ElementType::UInt8, DType::UInt8},
    {ElementType::Int8, DType::Int8},
    {ElementType::Int16, DType::Int16},
    {ElementType::Int32, DType::Int32},
    {ElementType::Int64, DType::Int64},
    {ElementType::Float16, DType::Float16},
    {ElementType::BFloat16, DType::BFloat16},
    {ElementType::Float, DType::Float32},
    {ElementType::Double, DType::Float64},
}};

std::string tensor_label(const TensorData& data) { return format_text("tensor '{}'", data.name); }

Shape stored_shape(const TensorData& data, DType dtype) {
  if (std::ranges::any_of(data.dims, [](std::int64_t size) { return size < 0; })) {
    fail("{} has a negative size", tensor_label(data));
  }
  return checked_shape(tensor_label(data), {data.dims.begin(), data.dims.end()}, dtype);
}

}  // namespace

std::optional<DType> find_dtype(ElementType type) {
  const auto* found = std::ranges::find(kTypePairs, type, &TypePair::first);
  return found == kTypePairs.end() ? std::nullopt : std::optional(found->second);
}

DType dtype_of(ElementType type) {
  const std::optional<DType> dtype = find_dtype(type);
  if (!dtype) fail("Weft has no dtype for ONNX's {}", type_name(type));
  return *dtype;
}

ElementType element_type(DType dtype) {
  return std::ranges::find(kTypePairs, dtype, &TypePair::second)->first;
}

std::string type_name(ElementType type) {
  const std::optional<DType> dtype = find_dtype(type);
  return dtype ? to_string(*dtype) : codec().type_name(type);
}

std::optional<std::uint64_t> byte_count(const TensorData& data) {
  const std::optional<DType> dtype = find_dtype(data.type);
  if (!dtype) return std::nullopt;
  std::uint64_t count = element_size(*dtype);
  for (const std::int64_t size : stored_shape(data, *dtype)) count *= size;
  return count;
}

void check_byte_count(const TensorData& data) {
  const std::optional<std::uint64_t> count = byte_count(data);
  if (!count || *count == data.byte_size()) return;
  const DType dtype = dtype_of(data.type);
  fail("{} is {}{}, which takes {} bytes, but it has {}", tensor_label(data), dtype,
       stored_shape(data, dtype), *count, data.byte_size());
}

Tensor to_tensor(const TensorData& data) {
  if (data.external) fail("{} is in another file, which has not been read", tensor_label(data));
  const DType dtype = naming_errors(tensor_label(data), {}, [&] { return dtype_of(data.type); });
  check_byte_count(data);
  const auto* start = reinterpret_cast<const std::uint8_t*>(data.bytes.data());
  const StoredBytes bytes =
      data.stored.value_or(StoredBytes{Source::memory({start, data.bytes.size()})});
  return read_array(tensor_label(data), bytes.file,
                    {bytes.offset, dtype, stored_shape(data, dtype)}, Device::cpu());
}

TensorData to_tensor_data(const Tensor& tensor, std::string name) {
  const Shape shape = tensor.shape();
  const auto count = static_cast<std::size_t>(tensor.numel());
  TensorData data{.name = std::move(name),
                  .type = element_type(tensor.dtype()),
                  .dims = {shape.begin(), shape.end()},
                  .bytes = std::string(count * element_size(tensor.dtype()), '\0')};
  tensor.copy_to(data.bytes.data(), count, tensor.dtype());
  return data;
}

}  // namespace weft::io::onnx
