#include "jit/loop/lower.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "jit/loop/evaluator.h"
#include "jit/loop/reducer.h"
#include "runtime/base/check.h"

namespace weft::loop {
namespace {

// A thread with more steps than this sums them in blocks of as many, which bounds the rounding
// error: a running float32 sum of ones stops growing at 2^24.
constexpr std::int64_t kBlockSteps = 512;
// A GPU thread unrolls a reduction's loop to have about this many loads in flight. Twice as many
// make the backward pass of a batch norm spill registers.
constexpr std::int64_t kGpuLoadsInFlight = 8;
// A core gets through at least this many elements in the time that memory takes to answer.
constexpr std::int64_t kElementsAhead = 512;
// With more, a split of each of a few tensors no longer fits in L2.
constexpr std::int64_t kManyColumnUnits = 8;
// A loop of fewer units costs more to start than hoisting out of it saves.
constexpr std::int64_t kMinRunUnits = 3;

int gpu_unroll(const Nest& nest, const Schedule& schedule) {
  const auto streams = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && std::ranges::any_of(nest.axes, [&](const Axis& axis) {
             return axis.reduced && nest.depends_on(expr.index, axis.atom);
           });
  };
  const std::int64_t loads = std::ranges::count_if(nest.exprs, streams);
  const int vectors = 4 * loads <= kGpuLoadsInFlight ? 4 : 2 * loads <= kGpuLoadsInFlight ? 2 : 1;
  // Scalars take fewer registers. A softmax over 50,257 halves takes a fifth less time so on an
  // H100.
  return schedule.lanes == 1 && !schedule.generic ? 4 * vectors : vectors;
}

std::string kernel_name(const Nest& nest, const Schedule& schedule, bool partial) {
  if (nest.is_scan_or_scatter()) return nest.destination ? "scatter" : "scan";
  if (nest.reductions.empty()) return "elementwise";
  const char* kind = schedule.merges     ? "split"
                     : partial           ? "partial"
                     : nest.passes() > 1 ? "resident"
                                         : "reduce";
  return format_text("{}_{}", kind, nest.axes.back().reduced ? "rows" : "columns");
}

class Lowering {
 public:
  Lowering(Parameters& parameters, const Nest& nest, const Schedule& schedule,
           std::optional<AtomId> split_atom)
      : nest_(nest),
        schedule_(schedule),
        split_atom_(split_atom),
        threads_(schedule.kept_threads * schedule.reduce_threads),
        b_(parameters.builder()),
        evaluator_(parameters, nest, schedule) {
    for (const Axis& axis : nest.axes)
      (axis.reduced ? reduced_units_ : kept_units_) *= units_of(axis);
    is_affine_ = std::ranges::all_of(nest.exprs,
                                     [&](const Expr& expr) { return nest.is_affine(expr.index); });
    steps_ = divide_up(divide_up(reduced_units_, schedule.reduce_threads), schedule.splits);
    steps_ = round_up(steps_, schedule.split_granule);
    position_ = {.kept_threads = schedule.kept_threads,
                 .reduce_threads = schedule.reduce_threads,
                 .rows = !nest.axes.empty() && nest.axes.back().reduced};
  }

  Size tasks() const { return blocks() * schedule_.splits; }

  // Emits the work of `task`. Gives the number of its block of kept units.
  Id emit(Id task) {
    locate_thread();
    Id block = as_index(task);
    if (split_atom_) {
      // Neighbouring tasks take neighbouring columns of the same rows.
      const Id count = evaluator_.size(blocks());
      evaluator_.point().axes[*split_atom_] = b_.apply(Opcode::IndexDiv, {block, count});
      block = b_.apply(Opcode::IndexRem, {block, count});
    }
    threads_ == 1 ? walk_alone(block) : walk_together(block);
    return block;
  }

  // Whether this task is the last to end of those that share `block`.
  Id emit_arrival(Id block) {
    return b_.arrive(b_.convert(block, DType::Int32),
                     b_.convert(evaluator_.size(schedule_.splits), DType::Int32));
  }

 private:
  Size blocks() const { return divide_up(kept_units_, schedule_.units_per_task); }
  Id as_index(Id value) { return b_.convert(value, evaluator_.index_type()); }

  void locate_thread() {
    const auto integer = [&](std::int64_t value) { return b_.literal(DType::Int32, value); };
    const Id thread = threads_ == 1 ? integer(0) : b_.thread();
    const int width = position_.rows ? schedule_.reduce_threads : schedule_.kept_threads;
    const bool flat = width == threads_;
    const Id fast = flat ? thread : b_.apply(Opcode::IndexRem, {thread, integer(width)});
    const Id slow = flat ? integer(0) : b_.apply(Opcode::IndexDiv, {thread, integer(width)});
    position_.kept = position_.rows ? slow : fast;
    position_.reduced = position_.rows ? fast : slow;
  }

  void walk_alone(Id block) {
    const Id count = evaluator_.size(schedule_.units_per_task);
    const Id first = b_.mul(block, count);
    const Id end = b_.minimum(b_.add(first, count), evaluator_.size(kept_units_));
    if (!schedule_.steps_outermost) {
      return walk_units(first, end, /*reduced=*/false, [&] { emit_kept_point(); });
    }
    walk_units(evaluator_.integer(0), evaluator_.size(reduced_units_), /*reduced=*/true, [&] {
      walk_units(first, end, /*reduced=*/false, [&] { store_if(std::nullopt, nest_.stores); });
    });
  }

  // A thread past the end repeats the last unit and stores nothing, so that it still reaches every
  // barrier and its loads need no guard.
  void walk_together(Id block) {
    const std::int64_t units = schedule_.units_per_task.pinned();
    const Id first = b_.add(b_.mul(block, evaluator_.integer(units)), as_index(position_.kept));
    const Id last = evaluator_.size(kept_units_ - 1);
    const auto visit = [&](Id unit) {
      active_ = b_.apply(Opcode::LessEqual, {unit, last});
      at_unit(b_.minimum(unit, last), axes_of(/*reduced=*/false), [&] { emit_kept_point(); });
    };
    const auto rounds = static_cast<int>(units / schedule_.kept_threads);
    if (rounds == 1) return visit(first);
    b_.loop(evaluator_.integer(0), evaluator_.integer(units),
            evaluator_.integer(schedule_.kept_threads), rounds,
            [&](Id offset) { visit(b_.add(first, offset)); });
  }

  std::vector<Axis> axes_of(bool reduced) const {
    std::vector<Axis> axes = nest_.axes;
    std::erase_if(axes, [&](const Axis& axis) { return axis.reduced != reduced; });
    return axes;
  }

  bool is_innermost(const Axis& axis) const { return axis.atom == nest_.axes.back().atom; }
  int lanes_of(const Axis& axis) const {
    if (is_innermost(axis)) return schedule_.lanes;
    const bool tiled = schedule_.tile_axis && nest_.axes[*schedule_.tile_axis].atom == axis.atom;
    return tiled ? schedule_.tile_rows : 1;
  }
  Size units_of(const Axis& axis) const { return divide_up(axis.extent, lanes_of(axis)); }

  // Runs `body` with `axes` at their unit number `unit`.
  void at_unit(Id unit, std::span<const Axis> axes, const std::function<void()>& body) {
    const Evaluator::Point outside = evaluator_.point();
    for (const Axis& axis : std::views::reverse(axes)) {
      Id coordinate = unit;
      if (axis.atom != axes.front().atom) {
        const Id count = evaluator_.size(units_of(axis));
        coordinate = b_.apply(Opcode::IndexRem, {unit, count});
        unit = b_.apply(Opcode::IndexDiv, {unit, count});
      }
      evaluator_.point().axes[axis.atom] = b_.mul(coordinate, evaluator_.integer(lanes_of(axis)));
    }
    schedule_.masked && !axes.empty() && is_innermost(axes.back()) ? with_mask(body) : body();
    evaluator_.point() = outside;
  }

  // A lone thread's loop over a range of the kept units, or of the reduced ones.
  void walk_units(Id begin, Id end, bool reduced, const std::function<void()>& body) {
    const bool tiled = schedule_.tile_axis && nest_.axes[*schedule_.tile_axis].reduced == reduced;
    walk_axes(begin, end, axes_of(reduced),
              [&](Id /*unit*/) { tiled ? evaluator_.walk_tile(body) : body(); });
  }

  // Dividing by an argument takes longer than most units do, and so does index arithmetic that is
  // not affine. So the axes from the innermost such divisor on get a loop of their own.
  void walk_axes(Id begin, Id end, std::span<const Axis> axes,
                 const std::function<void(Id)>& body) {
    const Id one = evaluator_.integer(1);
    std::size_t cut = axes.size();
    Size run = 1;
    while (cut > 0) {
      run *= units_of(axes[--cut]);
      if (evaluator_.is_argument(run) || (!is_affine_ && run.sample() >= kMinRunUnits)) break;
    }
    const auto walk_run = [&](Id first, Id from, Id to) {
      b_.loop(from, to, one, 0, [&](Id unit) {
        at_unit(unit, axes.subspan(cut), [&] { body(b_.add(first, unit)); });
      });
    };
    if (cut == 0) return walk_run(evaluator_.integer(0), begin, end);

    const Id length = evaluator_.size(run);
    const Id runs = b_.apply(Opcode::IndexDiv, {b_.sub(b_.add(end, length), one), length});
    walk_axes(b_.apply(Opcode::IndexDiv, {begin, length}), runs, axes.first(cut), [&](Id number) {
      const Id first = b_.mul(number, length);
      walk_run(first, b_.maximum(b_.sub(begin, first), evaluator_.integer(0)),
               b_.minimum(b_.sub(end, first), length));
    });
  }

  void with_mask(const std::function<void()>& body) {
    const Axis& inner = nest_.axes.back();
    const Id first = evaluator_.point().axes[inner.atom];
    const Id extent = evaluator_.size(inner.extent);
    const auto masked = [&] {
      evaluator_.point().mask = b_.less(b_.ramp(first, schedule_.lanes), extent);
      body();
    };
    if (!schedule_.peeled) return masked();
    const Id partial = b_.less(extent, b_.add(first, evaluator_.integer(schedule_.lanes)));
    in_conditional(b_.apply(Opcode::Not, {partial}), body);
    in_conditional(partial, masked);
  }

  void in_conditional(Id condition, const std::function<void()>& body) {
    const Evaluator::Point outside = evaluator_.point();
    b_.when(condition, body);
    evaluator_.point() = outside;
  }

  void store_if(std::optional<Id> condition, const std::vector<Store>& stores) {
    if (stores.empty()) return;
    if (const auto wanted = stores[0].condition) {  // A scatter's store, which is alone.
      const Id holds = evaluator_.evaluate(*wanted);
      std::optional<Id>& guard = b_.type(holds).lanes > 1 ? evaluator_.point().mask : condition;
      guard = guard ? b_.apply(Opcode::And, {*guard, holds}) : holds;
    } else {
      for (const Store& store : stores) evaluator_.evaluate(store.value);
    }
    const auto emit = [&] { evaluator_.store(stores); };
    condition ? in_conditional(*condition, emit) : emit();
  }

  void emit_kept_point() {
    std::vector<Store> stores = nest_.stores;
    std::erase_if(stores, [](const Store& store) { return store.per_element; });
    std::vector<bool> seen(nest_.exprs.size());
    for (const Store& store : stores) evaluate_early(store.value, seen);
    for (int pass = 0; pass < nest_.passes(); ++pass) emit_pass(pass);

    std::optional<Id> writes = active_;
    if (schedule_.reduce_threads > 1) {
      // The other threads must have read the old value of what the first one overwrites.
      const auto overwrites = [&](const Store& store) { return nest_.loads(store.tensor); };
      if (std::ranges::any_of(stores, overwrites)) b_.barrier();
      const Id zero = b_.literal(DType::Int32, std::int64_t{0});
      writes =
          b_.apply(Opcode::And, {*active_, b_.apply(Opcode::Equal, {position_.reduced, zero})});
    }
    store_if(writes, stores);
  }

  // Starts the loads of the epilogue before the reduction, which then hides their latency.
  void evaluate_early(ExprId id, std::vector<bool>& seen) {
    if (seen[id]) return;
    seen[id] = true;
    const Expr& expr = nest_.exprs[id];
    if (expr.pass == 0) {
      evaluator_.evaluate(id);
      return;
    }
    for (const ExprId operand : expr.operands) evaluate_early(operand, seen);
  }

  // A store that overwrites an input waits for the last pass, which may still read it.
  std::vector<Store> stores_of_pass(int pass) const {
    std::vector<Store> stores = nest_.stores;
    std::erase_if(stores, [&](const Store& store) {
      const int due =
          nest_.loads(store.tensor) ? nest_.passes() - 1 : nest_.exprs[store.value].pass;
      return !store.per_element || due != pass;
    });
    return stores;
  }

  using Reducers = std::map<std::int32_t, Reducer>;

  Reducers start_reducers(int pass) {
    Reducers reducers;
    for (std::int32_t i = 0; std::cmp_less(i, nest_.reductions.size()); ++i) {
      if (nest_.reductions[i].pass != pass) continue;
      reducers.try_emplace(i, b_, nest_.reductions[i], schedule_.lanes,
                           position_.rows && schedule_.masked);
    }
    return reducers;
  }

  // A kernel that keeps rows looks ahead in its second pass, when the memory has little else to do.
  // A split column reduction looks to the next columns if there are many, or else to the next
  // split.
  void look_ahead(int pass) {
    const auto fetch_along = [&](bool reduced, Size distance) {
      const auto axes = std::views::reverse(nest_.axes);
      const auto axis = std::ranges::find(axes, reduced, &Axis::reduced);
      if (axis != axes.end()) evaluator_.prefetch(axis->atom, distance);
    };
    if (position_.rows) {
      if (pass == 1) fetch_along(/*reduced=*/false, divide_up(kElementsAhead, nest_.count(true)));
    } else if (split_atom_ && likely_less(1, kept_units_)) {
      likely_less(kManyColumnUnits, kept_units_) ? fetch_along(/*reduced=*/false, schedule_.lanes)
                                                 : fetch_along(/*reduced=*/true, steps_);
    }
  }

  void emit_steps(int pass, Id begin, Id end, Reducers& reducers) {
    const std::vector<Store> stores = stores_of_pass(pass);
    const auto step = [&] {
      if (schedule_.prefetches) look_ahead(pass);
      for (auto& [number, reducer] : reducers) {
        reducer.add(evaluator_.evaluate(nest_.reductions[number].operands),
                    position_.rows ? evaluator_.point().mask : std::nullopt);
        if (nest_.ordered) publish(number, reducer);
      }
      store_if(active_, stores);
    };
    if (threads_ == 1) return walk_units(begin, end, /*reduced=*/true, step);
    b_.loop(begin, end, evaluator_.integer(schedule_.reduce_threads), gpu_unroll(nest_, schedule_),
            [&](Id unit) { at_unit(unit, axes_of(/*reduced=*/true), step); });
  }

  void add_earlier_splits(Reducers& reducers) {
    const Evaluator::Point outside = evaluator_.point();
    const Id own = outside.axes.at(*split_atom_);
    b_.loop(evaluator_.integer(0), own, evaluator_.integer(1), 0, [&](Id split) {
      evaluator_.point().axes[*split_atom_] = split;
      for (auto& [number, reducer] : reducers) {
        reducer.add(evaluator_.evaluate(nest_.reductions[number].earlier), std::nullopt);
      }
    });
    evaluator_.point() = outside;
  }

  void emit_pass(int pass) {
    Id begin = as_index(position_.reduced);
    Id end = evaluator_.size(reduced_units_);
    if (split_atom_) {
      const Id count = evaluator_.size(steps_ * schedule_.reduce_threads);
      const Id first = b_.mul(evaluator_.point().axes[*split_atom_], count);
      begin = b_.add(first, begin);
      end = b_.minimum(b_.add(first, count), end);
    }

    Reducers reducers = start_reducers(pass);
    if (split_atom_ && nest_.ordered) add_earlier_splits(reducers);
    if (reducers.empty() || nest_.ordered || !may_exceed(steps_, kBlockSteps)) {
      emit_steps(pass, begin, end, reducers);
    } else {
      const Id stride = evaluator_.integer(kBlockSteps * schedule_.reduce_threads);
      b_.loop(begin, end, stride, 0, [&](Id first) {
        Reducers of_block = start_reducers(pass);
        emit_steps(pass, first, b_.minimum(b_.add(first, stride), end), of_block);
        for (auto& [number, reducer] : reducers) reducer.add(of_block.at(number).state(), {});
      });
    }
    for (const auto& [number, reducer] : reducers) publish(number, reducer);
  }

  void publish(std::int32_t number, const Reducer& reducer) {
    Reducer::State state = reducer.state();
    if (position_.rows) state = reducer.merge_lanes(state);
    // Without a further pass, only a unit's first thread goes on to store anything.
    const bool for_all = nest_.passes() > 1;
    evaluator_.set_results(number, reducer.merge_threads(state, position_, for_all));
  }

  const Nest& nest_;
  const Schedule& schedule_;
  std::optional<AtomId> split_atom_;
  int threads_;
  Builder& b_;
  Evaluator evaluator_;
  Size kept_units_ = 1;
  Size reduced_units_ = 1;
  bool is_affine_ = true;
  Size steps_;  // That one thread takes over the reduced units.
  ThreadPosition position_;
  std::optional<Id> active_;  // Whether this thread has a kept unit of its own.
};

}  // namespace

LoweredNest lower(const Nest& nest, const Schedule& schedule, std::optional<AtomId> split_atom,
                  const std::optional<Merge>& merge) {
  std::set<TensorId> written;
  for (const Nest* half : {&nest, merge ? &merge->nest : &nest}) {
    for (const Store& store : half->stores) written.insert(store.tensor);
  }
  Builder builder(kernel_name(nest, schedule, split_atom.has_value()),
                  schedule.kept_threads * schedule.reduce_threads);
  Parameters parameters(builder, std::move(written));
  Lowering lowering(parameters, nest, schedule, split_atom);
  const Size tasks = lowering.tasks();
  if (tasks > std::numeric_limits<std::int32_t>::max()) {
    throw OutOfMemoryError(
        format_text("out of memory: no device has room for an operation on {} elements",
                    nest.points().sample()));
  }
  const Id block = lowering.emit(builder.task());
  if (merge) {
    builder.when(lowering.emit_arrival(block), [&] {
      Lowering(parameters, merge->nest, merge->schedule, std::nullopt).emit(block);
    });
  }
  Kernel kernel = std::move(builder).finish();
  kernel.few_tasks = schedule.few_tasks;
  return {std::move(kernel), parameters.arguments(), tasks};
}

}  // namespace weft::loop
