// Views: how a tensor's elements are found in its cell's value.
#pragma once

#include <weft/shape.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "autograd/tape.h"
#include "tracer/ir/op.h"

namespace weft::detail {

// One step of an index map. A view holds no value: each read applies its steps to the cell's
// current one, which the compiler folds into whatever uses it.
struct View {
  enum class Kind : std::uint8_t {
    Reshape,
    Permute,
    Transpose,
    Expand,
    Slice,
    Select,
    Diagonal,
    Windows
  };

  Kind kind;
  // Those of the op that reads it.
  ir::Attributes attributes;
  // Where a slice starts, or the index that is selected.
  std::optional<std::int64_t> offset;
  Shape shape;
  // What its strides would be if the cell were row-major. They decide whether reshape() is a view.
  Dims strides;
  // The step before; null for the first.
  mutable std::shared_ptr<const View> previous;

  ~View();
};

// A slice of one element takes no step, but keeps the one that it was given, so that it is the same
// op as a longer slice. Only a step that could make a stride overflow is dropped.
inline constexpr std::int64_t kMaxUntakenStep = 1024;
inline std::int64_t untaken_step(std::int64_t step) { return step > kMaxUntakenStep ? 1 : step; }

const ir::Op& op_of(const View& view);

// These record ops in the thread's open scope, and take just this one step.
autograd::Variable read_step(const View& view, autograd::Variable source);
// `source` with the elements that the view shows replaced by `update`.
autograd::Variable write_step(const View& view, autograd::Variable source,
                              autograd::Variable update);

// A box in a cell's value, which views of slices come to. Each list has an entry for each
// dimension.
struct Region {
  Dims starts;
  Dims steps;
  Shape sizes;
  // The dimensions from the first that is not whole to the last.
  Dims spanned;
};

// The box that `steps` show of a value of the given shape, if one scatter writes it faster than
// they do one by one, which rewrites all that the first of them shows.
std::optional<Region> small_region(std::span<const View* const> steps, const Shape& shape);
// `source` with the box replaced by `update`, which has the last step's shape.
autograd::Variable write_region(const Region& region, autograd::Variable source,
                                autograd::Variable update);

// The edge of the view of a value that has `source_edge`.
autograd::Edge tape_step(const View& view, const ir::TensorType& source,
                         autograd::Edge source_edge);

// The strides with which `shape` shows the same elements, in order, if there are any.
std::optional<Dims> strides_for_reshape(const Shape& old_shape, const Dims& old_strides,
                                        const Shape& shape);

}  // namespace weft::detail
