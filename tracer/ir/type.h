#pragma once

#include <weft/dtype.h>
#include <weft/shape.h>

#include <cstddef>
#include <string>

#include "runtime/base/check.h"
#include "tracer/ir/sizes/extents.h"

namespace weft::ir {

struct TensorType;

// All that the IR knows about a value. A graph runs on one device, and layout is the compiler's.
struct Type {
  DType dtype = DType::Float32;
  Extents shape;

  std::size_t rank() const { return shape.size(); }
  Size bytes() const { return shape.numel() * element_size(dtype); }

  // As for a Size.
  TensorType pinned() const;
  TensorType sample() const;

  friend bool operator==(const Type&, const Type&) = default;
};

// The type of a value that exists, and so has its sizes.
struct TensorType {
  DType dtype = DType::Float32;
  Shape shape;

  std::size_t rank() const { return shape.size(); }
  std::size_t bytes() const {
    return static_cast<std::size_t>(shape.numel()) * element_size(dtype);
  }

  operator Type() const { return {dtype, shape}; }

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

inline TensorType Type::pinned() const { return {dtype, shape.pinned()}; }
inline TensorType Type::sample() const { return {dtype, shape.sample()}; }

// As for a Size: it adds no guard, and yes is certain.
inline bool same(const Type& a, const Type& b) {
  return a.dtype == b.dtype && same(a.shape, b.shape);
}

// "float32[8, 3]".
inline std::string to_string(const Type& type) {
  return format_text("{}{}", type.dtype, type.shape);
}
inline std::string to_string(const TensorType& type) { return to_string(Type(type)); }

}  // namespace weft::ir

template <>
inline constexpr bool weft::kFormatsAsString<weft::ir::Type> = true;
template <>
inline constexpr bool weft::kFormatsAsString<weft::ir::TensorType> = true;
