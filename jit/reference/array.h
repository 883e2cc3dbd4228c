// The interpreter's values.
#pragma once

#include <weft/device.h>

#include <cstdint>
#include <memory>
#include <type_traits>
#include <variant>
#include <vector>

#include "runtime/memory/memory.h"
#include "runtime/types/layout.h"
#include "runtime/types/number.h"
#include "tracer/ir/type.h"

namespace weft::reference {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;

// A tensor on the host, row-major. Whatever its dtype, the elements are held as int64s or doubles,
// each of them a value that the dtype has. A primitive computes on those and rounds to its dtype,
// which for float32's arithmetic gives the very bits that computing in float32 does.
struct Array {
  ir::TensorType type;
  std::variant<Integers, Reals> elements;

  const Integers& integers() const { return std::get<Integers>(elements); }
  const Reals& reals() const { return std::get<Reals>(elements); }
};

// The element type of Integers or Reals.
template <typename Elements>
using ElementOf = typename std::remove_cvref_t<Elements>::value_type;

// These three convert as the Convert primitive does.
Array make_array(const ir::TensorType& type, const Integers& elements);
Array make_array(const ir::TensorType& type, const Reals& elements);
Array filled(const ir::TensorType& type, Number value);

Array load(const ir::TensorType& type, const Buffer& buffer, const Layout& layout);
// A new buffer on the host.
std::shared_ptr<Buffer> store(const Array& array, const Layout& layout);

// The array of `shape` whose element at an index is x's at `first` + index . `strides`.
Array gather(const Array& x, const Shape& shape, const Dims& strides, std::int64_t first = 0);

// Result dimension i is x's dims[i].
Array permuted(const Array& x, const Dims& dims);

inline Dims row_major_strides(const Shape& shape) {
  return Layout::row_major(shape.size()).strides(shape);
}

}  // namespace weft::reference
