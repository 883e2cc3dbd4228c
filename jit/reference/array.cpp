#include "jit/reference/array.h"

#include <algorithm>
#include <array>
#include <span>

#include "jit/reference/loops.h"
#include "runtime/base/check.h"
#include "runtime/types/elements.h"

namespace weft::reference {
namespace {

Array zeros(const ir::TensorType& type) {
  const auto count = static_cast<std::size_t>(type.shape.numel());
  if (is_floating_point(type.dtype)) return {type, Reals(count)};
  return {type, Integers(count)};
}

// Converts by storing as the dtype and loading again, a block at a time.
template <typename T>
Array converted(const ir::TensorType& type, std::span<const T> from) {
  constexpr std::size_t kBlock = 1024;
  WEFT_ASSERT(static_cast<std::int64_t>(from.size()) == type.shape.numel());
  Array result = zeros(type);
  std::array<std::uint64_t, kBlock> stored;
  for (std::size_t first = 0; first < from.size(); first += kBlock) {
    const std::size_t count = std::min(kBlock, from.size() - first);
    store_elements(type.dtype, stored.data(), from.subspan(first, count));
    std::visit(
        [&](auto& to) { load_elements(type.dtype, stored.data(), {to.data() + first, count}); },
        result.elements);
  }
  return result;
}

}  // namespace

Array make_array(const ir::TensorType& type, const Integers& elements) {
  return converted(type, std::span(elements));
}

Array make_array(const ir::TensorType& type, const Reals& elements) {
  return converted(type, std::span(elements));
}

Array filled(const ir::TensorType& type, Number value) {
  const auto count = static_cast<std::size_t>(type.shape.numel());
  return std::visit([&](auto held) { return Array{type, std::vector(count, held)}; },
                    round_to(type.dtype, value));
}

Array load(const ir::TensorType& type, const Buffer& buffer, const Layout& layout) {
  if (!buffer.device().is_cpu()) return load(type, *copy_buffer(buffer, Device::cpu()), layout);
  WEFT_ASSERT(buffer.bytes() >= type.bytes() && layout.order.size() == type.rank());
  Array stored = zeros(type);
  std::visit([&](auto& to) { load_elements(type.dtype, buffer.data(), std::span(to)); },
             stored.elements);
  if (same_bytes(type.shape, layout, Layout::row_major(type.rank()))) return stored;
  return gather(stored, type.shape, layout.strides(type.shape));
}

std::shared_ptr<Buffer> store(const Array& array, const Layout& layout) {
  const Layout row_major = Layout::row_major(array.type.rank());
  if (!same_bytes(array.type.shape, layout, row_major)) {
    return store(permuted(array, layout.order), row_major);
  }
  auto buffer = std::make_shared<Buffer>(Device::cpu(), array.type.bytes());
  std::visit(
      [&](const auto& from) { store_elements(array.type.dtype, buffer->data(), std::span(from)); },
      array.elements);
  return buffer;
}

Array gather(const Array& x, const Shape& shape, const Dims& strides, std::int64_t first) {
  return std::visit(
      [&](const auto& from) {
        std::vector<ElementOf<decltype(from)>> to(shape.numel());
        for_each_offset(shape, strides,
                        [&](std::int64_t i, std::int64_t at) { to[i] = from[first + at]; });
        return Array{{x.type.dtype, shape}, std::move(to)};
      },
      x.elements);
}

Array permuted(const Array& x, const Dims& dims) {
  const Dims x_strides = row_major_strides(x.type.shape);
  Shape shape;
  Dims strides;
  for (const std::int64_t dim : dims) {
    shape.push_back(x.type.shape[dim]);
    strides.push_back(x_strides[dim]);
  }
  return gather(x, shape, strides);
}

}  // namespace weft::reference
