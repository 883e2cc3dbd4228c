#include "jit/loop/reducer.h"

#include <algorithm>

#include "tracer/ops/common/math.h"

namespace weft::loop {
namespace {

constexpr int kWarpThreads = 32;

Number identity_of(const Reduction& reduction) {
  if (reduction.kind == Reduction::Kind::Max) return ir::lowest(reduction.dtype);
  if (reduction.kind == Reduction::Kind::Min) return ir::highest(reduction.dtype);
  return std::int64_t{reduction.kind == Reduction::Kind::Product ? 1 : 0};
}

}  // namespace

Reducer::Reducer(Builder& builder, const Reduction& reduction, int lanes, bool masked)
    : builder_(&builder), kind_(reduction.kind), dtype_(reduction.dtype) {
  const Id identity = builder.literal(dtype_, identity_of(reduction));
  // Lanes that all take each element share one count, and so one division.
  const bool shared_count = !masked && reduction.operands.size() == 1;
  constexpr int kCount = 2;
  for (int part = 0; part < reduction.parts(); ++part) {
    variables_.push_back(builder.variable(
        part == kCount && shared_count ? identity : builder.splat(identity, lanes)));
  }
}

Reducer::State Reducer::state() const {
  State parts;
  for (const Id variable : variables_) parts.push_back(builder_->read(variable));
  return parts;
}

void Reducer::add(const std::vector<Id>& operands, std::optional<Id> mask) {
  const State old = state();
  const State next =
      operands.size() == old.size() ? merge(old, operands) : accumulate(old, operands[0]);
  for (std::size_t i = 0; i < next.size(); ++i) {
    builder_->assign(variables_[i], mask ? builder_->select(*mask, next[i], old[i]) : next[i]);
  }
}

Reducer::State Reducer::accumulate(const State& state, Id element) const {
  Builder& b = *builder_;
  if (kind_ == Reduction::Kind::CompensatedSum) {
    // Knuth's two-sum, which gives the error of an addition exactly.
    const Id sum = b.add(state[0], element);
    const Id added = b.sub(sum, state[0]);
    const Id lost = b.add(b.sub(state[0], b.sub(sum, added)), b.sub(element, added));
    return {sum, b.add(state[1], lost)};
  }
  // Welford's update, which does not cancel however far the mean is from 0.
  const Id one = b.literal(dtype_, 1.0);
  const Id count = b.add(state[2], one);
  const Id deviation = b.sub(element, state[0]);
  const Id mean = b.add(state[0], b.mul(deviation, b.apply(Opcode::Div, {one, count})));
  return {mean, b.add(state[1], b.mul(deviation, b.sub(element, mean))), count};
}

Reducer::State Reducer::merge(const State& a, const State& b) const {
  Builder& build = *builder_;
  switch (kind_) {
    case Reduction::Kind::Sum: return {build.add(a[0], b[0])};
    case Reduction::Kind::CompensatedSum: return accumulate({a[0], build.add(a[1], b[1])}, b[0]);
    case Reduction::Kind::Product: return {build.mul(a[0], b[0])};
    case Reduction::Kind::Max: return {build.maximum(a[0], b[0])};
    case Reduction::Kind::Min: return {build.minimum(a[0], b[0])};
    case Reduction::Kind::Moments: break;
  }
  // Chan's formula, in an order that is exact when either side is empty.
  const Id count = build.add(a[2], b[2]);
  const Id one = build.literal(dtype_, 1.0);
  const Id share =
      build.apply(Opcode::Div, {b[2], build.select(build.less(count, one), one, count)});
  const Id gap = build.sub(b[0], a[0]);
  const Id step = build.mul(gap, share);
  const Id between = build.mul(build.mul(step, a[2]), gap);
  return {build.add(a[0], step), build.add(build.add(a[1], b[1]), between), count};
}

Reducer::State Reducer::merge_lanes(State state) const {
  for (int lanes = builder_->type(state[0]).lanes / 2; lanes >= 1; lanes /= 2) {
    State low;
    State high;
    for (const Id part : state) {
      low.push_back(builder_->extract(part, 0, lanes));
      high.push_back(builder_->extract(part, lanes, lanes));
    }
    state = merge(low, high);
  }
  return state;
}

Reducer::State Reducer::merge_threads(State state, const ThreadPosition& position,
                                      bool for_all) const {
  if (position.reduce_threads == 1) return state;
  const int stride = position.rows ? 1 : position.kept_threads;
  int partners = std::clamp(kWarpThreads / stride, 1, position.reduce_threads);
  state = merge_in_warp(state, stride, partners);
  if (const int warps = position.reduce_threads / partners; warps > 1) {
    state = merge_warps(state, position, stride, partners, for_all);
    partners = std::min(partners, warps);
  }
  if (!for_all || partners == 1 || kind_ == Reduction::Kind::Sum) return state;
  // Partners merged in opposite orders, and may differ in a rounding or a zero's sign: the first
  // one's stands.
  return from_lane(state, Opcode::And, ~(stride * (partners - 1)));
}

// The state of the lane whose number is this one's, combined with `bits`.
Reducer::State Reducer::from_lane(State state, Opcode combine, int bits) const {
  Builder& b = *builder_;
  const Id lane = b.apply(Opcode::And, {b.thread(), integer(kWarpThreads - 1)});
  for (Id& part : state) part = b.shuffle(part, b.apply(combine, {lane, integer(bits)}));
  return state;
}

Reducer::State Reducer::merge_in_warp(State state, int stride, int partners) const {
  for (int distance = stride; distance < stride * partners; distance *= 2) {
    state = merge(state, from_lane(state, Opcode::Xor, distance));
  }
  return state;
}

// A warp gets the states of all, spread over its `partners` so that they can merge them again.
Reducer::State Reducer::merge_warps(const State& state, const ThreadPosition& position, int stride,
                                    int partners, bool for_all) const {
  Builder& b = *builder_;
  const int warps = position.reduce_threads / partners;
  std::vector<int> arrays;
  for (const Id part : state) {
    arrays.push_back(
        b.add_shared_array(dtype_, warps * position.kept_threads * b.type(part).lanes));
  }
  const auto offset = [&](Id warp, std::size_t part) {
    const Id slot = b.add(b.mul(warp, integer(position.kept_threads)), position.kept);
    return b.mul(slot, integer(b.type(state[part]).lanes));
  };

  const Id place = b.apply(Opcode::IndexRem, {position.reduced, integer(partners)});
  b.when(b.apply(Opcode::Equal, {place, integer(0)}), [&] {
    const Id warp = b.apply(Opcode::IndexDiv, {position.reduced, integer(partners)});
    for (std::size_t i = 0; i < state.size(); ++i)
      b.shared_store(arrays[i], offset(warp, i), state[i]);
  });
  b.barrier();

  const auto merged = [&] {
    const Id own = b.apply(Opcode::IndexRem, {place, integer(warps)});
    State share;
    for (int first = 0; first < warps; first += partners) {
      State parts;
      for (std::size_t i = 0; i < state.size(); ++i) {
        parts.push_back(b.shared_load(arrays[i], offset(b.add(own, integer(first)), i),
                                      b.type(state[i]).lanes));
      }
      share = first == 0 ? parts : merge(share, parts);
    }
    return merge_in_warp(share, stride, std::min(partners, warps));
  };
  if (for_all) return merged();
  State result;
  for (const Id part : state) {
    result.push_back(b.variable(b.splat(b.literal(dtype_, std::int64_t{0}), b.type(part).lanes)));
  }
  b.when(b.less(position.reduced, integer(partners)), [&] {
    const State total = merged();
    for (std::size_t i = 0; i < total.size(); ++i) b.assign(result[i], total[i]);
  });
  for (Id& part : result) part = b.read(part);
  return result;
}

}  // namespace weft::loop
