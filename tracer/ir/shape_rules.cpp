#include "tracer/ir/shape_rules.h"

#include <algorithm>
#include <functional>
#include <limits>

#include <utility>
#include "runtime/base/check.h"
#include "runtime/dist/collective.h"
#include "runtime/types/layout.h"
#include "runtime/types/sizes.h"
#include "tracer/ir/collectives.h"
#include "tracer/ir/loop.h"

namespace weft::ir::shape_rules {
namespace {

void require_dim(std::int64_t dim, std::size_t rank) {
  if (dim < 0 || dim >= static_cast<std::int64_t>(rank)) {
    fail("dimension {} is out of range for rank {}", dim, rank);
  }
}

void require_ascending(const Dims& dims, std::size_t rank) {
  for (const std::int64_t dim : dims) require_dim(dim, rank);
  if (std::ranges::adjacent_find(dims, std::greater_equal()) != dims.end()) {
    fail("dims {} must ascend", dims);
  }
}

void require_permutation(const Dims& dims, std::size_t rank) {
  if (!std::ranges::is_permutation(dims, Layout::row_major(rank).order)) {
    fail("{} is not an order of {} dimensions", dims, rank);
  }
}

void require_integer_scalar(const Call& call, std::size_t position) {
  if (call.inputs[position] != Type{DType::Int64, {}}) {
    fail("{} must be an int64 scalar", call.op.inputs.name_of(position, call.inputs.size()));
  }
}

void require_one_dtype(const Type& a, const Type& b) {
  if (a.dtype != b.dtype) fail("the dtypes {} and {} differ", a.dtype, b.dtype);
}

void require_one_shape(const Type& a, const Type& b) {
  if (a.shape != b.shape) fail("the shapes {} and {} differ", a.shape, b.shape);
}

// Checks what all collectives have in common, and returns their `ranks`.
std::int64_t collective_ranks(const Call& call) {
  if (call.inputs[0].rank() != 1 || call.inputs[0].shape[0] == 0 ||
      call.inputs[1].shape.numel() == 0) {
    fail("x must be a vector, and neither operand may be empty");
  }
  const auto ranks = call.attribute<std::int64_t>("ranks");
  if (ranks < 1 || ranks > std::numeric_limits<int>::max()) fail("there cannot be {} ranks", ranks);
  return ranks;
}

// The list attribute `name`, which has `count` entries, none below `low`.
Extents window_setting(const Call& call, std::string_view name, std::size_t count, std::int64_t low,
                       std::optional<std::int64_t> high = kMaxWindowSetting) {
  const Extents list = call.attribute<Extents>(name);
  if (list.size() != count) fail("{} {} must have {} entries", name, list, count);
  for (const Size entry : list) {
    if (entry < low) fail("{} {} must be at least {}", name, list, low);
    if (high && entry > *high) fail("{} {} must be at most {}", name, list, *high);
  }
  return list;
}

// `shape` with the sizes of the list attribute `name` at `dims`, after checking what Unfold and
// Fold share.
Extents resized_by_windows(const Call& call, Extents shape, std::string_view name) {
  const Dims& dims = call.attribute<Dims>("dims");
  require_ascending(dims, shape.size());
  window_setting(call, "stride", dims.size(), 1);
  window_setting(call, "dilation", dims.size(), 1);
  window_setting(call, "padding", dims.size(), -kMaxWindowSetting);
  const Extents sizes = window_setting(call, name, dims.size(), 0, std::nullopt);
  for (std::size_t j = 0; j < dims.size(); ++j) shape[dims[j]] = sizes[j];
  return shape;
}

// The type of `length` elements of the first operand, along the call's `dim` and by its `step`.
Type sliced(const Call& call, Size length) {
  Type type = call.inputs[0];
  const auto dim = call.attribute<std::int64_t>("dim");
  const auto step = call.attribute<std::int64_t>("step");
  require_dim(dim, type.rank());
  if (step < 1) fail("step {} must be at least 1", step);
  const Size size = type.shape[dim];
  if (length < 0 || length > (size == 0 ? 0 : (size - 1) / step + 1)) {
    fail("{} elements with step {} do not fit dimension {}, of size {}", length, step, dim, size);
  }
  type.shape[dim] = length;
  return type;
}

Type reduced(const Call& call) {
  const Type& x = call.inputs[0];
  const Dims& dims = call.attribute<Dims>("dims");
  if (dims.empty()) fail("dims must not be empty");
  require_ascending(dims, x.rank());
  Type result{x.dtype, {}};
  for (std::size_t dim = 0; dim < x.rank(); ++dim) {
    if (std::ranges::count(dims, static_cast<std::int64_t>(dim)) == 0) {
      result.shape.push_back(x.shape[dim]);
    }
  }
  return result;
}

// Checks the call's index against its first operand, and returns the dimension that it runs along.
std::int64_t indexed_dim(const Call& call) {
  const auto dim = call.attribute<std::int64_t>("dim");
  const Type& index = call.inputs[1];
  Extents expected = call.inputs[0].shape;
  require_dim(dim, expected.size());
  if (index.dtype != DType::Int64) fail("index must be int64, not {}", index.dtype);
  if (index.rank() == expected.size()) expected[dim] = index.shape[dim];
  if (index.shape != expected) fail("index must have the sizes of x, apart from dimension {}", dim);
  return dim;
}

void require_matching_channels(const Extents& x, const Extents& w, std::int64_t groups) {
  if (groups < 1) fail("groups={} must be at least 1", groups);
  if (w[0] % groups != 0) fail("weight {} does not split into {} groups", w, groups);
  if (x[1] % groups != 0 || x[1] / groups != w[1]) {
    fail("input has {} channels, but weight {} expects {} in each of {} groups", x[1], w, w[1],
         groups);
  }
}

// The shape of the forward convolution's result.
Extents convolved(const Call& call, const Extents& x, const Extents& w) {
  require_one_dtype(call.inputs[0], call.inputs[1]);
  if (x.size() < 3 || x.size() > 5 || w.size() != x.size()) {
    fail("input {} and weight {} must have one rank, from 3 to 5", x, w);
  }
  require_matching_channels(x, w, call.attribute<std::int64_t>("groups"));
  const std::size_t spatial = x.size() - 2;
  const Extents stride = window_setting(call, "stride", spatial, 1);
  const Extents padding = window_setting(call, "padding", spatial, 0);
  const Extents dilation = window_setting(call, "dilation", spatial, 1);
  Extents y = {x[0], w[0]};
  for (std::size_t j = 0; j < spatial; ++j) {
    const Size padded = x[j + 2] + 2 * padding[j];
    const Size window = w[j + 2];
    if (window < 1 || padded < 1 || window - 1 > floor_divide(padded - 1, dilation[j])) {
      fail("weight {} with dilation {} does not fit input {} with padding {}", w, dilation, x,
           padding);
    }
    y.push_back(floor_divide(padded - (window - 1) * dilation[j] - 1, stride[j]) + 1);
  }
  return y;
}

// The call's `shape`, with the first operand's dtype.
Type reshaped(const Call& call) {
  Type type{call.inputs[0].dtype, call.attribute<Extents>("shape")};
  require_representable(type);
  return type;
}

void require_gradient_of(const Call& call, const Extents& x, const Extents& w) {
  const Extents y = convolved(call, x, w);
  if (call.inputs[0].shape != y) fail("dy must have the convolution's shape, {}", y);
}

}  // namespace

std::optional<std::string> fault_in(const Type& type) {
  if (auto fault = fault_in_sizes(type.shape.sample(), type.dtype)) return fault;
  for (const Size size : type.shape) WEFT_ASSERT(size >= 0);
  return std::nullopt;
}

void require_representable(const Type& type) {
  if (const auto fault = fault_in(type)) fail("{}", *fault);
}

Results constant(const Call& call) {
  return {{call.attribute<DType>("dtype"), call.attribute<Extents>("shape")}};
}

Results iota(const Call& call) {
  require_dim(call.attribute<std::int64_t>("dim"), call.attribute<Extents>("shape").size());
  return constant(call);
}

Results random_bits(const Call& call) {
  require_integer_scalar(call, 0);
  require_integer_scalar(call, 1);
  return {reshaped(call)};
}

Results convert(const Call& call) {
  return {{call.attribute<DType>("dtype"), call.inputs[0].shape}};
}

Results elementwise(const Call& call) {
  require_one_dtype(call.inputs.front(), call.inputs.back());
  require_one_shape(call.inputs.front(), call.inputs.back());
  return {call.inputs[0]};
}

Results comparison(const Call& call) { return {{DType::Bool, elementwise(call)[0].shape}}; }

Results select(const Call& call) {
  require_one_shape(call.inputs[0], call.inputs[1]);
  return elementwise({call.op, call.inputs.subspan(1), call.attributes});
}

Results broadcast(const Call& call) {
  const Extents& from = call.inputs[0].shape;
  const Type result = reshaped(call);
  const auto reaches = [](Size size, Size to) { return broadcast_sizes(size, to) == to; };
  if (!std::ranges::equal(from, result.shape, reaches)) {
    fail("{} does not broadcast to {}: the rank stays, and only sizes of 1 change", from,
         result.shape);
  }
  return {result};
}

Results reshape(const Call& call) {
  const Extents& from = call.inputs[0].shape;
  const Type result = reshaped(call);
  if (result.shape.numel() != from.numel()) {
    fail("shape {} does not hold {} elements", result.shape, from.numel());
  }
  return {result};
}

Results permute(const Call& call) {
  const Type& x = call.inputs[0];
  const Dims& dims = call.attribute<Dims>("dims");
  require_permutation(dims, x.rank());
  Type result{x.dtype, {}};
  for (const std::int64_t dim : dims) result.shape.push_back(x.shape[dim]);
  return {result};
}

Results slice(const Call& call) {
  require_integer_scalar(call, 1);
  return {sliced(call, call.attribute<Size>("length"))};
}

Results update_slice(const Call& call) {
  const Type& update = call.inputs[1];
  const auto dim = call.attribute<std::int64_t>("dim");
  require_integer_scalar(call, 2);
  require_dim(dim, update.rank());
  const Type replaced = sliced(call, update.shape[dim]);
  if (update != replaced) fail("update must be {}, like the slice that it replaces", replaced);
  return {call.inputs[0]};
}

Results unfold(const Call& call) {
  Extents shape = resized_by_windows(call, call.inputs[0].shape, "count");
  const std::size_t count = call.attribute<Dims>("dims").size();
  for (const Size size : window_setting(call, "window", count, 0)) shape.push_back(size);
  return {{call.inputs[0].dtype, shape}};
}

Results with_layout(const Call& call) {
  require_permutation(call.attribute<Dims>("order"), call.inputs[0].rank());
  return {call.inputs[0]};
}

Results sum(const Call& call) { return {reduced(call)}; }

Results extremum(const Call& call) {
  const Type result = reduced(call);
  for (const std::int64_t dim : call.attribute<Dims>("dims")) {
    if (call.inputs[0].shape[dim] == 0) fail("cannot reduce dimension {}, which is empty", dim);
  }
  return {result};
}

Results moments(const Call& call) { return Results(2, reduced(call)); }

Results fold(const Call& call) {
  const Type& x = call.inputs[0];
  const std::size_t windows = call.attribute<Dims>("dims").size();
  if (windows > x.rank()) fail("x has too few dimensions for {} windows", windows);
  Extents outer;
  for (std::size_t dim = 0; dim < x.rank() - windows; ++dim) outer.push_back(x.shape[dim]);
  return {{x.dtype, resized_by_windows(call, outer, "size")}};
}

Results gather(const Call& call) {
  const std::int64_t dim = indexed_dim(call);
  const Extents& shape = call.inputs[1].shape;
  if (call.inputs[0].shape[dim] == 0 && shape.numel() > 0) fail("dimension {} of x is empty", dim);
  return {{call.inputs[0].dtype, shape}};
}

Results scatter(const Call& call) {
  indexed_dim(call);
  require_one_shape(call.inputs[1], call.inputs[2]);
  require_one_dtype(call.inputs[0], call.inputs[2]);
  return {call.inputs[0]};
}

Results scan(const Call& call) {
  require_dim(call.attribute<std::int64_t>("dim"), call.inputs[0].rank());
  return {call.inputs[0]};
}

Results matmul(const Call& call) {
  const Type& a = call.inputs[0];
  const Type& b = call.inputs[1];
  require_one_dtype(a, b);
  const std::size_t rank = a.rank();
  if (rank < 2 || b.rank() != rank) fail("the operands must have one rank, of at least 2");
  if (!std::equal(a.shape.begin(), a.shape.end() - 2, b.shape.begin())) {
    fail("the batch dimensions differ");
  }
  if (a.shape[rank - 1] != b.shape[rank - 2]) {
    fail("a has {} columns, but b has {} rows", a.shape[rank - 1], b.shape[rank - 2]);
  }
  Type result = a;
  result.shape[rank - 1] = b.shape[rank - 1];
  return {result};
}

Results convolution(const Call& call) {
  return {{call.inputs[0].dtype, convolved(call, call.inputs[0].shape, call.inputs[1].shape)}};
}

Results convolution_data_gradient(const Call& call) {
  const Type x = reshaped(call);
  require_gradient_of(call, x.shape, call.inputs[1].shape);
  return {x};
}

Results convolution_weight_gradient(const Call& call) {
  const Type w = reshaped(call);
  require_gradient_of(call, call.inputs[1].shape, w.shape);
  return {w};
}

Results loop(const Call& call) {
  const Graph& body = call.attribute<Body>("body").graph();
  const Size steps = call.attribute<Size>("steps");
  const auto carries = call.attribute<std::int64_t>("carries");
  const auto sequences = call.attribute<std::int64_t>("sequences");
  const std::int64_t operands = std::ssize(call.inputs);
  if (steps < 0) fail("there cannot be {} steps", steps);
  if (carries < 0 || carries > operands || sequences < 0 || sequences > operands - carries) {
    fail("{} operands cannot be {} carries and {} sequences", operands, carries, sequences);
  }
  if (std::ssize(body.inputs()) != operands ||
      std::ssize(body.outputs()) < std::max<std::int64_t>(carries, 1)) {
    fail("the body must take each operand, and give each carry and at least one value");
  }
  if (body.has_checks() ||
      std::ranges::any_of(body.nodes(), [](const Node& node) { return is_collective(node); })) {
    fail("a body can have no check and no collective");
  }
  for (std::int64_t i = 0; i < operands; ++i) {
    const Type& taken = body.type(body.inputs()[i]);
    const Type expected = i >= carries && i < carries + sequences ? stacked(taken, steps) : taken;
    if (call.inputs[i] != expected) fail("operand {} must be {}", i, expected);
  }
  Results results;
  for (std::int64_t i = 0; i < std::ssize(body.outputs()); ++i) {
    const Type& given = body.type(body.outputs()[i]);
    if (i < carries && given != call.inputs[i]) fail("the body makes carry {} {}", i, given);
    results.push_back(i < carries ? call.inputs[i] : stacked(given, steps));
  }
  return results;
}

Results custom(const Call& call) {
  if (call.inputs.empty()) fail("a kernel must have an operand");
  const auto& dtypes = call.attribute<Dims>("dtypes");
  const Extents lengths = call.attribute<Extents>("shape");
  if (dtypes.empty() || dtypes.size() != lengths.size()) {
    fail("dtypes and shape must have an entry for each result");
  }
  const auto is_empty = [](const Type& type) { return type.shape.has_zero(); };
  if (lengths.has_zero() || std::ranges::any_of(call.inputs, is_empty))
    fail("nothing may be empty");
  if (call.attribute<Extents>("size").size() < 2) fail("size must give the blocks and the threads");
  Results results;
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    if (dtypes[i] < 0 || dtypes[i] > static_cast<int>(DType::Float64)) {
      fail("there is no dtype {}", dtypes[i]);
    }
    results.push_back({static_cast<DType>(dtypes[i]), {lengths[i]}});
  }
  return results;
}

Results all_reduce(const Call& call) {
  collective_ranks(call);
  const auto& name = call.attribute<std::string>("reduction");
  const std::optional<dist::Reduction> reduction = dist::parse_reduction(name);
  if (!reduction) fail("'{}' is not a reduction", name);
  if (reduction == dist::Reduction::Mean && !is_floating_point(call.inputs[0].dtype)) {
    fail("only reals have a mean");
  }
  return {call.inputs[0]};
}

Results broadcast_from(const Call& call) {
  const std::int64_t ranks = collective_ranks(call);
  const auto root = call.attribute<std::int64_t>("root");
  if (root < 0 || root >= ranks) fail("there is no rank {} among {}", root, ranks);
  return {call.inputs[0]};
}

Results all_gather(const Call& call) {
  const std::int64_t ranks = collective_ranks(call);
  const Type& x = call.inputs[0];
  if (x.bytes() > dist::kMaxGatheredBytes) fail("a rank can give at most 2 GiB");
  return {{x.dtype, {ranks * x.shape[0]}}};
}

Results check(const Call& call) {
  if (call.inputs.back().shape != call.inputs[0].shape) fail("subject must have the shape of ok");
  return {};
}

}  // namespace weft::ir::shape_rules
