// Between ONNX's tensors and Weft's.
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <optional>
#include <string>

#include "frontend/io/onnx/model.h"

namespace weft::io::onnx {

// Nothing for a type that Weft lacks.
std::optional<DType> find_dtype(ElementType type);
// Throws for one.
DType dtype_of(ElementType type);
ElementType element_type(DType dtype);
// Weft's name where it has the type, and otherwise ONNX's.
std::string type_name(ElementType type);

// What the elements take, if Weft has the type. Throws for dimensions that no tensor can have.
std::optional<std::uint64_t> byte_count(const TensorData& data);
// Throws if the bytes are not that many.
void check_byte_count(const TensorData& data);

// On the CPU.
Tensor to_tensor(const TensorData& data);
TensorData to_tensor_data(const Tensor& tensor, std::string name = "");

}  // namespace weft::io::onnx
