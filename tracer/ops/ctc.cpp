// The loss of connectionist temporal classification, by the forward algorithm. Its gradient is that
// of the loop, which amounts to the backward algorithm.
#include <limits>
#include <utility>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/loop_builder.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

// The logarithm of 0, but finite, so that no difference or gradient is NaN.
constexpr double kImpossible = -1e30;

Value log_of_sum(std::initializer_list<Value> logarithms) {
  Value peak;
  for (const Value term : logarithms) peak = peak ? maximum(peak, term) : term;
  peak = stop_gradient(peak);
  Value total;
  for (const Value term : logarithms) total = total ? total + exp(term - peak) : exp(term - peak);
  return log(total) + peak;
}

// [N, states] with each state's value moved `by` states on, and `fill` in those that it leaves.
Value moved_on(Value x, std::int64_t by, Number fill) {
  const Size states = x.shape()[1];
  const Value blank = constant(x.builder(), fill, {x.dtype(), {x.shape()[0], states + by}});
  return slice(update_slice(blank, x, 1, by), 1, 0, states);
}

// Each sample's loss. The states are its labels, with a blank before, between and after them.
Value ctc_loss(const Call& call) {
  Builder& builder = call.builder();
  const Value log_probs = widen(call.real("log_probs"));
  const Extents shape = log_probs.shape();
  const Value targets = integers(call, "targets");
  const Value frames = integers(call, "input_lengths");
  const Value lengths = integers(call, "target_lengths");
  if (shape.size() != 3 || targets.type().rank() != 2 || targets.shape()[0] != shape[1] ||
      frames.shape() != Extents{shape[1]} || lengths.shape() != frames.shape()) {
    call.refuse("log_probs {} must be [T, N, C], targets {} [N, S], and the lengths {} and {} [N]",
                shape, targets.shape(), frames.shape(), lengths.shape());
  }
  const auto blank = call.get<std::int64_t>("blank");
  if (blank < 0 || blank >= shape[2])
    call.refuse("blank must be one of the {} classes, but is {}", shape[2], blank);
  const auto require_up_to = [](Value x, Size most, const char* what) {
    const Value from_zero = x >= 0;
    check(from_zero & (x <= most), x,
          format_text("ctc_loss: {} must be from 0 to {{size}}, but has {{}}", what), {most});
  };
  const Size longest = targets.shape()[1];
  require_up_to(frames, shape[0], "input_lengths");
  require_up_to(lengths, longest, "target_lengths");
  const Value length = unsqueeze(lengths, {1});
  const Value used = where(positions(builder, longest) < length, targets, blank);
  require_up_to(used, shape[2] - 1, "targets");

  const Type states{DType::Int64, {shape[1], 2 * longest + 1}};
  const Value labels = update_slice(constant(builder, blank, states), used, 1, 1, 2);
  const Value may_skip = ne(labels, moved_on(labels, 2, blank));
  const Value emitted =
      gather(log_probs, broadcast_to(labels, {shape[0], shape[1], states.shape[1]}), 2);

  LoopBuilder loop(builder, shape[0]);
  const Value state = iota(builder, 1, states);
  const Value alpha =
      loop.carry(where(eq(state, 0), constant(builder, 0, {log_probs.dtype(), {}}), kImpossible));
  const Value next = moved_on(alpha, 1, kImpossible);
  const Value allowed = loop.constant(may_skip);
  const Value skipping = where(allowed, moved_on(alpha, 2, kImpossible), kImpossible);
  const Value arriving = log_of_sum({alpha, next, skipping});
  const Value reached = arriving + maximum(loop.each_of(emitted), kImpossible);
  const Value frame = loop.step();
  loop.pass_on(alpha, where(frame < loop.constant(unsqueeze(frames, {1})), reached, alpha));
  const Value last = std::move(loop).finish().carries[0];

  const Value on_blank = gather(last, length * 2, 1);
  const Value before = gather(last, length * 2 - 1, 1);
  const Value loss = -flatten(log_of_sum({on_blank, where(length > 0, before, kImpossible)}));
  const double if_impossible =
      call.get<bool>("zero_infinity") ? 0 : std::numeric_limits<double>::infinity();
  return convert(where(loss > kImpossible / -2, if_impossible, loss), call["log_probs"].dtype());
}

}  // namespace

void list_ctc(Table& table) {
  table.add("ctc_loss", {"log_probs", "targets", "input_lengths", "target_lengths"},
            {attribute<std::int64_t>("blank"), attribute<bool>("zero_infinity")}, ctc_loss);
}

}  // namespace weft::ir::ops
