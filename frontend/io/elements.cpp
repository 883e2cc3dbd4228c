#include "frontend/io/elements.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "frontend/io/strides.h"
#include "frontend/tensor/dispatch.h"
#include "runtime/base/check.h"
#include "runtime/types/sizes.h"

namespace weft::io {

static_assert(std::endian::native == std::endian::little, "elements are copied as they are");

void check_rank(std::string_view what, std::size_t rank) {
  constexpr std::size_t kMaxRank = 64;
  if (rank > kMaxRank) fail("{} has {} dimensions, and the limit is {}", what, rank, kMaxRank);
}

Shape checked_shape(std::string_view what, const std::vector<std::uint64_t>& sizes, DType dtype) {
  check_rank(what, sizes.size());
  Shape shape = sizes;
  if (fault_in_sizes(shape, dtype)) fail("{} has a shape that is too large", what);
  return shape;
}

void check_readable(std::string_view what, const StoredArray& array) {
  if (!array.foreign_dtype.empty()) {
    fail("{} has the unsupported dtype {}", what, array.foreign_dtype);
  }
}

std::uint64_t stored_bytes(std::string_view what, const StoredArray& array) {
  const bool is_dense = array.strides.empty() || array.shape.numel() == 0;
  return element_size(array.dtype) *
         (is_dense ? array.shape.numel()
                   : reach_of(what, array.shape, array.strides, array.dtype).count);
}

Tensor read_array(std::string_view what, const Source& source, const StoredArray& array,
                  Device device) {
  check_readable(what, array);
  const std::size_t width = element_size(array.dtype);
  auto buffer = std::make_shared<Buffer>(Device::cpu(), stored_bytes(what, array));
  const std::span bytes(static_cast<std::uint8_t*>(buffer->data()), buffer->bytes());
  source.read(array.offset, bytes.data(), bytes.size());
  if (array.dtype == DType::Bool && std::ranges::any_of(bytes, [](auto b) { return b > 1; })) {
    fail("{} has a bool that is neither 0 nor 1", what);
  }
  for (std::size_t at = 0; array.big_endian && at < bytes.size(); at += width) {
    std::ranges::reverse(bytes.subspan(at, width));
  }
  if (!device.is_cpu()) buffer = copy_buffer(*buffer, device);
  std::optional<Layout> layout = Layout::row_major(array.shape.size());
  if (array.column_major) std::ranges::reverse(layout->order);
  if (!array.strides.empty() && !bytes.empty()) layout = dense_layout(array.shape, array.strides);
  if (layout) return dispatch::from_buffer(std::move(buffer), array.shape, array.dtype, layout);
  const Shape all{static_cast<std::int64_t>(bytes.size() / width)};
  return gather_strided(dispatch::from_buffer(std::move(buffer), all, array.dtype), 0, array.shape,
                        array.strides);
}

void append_elements(ReplacementFile& file, const Tensor& tensor) {
  const std::size_t bytes = tensor.numel() * element_size(tensor.dtype());
  const auto elements = std::make_unique_for_overwrite<std::byte[]>(bytes);
  tensor.copy_to(elements.get(), tensor.numel(), tensor.dtype());
  file.append(elements.get(), bytes);
}

}  // namespace weft::io
