// Copies that put a tensor's elements in another order, or keep only a triangle of them.
#include <algorithm>
#include <vector>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

Value flip(const Call& call) {
  Value x = call["input"];
  Dims flipped;
  for (const std::int64_t given : call.get<Dims>("dims")) {
    const std::int64_t dim = call.wrap_dim(given, x.type().rank());
    if (std::ranges::count(flipped, dim) > 0) {
      call.refuse("dims {} repeats dimension {}", call.get<Dims>("dims"), dim);
    }
    flipped.push_back(dim);
    if (x.type().rank() == 0) continue;
    const Size size = x.shape()[dim];
    x = take(x, dim, size - 1 - positions(call.builder(), size));
  }
  return x;
}

Value roll_along(Value x, std::int64_t dim, Value shift) {
  const Size size = x.shape()[dim];
  if (size == 0) return x;
  const Value at = positions(x.builder(), size) - (shift % size + size) % size;
  return take(x, dim, where(at < 0, at + size, at));
}

Value roll(const Call& call) {
  const Value input = call["input"];
  const std::vector<Value> shifts = call.list("shifts");
  const Dims& dims = call.get<Dims>("dims");
  if (shifts.size() != std::max<std::size_t>(dims.size(), 1)) {
    call.refuse("{} shifts do not go with dims {}", shifts.size(), dims);
  }
  if (dims.empty()) return reshape(roll_along(flatten(input), 0, shifts[0]), input.shape());
  Value x = at_least_1d(input);
  for (std::size_t i = 0; i < dims.size(); ++i) {
    x = roll_along(x, call.wrap_dim(dims[i], x.type().rank()), shifts[i]);
  }
  return reshape(x, input.shape());
}

// Zeros the elements whose height above the main diagonal does not compare so with `diagonal`.
template <Value (*Compare)(Term, Term)>
Value triangle_of(const Call& call) {
  const Extents shape = call["input"].shape();
  if (shape.size() < 2) call.refuse("input must have at least 2 dimensions, but is {}", shape);
  const Size rows = shape[shape.size() - 2];
  const Value heights = heights_in(call.builder(), rows, shape.back());
  const Value diagonal = minimum(maximum(call["diagonal"], -rows), shape.back());
  return where(Compare(heights, convert(diagonal, heights.dtype())), call["input"], 0);
}

// The input's batch dimensions, followed by its channels, height and width.
struct Images {
  Extents batch;
  Size channels;
  Size height;
  Size width;
  std::int64_t factor;
};

Images images_of(const Call& call) {
  const Extents shape = call["input"].shape();
  if (shape.size() < 3) call.refuse("input must have at least 3 dimensions, but is {}", shape);
  const auto factor = call.get<std::int64_t>("factor");
  // Far past any real use, and its square cannot overflow.
  constexpr std::int64_t kMaxFactor = 1 << 15;
  if (factor < 1 || factor > kMaxFactor) {
    call.refuse("the factor must be from 1 to {}, but is {}", kMaxFactor, factor);
  }
  const std::size_t first = shape.size() - 3;
  return {sizes_of(shape, dim_range(0, first)), shape[first], shape[first + 1], shape[first + 2],
          factor};
}

Value pixel_shuffle(const Call& call) {
  const auto [batch, channels, height, width, n] = images_of(call);
  if (channels % (n * n) != 0) {
    call.refuse("the {} channels must be a multiple of the factor's square, {}", channels, n * n);
  }
  const Size kept = channels / (n * n);
  const Value cut = reshape(call["input"], {batch.numel(), kept, n, n, height, width});
  return reshape(permute(cut, {0, 1, 4, 2, 5, 3}), joined(batch, {kept, height * n, width * n}));
}

Value pixel_unshuffle(const Call& call) {
  const auto [batch, channels, height, width, n] = images_of(call);
  if (height % n != 0 || width % n != 0) {
    call.refuse("the height {} and width {} must be multiples of the factor, {}", height, width, n);
  }
  const Value cut = reshape(call["input"], {batch.numel(), channels, height / n, n, width / n, n});
  return reshape(permute(cut, {0, 1, 3, 5, 2, 4}),
                 joined(batch, {channels * n * n, height / n, width / n}));
}

}  // namespace

void list_rearranging(Table& table) {
  const AttributeSpec dims = attribute<Dims>("dims");
  const AttributeSpec factor = attribute<std::int64_t>("factor");
  table.add("flip", {"input"}, {dims}, flip);
  table.add("roll", {"input", {"shifts", kVariadic}}, {dims}, roll);
  table.add("tril", {"input", "diagonal"}, {}, triangle_of<(ir::operator<=)>);
  table.add("triu", {"input", "diagonal"}, {}, triangle_of<(ir::operator>=)>);
  table.add("pixel_shuffle", {"input"}, {factor}, pixel_shuffle);
  table.add("pixel_unshuffle", {"input"}, {factor}, pixel_unshuffle);
}

}  // namespace weft::ir::ops
