#include "jit/loop/lower_block.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "jit/loop/evaluator.h"
#include "jit/loop/reducer.h"

namespace weft::loop {
namespace {

int register_lanes(const Nest& nest, const compiler::Target& target) {
  return target.vector_bytes / std::max(workload_of(nest).element_bytes, 4);
}

// Gives each reduction the loads of what its slot holds so far.
void read_slots(Nest& nest) {
  for (const Store& store : nest.stores) {
    if (store.per_element || nest.reductions.empty()) continue;
    const Expr result = nest.exprs[store.value];
    nest.reductions[result.source].earlier.push_back(nest.add(Expr{.kind = Expr::Kind::Load,
                                                                   .dtype = result.dtype,
                                                                   .source = store.tensor,
                                                                   .index = store.address}));
  }
}

// BlockArguments, in the kernel.
struct Bounds {
  Id first_row;
  Id rows;
  Id row_step;
  Id first_column;
  Id end_column;
  Id slot;
};

// Columns are the outer loop, so that what belongs to a column, be it a coefficient or a sum, stays
// in registers while the rows go by.
class BlockLowering {
 public:
  BlockLowering(Parameters& parameters, const Nest& nest, const Schedule& schedule,
                const Bounds& bounds, std::optional<AtomId> slot_atom)
      : nest_(nest),
        schedule_(schedule),
        bounds_(bounds),
        b_(parameters.builder()),
        evaluator_(parameters, nest, schedule_) {
    for (const Store& store : nest.stores) {
      const bool of_slot = !store.per_element && !nest.reductions.empty();
      (of_slot ? slot_stores_ : point_stores_).push_back(store);
    }
    if (slot_atom) evaluator_.point().axes[*slot_atom] = bounds.slot;
  }

  void emit(Id begin, Id end) {
    b_.loop(begin, end, evaluator_.integer(schedule_.lanes), 0, [&](Id column) {
      emit_columns(column, schedule_.masked
                               ? std::optional(b_.less(b_.ramp(column, schedule_.lanes), end))
                               : std::nullopt);
    });
  }

 private:
  void emit_columns(Id column, std::optional<Id> mask) {
    const Evaluator::Point outside = evaluator_.point();
    evaluator_.point().axes[nest_.axes.back().atom] = column;
    evaluator_.point().mask = mask;
    std::vector<Reducer> sums;
    for (const Reduction& reduction : nest_.reductions)
      sums.emplace_back(b_, reduction, schedule_.lanes, /*masked=*/false);

    const Evaluator::Point at_column = evaluator_.point();
    b_.loop(evaluator_.integer(0), bounds_.rows, evaluator_.integer(1), 0, [&](Id i) {
      go_to_row(b_.add(bounds_.first_row, b_.mul(i, bounds_.row_step)), column);
      for (std::size_t n = 0; n < sums.size(); ++n)
        sums[n].add(evaluator_.evaluate(nest_.reductions[n].operands), std::nullopt);
      evaluator_.store(point_stores_);
    });
    evaluator_.point() = at_column;

    for (std::int32_t n = 0; std::cmp_less(n, sums.size()); ++n) {
      const Reducer::State earlier = evaluator_.evaluate(nest_.reductions[n].earlier);
      evaluator_.set_results(n, sums[n].merge(earlier, sums[n].state()));
    }
    evaluator_.store(slot_stores_);
    evaluator_.point() = outside;
  }

  void go_to_row(Id row, Id column) {
    std::map<AtomId, Id>& coordinates = evaluator_.point().axes;
    if (nest_.axes.size() == 1) {
      coordinates[nest_.axes[0].atom] = b_.add(row, column);
      return;
    }
    for (std::size_t i = nest_.axes.size() - 1; i-- > 1;) {
      const Id extent = evaluator_.size(nest_.axes[i].extent);
      coordinates[nest_.axes[i].atom] = b_.apply(Opcode::IndexRem, {row, extent});
      row = b_.apply(Opcode::IndexDiv, {row, extent});
    }
    coordinates[nest_.axes[0].atom] = row;
  }

  const Nest& nest_;
  Schedule schedule_;
  Bounds bounds_;
  Builder& b_;
  Evaluator evaluator_;
  std::vector<Store> point_stores_;
  std::vector<Store> slot_stores_;
};

// Whether it touches consecutive elements along the columns, or one for all.
bool is_plain(const Nest& nest, const Index& address) {
  const AtomId column = nest.axes.back().atom;
  return !nest.depends_on(address, column) ||
         !nest.depends_on(address - Index{0, {{column, 1}}}, column);
}

}  // namespace

bool can_run_in_blocks(const Nest& nest, const compiler::Target& target) {
  if (nest.axes.empty() || nest.is_scan_or_scatter() || nest.passes() > 1) return false;
  const Axis& columns = nest.axes.back();
  if (columns.reduced || likely_less(2 * columns.extent, register_lanes(nest, target)))
    return false;
  // Alone, a kernel has tiles and shuffles for any other access.
  const auto loads_plainly = [&](const Expr& expr) {
    return expr.kind != Expr::Kind::Load || is_plain(nest, expr.index);
  };
  const auto stores_plainly = [&](const Store& store) { return is_plain(nest, store.address); };
  if (!std::ranges::all_of(nest.exprs, loads_plainly) ||
      !std::ranges::all_of(nest.stores, stores_plainly))
    return false;
  if (nest.reductions.empty()) return nest.count(true).is(1);
  const auto is_sum = [](const Reduction& reduction) {
    using Kind = Reduction::Kind;
    return reduction.kind == Kind::Sum || reduction.kind == Kind::CompensatedSum ||
           reduction.kind == Kind::Moments;
  };
  return nest.axes.size() > 1 && same(nest.count(false), columns.extent) &&
         std::ranges::all_of(nest.reductions, is_sum);
}

Schedule block_schedule(const Nest& nest, const compiler::Target& target) {
  const int fewest = register_lanes(nest, target);
  // As wide as a product's tile, unless that leaves a remainder of over one register.
  int lanes = fewest * (target.vector_bytes == 64 ? 4 : 2);
  const Size columns = nest.axes.back().extent;
  while (lanes > fewest && columns.is_constant() &&
         (columns.sample() < lanes || columns.sample() % lanes > fewest)) {
    lanes /= 2;
  }
  return {.lanes = lanes, .remainder_lanes = fewest};
}

LoweredNest lower_block(Nest nest, const Schedule& schedule, std::optional<AtomId> slot_atom) {
  read_slots(nest);
  std::set<TensorId> written;
  for (const Store& store : nest.stores) written.insert(store.tensor);
  Builder builder(nest.reductions.empty() ? "elementwise_block" : "partial_block", 1);
  Parameters parameters(builder, std::move(written));
  const DType index = index_type_for(nest);
  const auto next = [&] { return parameters.word(index, 0); };
  const Bounds bounds{next(), next(), next(), next(), next(), next()};

  // What is left goes a register at a time. Masking all would take a third longer on Zen 5.
  const Id whole =
      builder.apply(Opcode::And, {builder.sub(bounds.end_column, bounds.first_column),
                                  builder.literal(index, std::int64_t{-schedule.lanes})});
  const Id rest = builder.add(bounds.first_column, whole);
  const Schedule narrow{.lanes = schedule.remainder_lanes, .masked = true};
  BlockLowering(parameters, nest, schedule, bounds, slot_atom).emit(bounds.first_column, rest);
  BlockLowering(parameters, nest, narrow, bounds, slot_atom).emit(rest, bounds.end_column);
  return {std::move(builder).finish(), parameters.arguments()};
}

}  // namespace weft::loop
