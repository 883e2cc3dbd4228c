// Sorting, selecting and searching.
//
// The definition of a sort is Batcher's bitonic network. Which elements a step compares does not
// depend on the data, so each step is an element-wise kernel.
#include "tracer/ops/sorting.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/reductions.h"

namespace weft::ir::ops {
namespace {

// The network's depth depends on it, so each power of two is a class of sizes.
std::int64_t power_of_two_from(Size least) {
  std::int64_t power = 1;
  while (power < least) power *= 2;
  return power;
}

// Ordered by key and then by rank. No key is NaN, and no two ranks in a row are equal.
struct Entries {
  Value keys;
  Value ranks;

  template <typename Function>
  Entries map(const Function& function) const {
    return {function(keys), function(ranks)};
  }
};

// The columns of the matrix `x`, padded to `size`. A rank modulo `size` is the element's index.
Entries entries_of(Value x, std::int64_t size, Order order) {
  const bool real = is_floating_point(x.dtype());
  const bool ascending = order == Order::Ascending;
  const Extents shape{size, x.shape()[1]};
  const DType rank_type = std::in_range<std::int32_t>(3 * size) ? DType::Int32 : DType::Int64;
  const Value index = iota(x.builder(), 0, {rank_type, shape});
  const Value padding = index >= x.shape()[0];

  // Keys as wide as the ranks fill the same vector lanes.
  const DType key_type = element_size(x.dtype()) == 8 ? x.dtype()
                         : real                       ? DType::Float32
                                                      : DType::Int32;
  Value keys = convert(take(x, 0, positions(x.builder(), size)), key_type);
  if (!ascending) keys = real ? -keys : ~keys;
  Value ranks = index;
  if (real) {
    const Value nan = is_nan(keys);
    const double infinity = std::numeric_limits<double>::infinity();
    keys = where(nan, ascending ? infinity : -infinity, keys);
    ranks = where(nan, index + (ascending ? size : -size), index);
  }
  return {where(padding, full_like(keys, highest(key_type)), keys),
          where(padding, index + 2 * size, ranks)};
}

// One step of the network, on entries seen as `rows` rows. Each row meets the one whose number
// differs in the bits of `mask`, which is odd, and the even row takes the lesser entries. With
// `halve`, only the even rows are kept.
Entries exchange(const Entries& entries, std::int64_t rows, std::int64_t mask, bool halve) {
  const Size columns = entries.keys.shape().numel() / rows;
  const Entries all = entries.map([&](Value x) { return reshape(x, {rows, columns}); });
  const Value row = positions(all.keys.builder(), halve ? rows / 2 : rows) * (halve ? 2 : 1);
  const Entries own = halve ? all.map([&](Value x) { return take(x, 0, row); }) : all;
  const Entries rival = all.map([&](Value x) { return take(x, 0, row ^ mask); });
  const Value tied = eq(own.keys, rival.keys);
  const Value lesser = (own.keys < rival.keys) | (tied & (own.ranks < rival.ranks));
  const Value stays = lesser ^ ne(unsqueeze(row, {1}) & 1, 0);
  return {where(stays, own.keys, rival.keys), where(stays, own.ranks, rival.ranks)};
}

// Each of `x`, which are below the power of two `size`, with its bits in the opposite order.
Value reverse_bits(Value x, std::int64_t size) {
  Value reversed = zeros_like(x);
  for (int bit = 0; std::int64_t{1} << bit < size; ++bit)
    reversed = (reversed << 1) | (x >> bit & 1);
  return reversed;
}

// sorted_indices() for the columns of a matrix that is not empty.
//
// The entries form sorted runs, each down a column, with its positions in bit-reversed order.
// Neighbours in a run, which meet most often, then lie furthest apart in memory, so nearly every
// step compares long contiguous rows. Once runs hold `count` entries, a merge drops its upper half.
Value sorted_columns(Value x, Size count, Order order) {
  const std::int64_t size = power_of_two_from(x.shape()[0]);
  Entries entries = entries_of(x, size, order);
  std::int64_t run = 1;
  for (std::int64_t runs = size; runs > 1; runs /= 2) {
    const bool full = run >= count;
    entries = exchange(entries, 2 * run, 2 * run - 1, full);
    for (std::int64_t rows = run; rows > 1; rows /= 2) entries = exchange(entries, rows, 1, false);
    if (!full) run *= 2;
  }
  const Value places = reverse_bits(positions(x.builder(), count), run);
  const Value ranks = take(reshape(entries.ranks, {run, x.shape()[1]}), 0, places);
  return convert(ranks & (size - 1), DType::Int64);
}

Order order_of(const Call& call) {
  return call.get<bool>("descending") ? Order::Descending : Order::Ascending;
}

std::vector<Type> indices_along_lines(const Type& lines, Size count) {
  return {{DType::Int64, with_dim_as(lines.shape, 1, {count})}};
}

Value ranked_indices(const Call& call) {
  const Value x = permute(call["input"], {1, 0, 2});
  const Extents shape = x.shape();
  const Size first = call.get<Size>("first");
  const Size count = call.get<Size>("count");
  const Value columns = reshape(x, {shape[0], shape[1] * shape[2]});
  const Value indices =
      slice(sorted_columns(columns, first + count, order_of(call)), 0, first, count);
  return permute(reshape(indices, {count, shape[1], shape[2]}), {1, 0, 2});
}

// Each round doubles the stretch that an element has seen. A gather clamps at the first element,
// which is then part of that stretch already.
Value running_best_indices(const Call& call) {
  Value best = call["input"];
  const Value position = iota(call.builder(), 1, {DType::Int64, best.shape()});
  Value index = position;
  for (std::int64_t reach = 1; reach < best.shape()[1]; reach *= 2) {
    const Value earlier = gather(best, position - reach, 1);
    const Value holds = order_of(call) == Order::Descending ? best >= earlier : best <= earlier;
    const Value stays = holds | is_nan(best);
    index = where(stays, index, gather(index, position - reach, 1));
    best = where(stays, best, earlier);
  }
  return index;
}

// Applies one of those two along `dim`, where it gives `count` indices.
Value indices_by(const Op& op, Value x, std::int64_t dim, Size count,
                 const Attributes& attributes) {
  const Extents shape = with_dim_as(x.shape(), dim, {count});
  if (shape.has_zero()) return constant(x.builder(), 0, {DType::Int64, shape});
  const Extents lines{sizes_between(shape, 0, dim).numel(), x.shape()[dim],
                      sizes_between(shape, dim + 1, shape.size()).numel()};
  return reshape(ir::call(op, {reshape(stop_gradient(x), lines)}, attributes), shape);
}

Value indices_from(Value x, std::int64_t dim, Size first, Size count, Order order) {
  return indices_by(table_op<"ranked_indices">(), x, dim, count,
                    {first, count, order == Order::Descending});
}

// The op's input and `dim`. A scalar counts as a vector.
struct Line {
  explicit Line(const Call& call)
      : x(at_least_1d(call["input"])),
        is_scalar(call["input"].type().rank() == 0),
        dim(call.wrap_dim(call.get<std::int64_t>("dim"), x.type().rank())) {}

  Size size() const { return x.shape()[dim]; }

  // The elements at `indices`, and those. Without `keepdim` they have one entry along `dim`.
  std::vector<Value> results(Value indices, bool keepdim = true) const {
    if (keepdim && !is_scalar) return {gather(x, indices, dim), indices};
    const Extents shape = with_dim_as(x.shape(), dim, {});
    return {reshape(gather(x, indices, dim), shape), reshape(indices, shape)};
  }

  // The index of the `k`th smallest element, counted from 1.
  Value kth(Size k) const { return indices_from(x, dim, k - 1, 1, Order::Ascending); }

  Value x;
  bool is_scalar;
  std::int64_t dim;
};

Line nonempty_line(const Call& call) {
  const Line line(call);
  if (line.size() == 0) call.refuse("dimension {} of {} has no elements", line.dim, line.x.shape());
  return line;
}

Size checked_k(const Call& call, const Line& line, std::int64_t least) {
  const Size k = call.get<Size>("k");
  if (k < least || k > line.size()) {
    call.refuse("k must be from {} to {}, the size of dimension {}, but is {}", least, line.size(),
                line.dim, k);
  }
  return k;
}

std::vector<Value> sort(const Call& call) {
  const Line line(call);
  return line.results(sorted_indices(line.x, line.dim, line.size(), order_of(call)));
}

std::vector<Value> topk(const Call& call) {
  const Line line(call);
  const Size k = checked_k(call, line, line.is_scalar ? 1 : 0);
  return line.results(sorted_indices(line.x, line.dim, k, order_of(call)));
}

std::vector<Value> kthvalue(const Call& call) {
  const Line line = nonempty_line(call);
  return line.results(line.kth(checked_k(call, line, 1)), call.get<bool>("keepdim"));
}

std::vector<Value> median(const Call& call) {
  const Line line = nonempty_line(call);
  const Value nan = unsqueeze(first_index(is_nan(line.x), {line.dim}), {line.dim});
  const Value middle = line.kth((line.size() + 1) / 2);
  return line.results(where(nan < line.size(), convert(nan, DType::Int64), middle),
                      call.get<bool>("keepdim"));
}

template <Value (*Extreme)(Value, const Dims&)>
std::vector<Value> extreme_and_index(const Call& call) {
  const Line line = nonempty_line(call);
  const Dims dims{line.dim};
  const Value index = first_index(attains(line.x, Extreme(line.x, dims), dims), dims);
  return line.results(unsqueeze(convert(index, DType::Int64), dims), call.get<bool>("keepdim"));
}

template <Order Best>
std::vector<Value> running_extreme(const Call& call) {
  const Line line(call);
  return line.results(indices_by(table_op<"running_best_indices">(), line.x, line.dim, line.size(),
                                 {Best == Order::Descending}));
}

Value searchsorted(const Call& call) {
  const DType dtype = call.get<DType>("dtype");
  const Value sequence = convert(call["sorted_sequence"], dtype);
  const Value values = convert(call["values"], dtype);
  const Extents from = sequence.shape();
  const Extents shape = values.shape();
  const bool right = call.get<bool>("right");
  if (from.size() == 1) {
    return reshape(insertion_points(sequence, flatten(values), right), shape);
  }
  if (from.empty() || from.size() != shape.size() ||
      !std::equal(from.begin(), from.end() - 1, shape.begin())) {
    call.refuse(
        "sorted_sequence {} must be a vector, or have the sizes of values {} apart from the last",
        from, shape);
  }
  return insertion_points(sequence, values, right);
}

}  // namespace

Value sorted_indices(Value x, std::int64_t dim, Size count, Order order) {
  return indices_from(x, dim, 0, count, order);
}

// A binary search, which settles one bit of the answer at each step.
Value insertion_points(Value sequence, Value values, bool right) {
  const auto last = static_cast<std::int64_t>(values.type().rank()) - 1;
  const Size size = sequence.shape().back();
  Value point = constant(values.builder(), 0, {DType::Int64, values.shape()});
  for (std::int64_t step = power_of_two_from(size + 1) / 2; step > 0; step /= 2) {
    const Value further = point + step;
    const Value passed = gather(sequence, further - 1, last);
    const Value too_far = (right ? passed > values : passed >= values) | (further > size);
    point = where(too_far, point, further);
  }
  return point;
}

void list_sorting(Table& table) {
  const AttributeSpec dim = attribute<std::int64_t>("dim");
  const AttributeSpec k = size_attribute<std::int64_t>("k");
  const AttributeSpec descending = attribute<bool>("descending");
  const AttributeSpec keepdim = attribute<bool>("keepdim");
  const ArgTuple chosen = {"values", "indices"};
  table.add(
      "ranked_indices", {"input"},
      {size_attribute<std::int64_t>("first"), size_attribute<std::int64_t>("count"), descending},
      ranked_indices);
  table.make_last_claimable([](std::span<const Type> inputs, const Attributes& attributes) {
    return indices_along_lines(inputs[0], as_size(attributes[1]));
  });
  table.add("running_best_indices", {"input"}, {descending}, running_best_indices);
  table.make_last_claimable([](std::span<const Type> inputs, const Attributes& /*attributes*/) {
    return indices_along_lines(inputs[0], inputs[0].shape[1]);
  });
  table.add("sort", {"input"}, chosen, {dim, descending}, sort);
  table.add("topk", {"input"}, chosen, {k, dim, descending}, topk);
  table.add("kthvalue", {"input"}, chosen, {k, dim, keepdim}, kthvalue);
  table.add("median", {"input"}, chosen, {dim, keepdim}, median);
  table.add("max", {"input"}, chosen, {dim, keepdim}, extreme_and_index<amax>);
  table.add("min", {"input"}, chosen, {dim, keepdim}, extreme_and_index<amin>);
  table.add("cummax", {"input"}, chosen, {dim}, running_extreme<Order::Descending>);
  table.add("cummin", {"input"}, chosen, {dim}, running_extreme<Order::Ascending>);
  table.add("searchsorted", {"sorted_sequence", "values"},
            {attribute<DType>("dtype"), attribute<bool>("right")}, searchsorted);
}

}  // namespace weft::ir::ops
