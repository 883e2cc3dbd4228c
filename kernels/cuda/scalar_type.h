#pragma once

#include <weft/dtype.h>

#include <string_view>

namespace weft::cuda {

// What device code calls an element of this dtype. weft_device.cuh defines Half and BFloat16.
constexpr std::string_view scalar_type(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "bool";
    case DType::UInt8: return "unsigned char";
    case DType::Int8: return "signed char";
    case DType::Int16: return "short";
    case DType::Int32: return "int";
    case DType::Int64: return "long long";
    case DType::Float16: return "Half";
    case DType::BFloat16: return "BFloat16";
    case DType::Float32: return "float";
    case DType::Float64: break;
  }
  return "double";
}

}  // namespace weft::cuda
