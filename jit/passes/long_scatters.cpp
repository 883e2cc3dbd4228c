#include "jit/passes/long_scatters.h"

#include <limits>
#include <vector>

#include "jit/passes/rewrite.h"
#include "jit/passes/scatter_index.h"
#include "tracer/ir/sizes/symbols.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Size;
using ir::Value;
using ir::ops::with_dim_as;

// One update in this many is sampled. A destination of m updates then goes unnoticed with a
// probability of at most exp(-m / 32): 1e-7 for 512, whose running sum is still good.
constexpr std::int64_t kSampleStride = 32;
// A table has up to this many entries for each update. Each further table then serves 64 times as
// many destinations.
constexpr std::int64_t kTableEntries = 2;

// `index` broadcasts to the updates.
Value scatter_add(Value x, std::int64_t dim, Value index, Value updates) {
  return x.builder().apply(Primitive::ScatterAdd,
                           {x, broadcast_to(index, updates.shape()), updates}, {dim});
}

// The float64 sum of the updates to each of `size` destinations. Where there are none it is -0,
// the one number whose addition changes nothing.
Value wide_sums(Size size, std::int64_t dim, Value index, Value updates) {
  const ir::Type type{DType::Float64, with_dim_as(updates.shape(), dim, {size})};
  const auto sums = [&](Value terms) {
    return scatter_add(constant(terms.builder(), -0.0, type), dim, index, terms);
  };
  if (updates.dtype() != DType::Float64) return sums(convert(updates, DType::Float64));

  // Nothing is wider, so each term is split as in Rump, Ogita and Oishi's accurate summation. Going
  // through `pivot` leaves so few bits that every sum of such parts is exact, and the rest is too
  // small for its roundings to matter.
  const Value pivot = gather(sums(abs(updates)), broadcast_to(index, updates.shape()), dim) * 4;
  const Value coarse = where(pivot < std::numeric_limits<double>::max() / 2,
                             updates + pivot - pivot, full_like(updates, 0.0));
  const Value exact = sums(coarse);
  return exact + sums(updates - coarse);
}

// One position in each stretch of kSampleStride, at an offset that follows no period of the data.
Value sample_positions(ir::Builder& builder, Size count) {
  const ir::Extents shape{divide_up(count, kSampleStride)};
  const Value zero = constant(builder, 0, {DType::Int64, {}});
  const Value bits = builder.apply(Primitive::RandomBits, {zero, zero}, {shape});
  return iota(builder, 0, {DType::Int64, shape}) * kSampleStride + (bits & (kSampleStride - 1));
}

// For each of `index`, the number of a sample that equals it, the same for all equal ones, or -1.
//
// A table with an entry for each of the `size` destinations would do, but could be far larger than
// the updates. So an index is looked up a digit at a time: each table takes the sample that stands
// for the digits so far, and the next digit.
Value find_samples(Value index, Value samples, std::int64_t dim, Size size) {
  ir::Builder& builder = index.builder();
  const Size count = samples.shape()[dim];
  const Value numbers = iota(builder, dim, {DType::Int32, samples.shape()});
  const Value from_start = samples >= 0;
  const Value is_inside = from_start & (samples < size);
  Value own = zeros_like(samples);
  Value found = zeros_like(index);
  Size unit = 1;
  Size known = 1;
  for (bool is_last = size.is(1); !is_last; known = count) {
    const Size digits = divide_up(size, unit);
    const Size room = count * kSampleStride * kTableEntries / known;
    // The last table takes all the digits that are left, also if they are more than were likely.
    is_last = likely_at_most(digits, room);
    const Size radix = is_last ? digits : room;
    const auto key = [&](Value sample, Value destination) {
      const Value rest = destination / unit;
      return sample * radix + (is_last ? rest : rest % radix);
    };
    const Value keys = where(is_inside, key(own, samples), -1);
    const Value blank =
        constant(builder, 0, {DType::Int32, with_dim_as(index.shape(), dim, {known * radix})});
    const Value table = builder.apply(Primitive::Scatter, {blank, keys, numbers}, {dim});
    own = convert(gather(table, keys, dim), DType::Int64);
    found = convert(gather(table, key(found, index), dim), DType::Int64);
    unit *= radix;
  }
  return where(eq(gather(samples, found, dim), index), found, -1);
}

// It does if the sums take little more memory than samples and tables would. A count that is only
// estimated is often short, and then the four more kernels of sampling cost more than its memory
// saves, so the sums need only be no more than the updates.
bool sums_all_destinations(Value x, std::int64_t dim, Value index, Value updates) {
  const Size destinations = x.shape().numel();
  const Size terms = updates.shape().numel();
  const ir::Symbols* symbols = updates.shape()[dim].symbols();
  const bool is_estimated =
      symbols != nullptr && symbols->heuristics() == ir::Heuristics::Estimated;
  return (is_estimated && likely_at_most(destinations, terms)) ||
         likely_at_most(destinations,
                        terms / kSampleStride + index.shape().numel() * 2 * kTableEntries);
}

Value accurate_scatter_add(Value x, std::int64_t dim, Value given, Value updates) {
  const Size size = x.shape()[dim];
  const Size count = updates.shape()[dim];
  const Value index = distinct_lines(given, dim);

  if (sums_all_destinations(x, dim, index, updates)) {
    const Value sums = wide_sums(size, dim, index, updates);
    return convert(convert(x, DType::Float64) + sums, x.dtype());
  }
  const Value samples = ir::ops::take(index, dim, sample_positions(x.builder(), count));
  const Value slots = find_samples(index, samples, dim, size);
  const Value sums = wide_sums(samples.shape()[dim], dim, slots, updates);
  const Value with_rare = scatter_add(x, dim, where(slots < 0, index, -1), updates);
  return scatter_add(with_rare, dim, samples, convert(sums, x.dtype()));
}

}  // namespace

ir::Graph widen_long_scatters(const ir::Graph& graph) {
  return rewrite(graph,
                 [](ir::Builder& builder, const ir::Node& node,
                    std::span<const Value> inputs) -> std::vector<Value> {
                   if (node.is(Primitive::ScatterAdd) && is_floating_point(inputs[0].dtype())) {
                     const auto dim = node.attribute<std::int64_t>("dim");
                     if (may_exceed(inputs[1].shape()[dim], kMaxRoundedUpdates)) {
                       return {accurate_scatter_add(inputs[0], dim, inputs[1], inputs[2])};
                     }
                   }
                   return copy_node(builder, node, inputs);
                 });
}

}  // namespace weft::compiler
