#include "frontend/io/onnx/operators/window.h"

#include <weft/manipulation.h>

#include <algorithm>
#include <string_view>
#include <utility>

namespace weft::io::onnx {
namespace {

// Far beyond any real window, and small enough that no arithmetic on them overflows.
constexpr std::int64_t kMaxWindowNumber = 1 << 30;

}  // namespace

Ints checked_list(const char* name, Ints list, std::size_t length, std::int64_t least) {
  const auto is_valid = [&](std::int64_t n) { return n >= least && n <= kMaxWindowNumber; };
  if (list.size() != length || !std::ranges::all_of(list, is_valid)) {
    fail("{} must be {} numbers from {} to {}, but is {}", name, length, least, kMaxWindowNumber,
         Dims(list));
  }
  return list;
}

Window::Window(const Call& call, Ints kernel_shape) {
  const std::size_t n = kernel_shape.size();
  if (n == 0) fail("its kernel has no spatial dimension");
  kernel = checked_list("the kernel's shape", std::move(kernel_shape), n, 1);
  strides = checked_list("strides", call.ints("strides", Ints(n, 1)), n, 1);
  dilations = checked_list("dilations", call.ints("dilations", Ints(n, 1)), n, 1);
  before = checked_list("pads", call.ints("pads", Ints(2 * n)), 2 * n, 0);
  after.assign(before.begin() + std::ssize(kernel), before.end());
  before.resize(n);
}

void Window::pad_automatically(const Call& call, const Shape& input) {
  if (input.size() != rank() + 2)
    fail("the input {} does not fit the kernel {}", input, Dims(kernel));
  const std::string_view mode =
      call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (std::size_t i = 0; i < rank() && mode != "NOTSET"; ++i) {
    const std::int64_t size = input[i + 2];
    const std::int64_t last_start = (size - 1) / strides[i] * strides[i];
    const std::int64_t total =
        mode == "VALID" ? 0 : std::max<std::int64_t>(last_start + extent(i) - size, 0);
    before[i] = mode == "SAME_LOWER" ? total - total / 2 : total / 2;
    after[i] = total - before[i];
  }
}

Ints spatial_sizes(const Shape& shape) {
  if (shape.size() < 3) fail("{} has no spatial dimension", shape);
  return {shape.begin() + 2, shape.end()};
}

Tensor pad_spatially(const Tensor& input, const Ints& before, const Ints& after, Scalar value) {
  Sizes amounts;
  for (std::size_t i = before.size(); i-- > 0;) {
    amounts.push_back(before[i]);
    amounts.push_back(after[i]);
  }
  if (std::ranges::all_of(amounts, [](std::int64_t amount) { return amount == 0; })) return input;
  return pad(input, amounts, {.value = value});
}

}  // namespace weft::io::onnx
