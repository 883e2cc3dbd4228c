// Making larger tensors of smaller ones: joining, padding and repeating.
#include <algorithm>
#include <string>
#include <vector>

#include "tracer/ir/shape_rules.h"
#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

std::vector<Value> converted_pieces(const Call& call) {
  std::vector<Value> pieces = call.list("tensors");
  if (pieces.empty()) call.refuse("expected at least one tensor");
  for (Value& piece : pieces) piece = convert(piece, call.get<DType>("dtype"));
  return pieces;
}

// As in PyTorch, a vector with no elements joins a tensor of any shape.
Value cat(const Call& call) {
  const std::vector<Value> given = converted_pieces(call);
  std::vector<Value> pieces;
  std::int64_t dim = 0;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Extents shape = given[i].shape();
    if (shape.empty()) call.refuse("tensors[{}] has no dimensions; use stack()", i);
    if (shape.size() == 1 && shape[0] == 0) continue;
    if (pieces.empty()) dim = call.wrap_dim(call.get<std::int64_t>("dim"), shape.size());
    pieces.push_back(given[i]);
    const Extents first = pieces.front().shape();
    if (shape.size() != first.size() || with_dim_as(shape, dim, {first[dim]}) != first) {
      call.refuse("tensors[{}] is {}, which does not match {} apart from dimension {}", i, shape,
                  first, dim);
    }
  }
  return pieces.empty() ? given.front() : concatenate(pieces, dim);
}

Value stack(const Call& call) {
  std::vector<Value> pieces = converted_pieces(call);
  const Extents shape = pieces.front().shape();
  const std::int64_t dim = call.wrap_dim(call.get<std::int64_t>("dim"), shape.size() + 1);
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].shape() != shape) {
      call.refuse("tensors[{}] is {}, but tensors[0] is {}", i, pieces[i].shape(), shape);
    }
    pieces[i] = unsqueeze(pieces[i], {dim});
  }
  return concatenate(pieces, dim);
}

// What is added to one dimension. A negative amount removes elements.
struct Margins {
  std::int64_t dim;
  Size before;
  Size after;
};

[[noreturn]] void refuse_margins(const Call& call, const Margins& margins, const char* problem) {
  call.refuse("padding dimension {} of {} by {} and {} {}", margins.dim, call["input"].shape(),
              margins.before, margins.after, problem);
}

// Removes what the negative amounts ask for, and makes them 0.
Value trim(const Call& call, Value x, Margins& margins) {
  const Size start = max(-margins.before, 0);
  const Size end = x.shape()[margins.dim] + min(margins.after, 0);
  if (end < start) refuse_margins(call, margins, "removes more than there is");
  margins.before += start;
  margins.after = max(margins.after, 0);
  return slice(x, margins.dim, start, end - start);
}

Value pad_with_value(const Call& call, Value x, Margins margins) {
  x = trim(call, x, margins);
  Extents shape = x.shape();
  shape[margins.dim] += margins.before + margins.after;
  const Value filled = broadcast_to(convert(call["value"], x.dtype()), shape);
  return update_slice(filled, x, margins.dim, margins.before);
}

Value pad_with_elements(const Call& call, Value x, const Margins& given) {
  const auto& mode = call.get<std::string>("mode");
  Margins margins = given;
  if (mode == "circular") x = trim(call, x, margins);
  const auto [dim, before, after] = margins;
  const Size size = x.shape()[dim];
  if (size == 0 || size + before + after < 1) refuse_margins(call, given, "leaves no element");

  const Value at = positions(call.builder(), size + before + after) - before;
  Value index = at;  // Which is clamped.
  if (mode == "reflect") {
    if (max(before, after) >= size) refuse_margins(call, given, "reflects past the other end");
    index = size - 1 - abs(size - 1 - abs(at));
  } else if (mode == "circular") {
    if (max(before, after) > size) refuse_margins(call, given, "wraps more than once");
    index = where(at < 0, at + size, where(at < size, at, at - size));
  }
  if (min(before, after) < 0) return take(x, dim, index);
  return ir::call(table_op<"extend">(), {x, index}, {dim, before});
}

// The slices at `index`, a vector that counts through all of the input from position `start` on. So
// its derivative is a slice, with only the margins to scatter.
Value extend(const Call& call) {
  return take(call["input"], call.get<std::int64_t>("dim"), call["index"]);
}

Value pad(const Call& call) {
  Value x = call["input"];
  const Extents amounts = call.get<Extents>("pad");
  const auto rank = static_cast<std::int64_t>(x.type().rank());
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * rank) {
    call.refuse("pad {} must have two entries for each of the last dimensions of {}", amounts,
                x.shape());
  }
  constexpr std::int64_t kMost = shape_rules::kMaxWindowSetting;
  if (std::ranges::any_of(amounts, [](Size n) { return n < -kMost || n > kMost; })) {
    call.refuse("the entries of pad {} must be at most {} either way", amounts, kMost);
  }
  const bool with_value = call.get<std::string>("mode") == "constant";
  for (std::int64_t i = 0; 2 * i < std::ssize(amounts); ++i) {
    const Margins margins{rank - 1 - i, amounts[2 * i], amounts[2 * i + 1]};
    if (margins.before.is(0) && margins.after.is(0)) continue;
    x = with_value ? pad_with_value(call, x, margins) : pad_with_elements(call, x, margins);
  }
  return x;
}

// `x` with dimension `dim` repeated: as a whole if `at` is `dim`, each element if it is `dim + 1`.
Value repeat_along(const Call& call, Value x, std::int64_t dim, std::int64_t at, Size count) {
  if (count < 0) call.refuse("cannot repeat {} times", count);
  if (count.is(1)) return x;
  const Value once = unsqueeze(x, {at});
  const Value copies = broadcast_to(once, with_dim_as(once.shape(), at, {count}));
  return reshape(copies, with_dim_as(x.shape(), dim, {x.shape()[dim] * count}));
}

Value repeat(const Call& call) {
  Value x = call["input"];
  const Extents repeats = call.get<Extents>("repeats");
  if (repeats.size() < x.type().rank()) {
    call.refuse("repeats {} must have an entry for each dimension of {}", repeats, x.shape());
  }
  x = unsqueeze(x, dim_range(0, repeats.size() - x.type().rank()));
  for (std::int64_t dim = 0; dim < std::ssize(repeats); ++dim) {
    x = repeat_along(call, x, dim, dim, repeats[dim]);
  }
  return x;
}

Value repeat_interleave(const Call& call) {
  const Value x = call["input"];
  const std::int64_t dim = call.wrap_dim(call.get<std::int64_t>("dim"), x.type().rank());
  return repeat_along(call, x, dim, dim + 1, call.get<Size>("repeats"));
}

// The source of each result is the number of runs that have ended by then.
Value repeat_each(const Call& call) {
  const Value x = call["input"];
  const std::int64_t dim = call.wrap_dim(call.get<std::int64_t>("dim"), x.type().rank());
  const Extents one_each{x.shape()[dim]};
  const Value given = integers(call, "repeats");
  if (broadcast_shapes(given.shape(), one_each) != one_each) {
    call.refuse("repeats {} must have one count, or one for each element of dimension {} of {}",
                given.shape(), dim, x.shape());
  }
  const Size total = call.get<Size>("output_size");
  if (total < 0 || (total > 0 && one_each[0] == 0)) {
    call.refuse("the repeats of {} elements cannot add up to {}", one_each[0], total);
  }
  const Value repeats = broadcast_to(given, one_each);
  check(repeats >= 0, repeats, "repeat_interleave: the count {} in repeats is negative");
  const Value given_total = sum(repeats, {0});
  check(eq(given_total, total), given_total,
        "repeat_interleave: the repeats add up to {}, not to output_size, {size}", {total});

  const Value none = constant(call.builder(), 0, {DType::Int64, {total}});
  const Value ends =
      scatter(none, 0, cumulative_sum(repeats, 0), full_like(repeats, 1), Write::Add);
  return take(x, dim, cumulative_sum(ends, 0));
}

}  // namespace

void list_joining(Table& table) {
  const auto size = size_attribute<std::int64_t>;
  const AttributeSpec dim = attribute<std::int64_t>("dim");
  table.add("cat", {{"tensors", kVariadic}}, {dim, attribute<DType>("dtype")}, cat);
  table.add("stack", {{"tensors", kVariadic}}, {dim, attribute<DType>("dtype")}, stack);
  table.add("pad", {"input", "value"},
            {size_attribute<Dims>("pad"), attribute<std::string>("mode")}, pad);
  table.add("extend", {"input", "index"}, {dim, size("start")}, extend);
  table.add("repeat", {"input"}, {size_attribute<Dims>("repeats")}, repeat);
  table.add("repeat_interleave", {"input"}, {size("repeats"), dim}, repeat_interleave);
  table.add("repeat_each", {"input", "repeats"}, {dim, size("output_size")}, repeat_each);
}

}  // namespace weft::ir::ops
