// Turns a nest's expressions into instructions, at a point of its space that the caller sets.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "jit/loop/builder.h"
#include "jit/loop/lower.h"
#include "jit/loop/nest.h"
#include "jit/loop/schedule.h"

namespace weft::loop {

// 32 bits, when every sum on the way to any index or loop bound fits with room to spare.
DType index_type_for(const Nest& nest);

// A kernel's parameters, and what a launch gives for each.
class Parameters {
 public:
  Parameters(Builder& builder, std::set<TensorId> written)
      : builder_(builder), written_(std::move(written)) {}

  Builder& builder() const { return builder_; }
  // The position of the one for a tensor or a run-time number.
  int of(TensorId tensor, DType dtype, bool is_number);
  // The value of a new one.
  Id word(DType dtype, Size word);
  const std::vector<KernelArgument>& arguments() const { return arguments_; }

 private:
  Builder& builder_;
  std::set<TensorId> written_;
  std::map<TensorId, int> positions_;
  std::vector<KernelArgument> arguments_;
};

class Evaluator {
 public:
  // What is known in the current block. Save it before a nested block and restore it after.
  struct Point {
    // A scalar for each axis; for the innermost one, that of the first lane.
    std::map<AtomId, Id> axes;
    std::optional<Id> mask;
    std::map<ExprId, Id> values;
    // Within a tile: the offset of this row in its arrays, and the arrays of loads and of stores.
    Id tile_offset = 0;
    std::map<ExprId, int> loaded_tiles;
    std::map<TensorId, int> stored_tiles;
  };

  Evaluator(Parameters& parameters, const Nest& nest, const Schedule& schedule);

  Point& point() { return point_; }
  DType index_type() const { return index_type_; }
  // A number that is part of the code.
  Id integer(std::int64_t value) { return builder_.literal(index_type_, value); }
  // A number that follows from the tensors' sizes: an argument if it varies, and in a generic
  // kernel.
  Id size(Size value) { return size(index_type_, value); }
  bool is_argument(Size value) const;

  Id evaluate(ExprId id);
  std::vector<Id> evaluate(std::span<const ExprId> ids);
  // Makes the parts of a reduction's final state known.
  void set_results(std::int32_t reduction, std::span<const Id> state);
  // Evaluates all the values before it stores any, since a store may overwrite what they read.
  void store(std::span<const Store> stores);

  // Runs `body` at each row of the tile that starts at this point. Around that, it transposes the
  // loads and stores that run across the rows.
  void walk_tile(const std::function<void()>& body);

  // Fetches the lines that the nest's consecutive loads will read `distance` further along `axis`.
  void prefetch(AtomId axis, Size distance);

 private:
  struct Access {
    Id offset;
    int lanes;
    std::optional<Id> mask;
  };

  Id constant(DType dtype, Number value);
  Id size(DType dtype, Size value);
  Id compute(const Expr& expr);
  Id in_range(const Index& index, Size limit);
  Id both(std::optional<Id> mask, Id condition);
  void announce(int pointer, DType dtype, Id offset, std::int64_t stride, bool masked);
  Id load(const Expr& expr);
  std::optional<Id> load_shuffled(const Expr& expr, int pointer);
  Id load_close(int pointer, const Index& address, Size count);
  Id load_interleaved(const Expr& expr, int pointer, AtomId remainder);
  void store(const Store& store);
  void for_each_tile_column(
      const Index& address,
      const std::function<void(Id, Id, std::int64_t, std::optional<Id>)>& visit);
  Id position(const Index& index, bool first_lane);
  Id atom_value(AtomId id, bool first_lane);
  Id clamp(Id value, Id last);
  bool is_contiguous(const Index& address, bool aligned) const;
  bool streams(const Store& store) const;
  Access access(const Index& address);

  Parameters& parameters_;
  Builder& builder_;
  const Nest& nest_;
  const Schedule& schedule_;
  DType index_type_;
  // Whether a generic kernel's sizes have symbols, which tell them from the op's own settings.
  bool has_symbols_;
  Point point_;
  std::map<std::pair<DType, std::int32_t>, Id> sizes_;  // By Size::id().
};

}  // namespace weft::loop
