// A nest: what one fused kernel computes, as scalar expressions over a space of axes, with nothing
// yet said about loops, vectors or threads.
#pragma once

#include <weft/dtype.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jit/loop/index.h"
#include "runtime/types/number.h"
#include "tracer/ir/primitives.h"

namespace weft::loop {

using ExprId = std::int32_t;
// A buffer or a run-time number, as the nest's author numbers them.
using TensorId = std::int32_t;

struct Axis {
  AtomId atom = 0;
  Size extent = 1;
  bool reduced = false;
};

struct Expr {
  enum class Kind : std::uint8_t {
    Constant,     // `number`.
    Argument,     // The run-time number `source`.
    Position,     // `index`, converted to `dtype`.
    InRange,      // Whether 0 <= index < limit.
    Load,         // Element `index` of the buffer `source`, which has `limit`, if that is not 0.
    Elementwise,  // `primitive` of `operands`.
    RandomBits,   // Of the operands (seed, counter).
    Result,       // Part `part` of the final state of reduction number `source`.
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::Float32;
  std::vector<ExprId> operands;
  ir::Primitive primitive = ir::Primitive::Constant;
  Number number;
  std::int32_t source = 0;
  std::int32_t part = 0;
  Index index;
  Size limit;
  // How many passes over the reduced axes must end before this is known.
  int pass = 0;
  // A bit for the atom of each axis that it varies along.
  std::uint64_t axes = 0;
  // The op that it computes a part of, for reports. Empty for what only fetches a value.
  std::string_view origin;
};

struct Reduction {
  // The state of Moments is the mean, the sum of squared deviations and the count. That of a
  // CompensatedSum is the rounded sum, and what its roundings have lost. The others have one part.
  enum class Kind : std::uint8_t { Sum, CompensatedSum, Product, Max, Min, Moments };

  Kind kind = Kind::Sum;
  DType dtype = DType::Float32;
  // One element, or all parts of a state to merge.
  std::vector<ExprId> operands;
  int pass = 0;
  // In a split scan: the parts of one split's total. A split starts from those of all before it.
  std::vector<ExprId> earlier;

  int parts() const { return kind == Kind::Moments ? 3 : kind == Kind::CompensatedSum ? 2 : 1; }
};

struct Store {
  TensorId tensor = 0;
  Index address;
  ExprId value = 0;
  // Whether it runs at every point of the space, or once for each point of the kept axes.
  bool per_element = false;
  // Nothing is stored where this is false.
  std::optional<ExprId> condition;
};

struct Nest {
  // Outermost first, as the main tensors lie in memory. No extent is the constant 1.
  std::vector<Axis> axes;
  Indexer indexer;
  std::vector<Expr> exprs;
  std::vector<Reduction> reductions;
  std::vector<Store> stores;
  // One thread takes the reduced axis in order, and a Result is the state so far: a scan, or a
  // scatter whose destinations may repeat.
  bool ordered = false;
  // For a scatter, the position that each element goes to.
  std::optional<Index> destination;

  // Works out the expression's `pass` and `axes`.
  ExprId add(Expr expr);
  // Returns the Result for each part.
  std::vector<ExprId> add(Reduction reduction);
  Index add_axis(Size extent, bool reduced);

  bool is_scan_or_scatter() const { return ordered || destination.has_value(); }
  // How many times the kernel goes over the reduced axes.
  int passes() const;
  bool loads(TensorId tensor) const;
  // With repeats.
  std::vector<TensorId> loaded_tensors() const;
  std::vector<TensorId> stored_tensors() const;
  // Whether the index is made of axes alone.
  bool is_affine(const Index& index) const;
  // Whether it counts the points of the space, in their order.
  bool is_linear(const Index& index) const;
  bool depends_on(const Index& index, AtomId atom) const;
  bool depends_on(ExprId expr, AtomId atom) const;
  // The product of the extents of the reduced axes, or of the kept ones.
  Size count(bool reduced) const;
  Size points() const { return count(false) * count(true); }
};

// Merges neighbouring axes that every index uses as one. The outer axis of a merged pair leaves
// Nest::axes, and its atom then counts as 0.
void coalesce_axes(Nest& nest);

// Gives a scatter `owners` times the parallelism: each owner reads every index, and writes only its
// share of the destinations.
void share_destinations(Nest& nest, std::int64_t owners);

// A one-pass reduction as two kernels. `partial` reduces each of `splits` ranges of the reduced
// axes, numbered by `split_atom`, into scratch tensors; `final` merges those and does the rest.
struct SplitNest {
  Nest partial;
  Nest final;
  AtomId split_atom = 0;
  // The dtype of each scratch tensor, numbered from `first_scratch`.
  std::vector<DType> scratch;
};
SplitNest split_reduction(const Nest& nest, Size splits, TensorId first_scratch);
// Likewise for a scan, whose `final` scans each range, and so is numbered by `split_atom` too.
SplitNest split_scan(const Nest& nest, Size splits, TensorId first_scratch);

// A line for each axis, expression and store.
std::string to_string(const Nest& nest);

}  // namespace weft::loop
