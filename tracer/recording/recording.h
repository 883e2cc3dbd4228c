// The ops that have been recorded for one device and have yet to run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/base/hash.h"
#include "runtime/base/recycling.h"
#include "tracer/ir/executor.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/result_types.h"
#include "tracer/recording/array.h"
#include "tracer/recording/compiled.h"
#include "tracer/recording/journal.h"

namespace weft::trace {

// The op at `time` cannot run, and so nor may any after it.
struct Failure {
  std::exception_ptr error;
  Time time = 0;
  // Whether the op found a bad value, as opposed to its program not compiling or not fitting.
  bool of_check = false;
};

// A flat log, with a key that grows as it does: finding the program of a recording that has been
// seen before builds no graph. It is filled, sealed or cut short, run or abandoned, and cleared.
class Recording {
 public:
  using CallRef = std::shared_ptr<const ir::InferredCall>;

  // The Check nodes in an op's definition.
  struct Checks {
    std::uint32_t count;
    // Whether they are known to pass. Otherwise they are late: the program finds out.
    bool settled;

    bool late() const { return count > 0 && !settled; }
  };

  // What the trace knows about an op.
  struct Stamp {
    Time time;
    Checks checks;
    // Whether eager code would have run all that came before it.
    bool starts_statement;
  };

  // Names a pending value without keeping it alive.
  struct Mark {
    ir::TensorType type;
    ir::ValueId id;
    Time start_time;  // Of the recording, which tells it from any other.
  };

  explicit Recording(Device device) : device_(device) {}
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  Device device() const { return device_; }
  std::size_t node_count() const { return nodes_.size(); }
  bool empty() const { return nodes_.empty(); }
  // These two are those of the first node.
  Time start_time() const { return nodes_.front().stamp.time; }
  Tf32Policy tf32() const { return tf32_; }
  bool has_late_checks() const { return last_late_ != kNone; }

  // Whether other ranks wait for it to run.
  bool communicates() const { return communicates_; }
  void note_collective() { communicates_ = true; }

  // Each array must be computed, or pending here. Like all that fill it, this changes nothing if it
  // throws.
  ShortVector<ArrayRef> append(const ir::Op& op, std::span<const Operand> operands, CallRef call,
                               const Stamp& stamp);

  // A pending input that stands for any value, for a recording that becomes a graph and never runs.
  ArrayRef add_placeholder(const ir::TensorType& type);
  // In the order of the graph's.
  std::vector<Operand> inputs() const;

  // Says that `next`, which is pending here, takes the place and buffer of the computed `old`.
  void start_update(const ArrayRef& old, const Array& next);
  // Says that `next` takes the place of `previous`, which is pending, and if `updating` its buffer.
  void continue_update(const Array& previous, const Array& next, bool updating);
  bool is_update(const Array& array) const { return values_[array.id_].replaces != kNone; }
  // Whether the tensor that has this value was there before a late check, and so must keep the
  // value if that fails.
  bool predates_late_check(const Array& array) const;

  // If the pending ones of `operands` follow from a few ops on integers, appends those ops to `to`
  // and replaces the operands with their results. If not, `to` is of no use.
  bool copy_integer_sources(std::span<Operand> operands, Recording& to) const;

  // Bounds on each value, by id, from those on the inputs.
  std::vector<ValueRange> infer_ranges(
      const std::function<ValueRange(const Operand&)>& range_of_input) const;
  // Of an array that is pending here.
  ir::ValueId value_id(const Array& array) const { return array.id_; }

  Mark mark(const Array& array) const { return {array.type(), array.id_, start_time()}; }
  // The value, also if nothing refers to it any more. Null if the mark is another recording's.
  ArrayRef revive(const Mark& mark);

  // Makes an output of each pending value that is still referred to, and returns the key: all that
  // source() depends on.
  Hash seal();
  void unseal();
  // Of a sealed recording.
  Sizes sizes() const;
  // Seals it without the ops from the failing one on, and so with no key. A tensor that they
  // changed goes back to the value that it had, and one that they made fails.
  void cut_short(const Failure& failure);
  // Of a sealed recording whose program does not fit: where eager code would not either, if
  // anywhere.
  std::optional<Time> first_statement_without_room() const;

  std::span<const ArrayRef> outputs() const { return outputs_; }
  ir::Graph graph() const { return graph(outputs_); }
  ir::Graph graph(std::span<const ArrayRef> outputs) const;
  Source source() const;

  // Settles the outputs. If a check fails, those that come from its op or a later one fail too.
  // After a throw, nothing has changed.
  std::optional<Failure> run(const Compiled& compiled);
  // Gives updated values their old contents back; the other pending ones fail with `reason`. It
  // need not be sealed.
  void abandon(const std::exception_ptr& reason);
  void clear();

  // The largest result that the device is known, or taken, to have room for. Asking costs a call to
  // the system, which is little beside an op of this size.
  std::size_t room_seen = std::size_t{64} << 20;

 private:
  static constexpr int kNone = -1;

  struct Input {
    Operand operand;
    ir::ValueId id;
    bool updated = false;
  };
  struct Node {
    const ir::Op* op;
    ir::OpRef kept_op;  // Null for an op of the table.
    CallRef call;
    std::size_t operands_end;  // In operands_, where they follow those of the node before.
    ir::ValueId first_result;
    Stamp stamp;
    // How often it has been copied for operands that are far smaller than it.
    mutable int wasteful_copies = 0;
  };
  struct Value {
    std::weak_ptr<Array> array;  // Empty for an input that has a value.
    int node = kNone;            // None for an input.
    int input = kNone;           // None for a result.
    bool is_real = false;
    int updates_input = kNone;
    // For a tensor's new value: the one before it, and the first, which is none for an input.
    ir::ValueId replaces = kNone;
    ir::ValueId first = kNone;
  };

  // Takes back what is added while it lives, unless that is kept.
  class Addition;

  std::span<const ir::ValueId> operands_of(std::size_t node) const;
  ir::ValueId id_of(const Operand& operand);
  int find_input(const Array& array) const;
  int add_input(const Operand& operand);
  void add_output(ArrayRef array, const Value& value);
  void add_ending(ir::Key& key) const;
  bool find_integer_sources(ir::ValueId id, std::vector<int>& nodes) const;
  std::vector<ir::Storage> claim_updated_buffers();
  const Node& node_of_late_check(std::size_t check) const;

  Device device_;
  Tf32Policy tf32_;
  bool communicates_ = false;
  ir::Key key_;
  std::vector<Input> inputs_;
  // Those too far in to scan for. The pool keeps the table's nodes from one call to the next.
  std::pmr::unsynchronized_pool_resource node_pool_;
  std::pmr::unordered_map<const Array*, int> later_inputs_{&node_pool_};
  std::vector<Node> nodes_;
  std::vector<ir::ValueId> operands_;
  std::vector<Value> values_;
  int last_late_ = kNone;  // The last node with late checks.

  std::size_t nodes_to_run_ = SIZE_MAX;
  std::vector<ArrayRef> outputs_;
  std::vector<ir::Update> updates_;
  std::vector<ir::Argument> arguments_;
};

}  // namespace weft::trace
