// Writes values of the graph into a nest, as expressions of the values that are in memory. Views
// become index arithmetic on the way.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "jit/fusion/aliasing.h"
#include "jit/fusion/iteration.h"
#include "jit/loop/nest.h"

namespace weft::compiler {

// The nest's tensors are numbered as the graph's values.
class Inliner {
 public:
  // `is_loaded` tells the values to read from memory from those to compute where they are used.
  Inliner(const LaidOutGraph& laid_out, const Aliases& aliases, loop::Nest& nest,
          std::function<bool(ir::ValueId)> is_loaded);

  struct Defined {
    ir::ValueId value;
    loop::Index address;
    loop::ExprId expr;
    std::optional<loop::ExprId> condition;
  };

  // Computes `value`, and any other result of its node, over `axes`: an index for each axis of its
  // iteration's domain. Later uses get that expression whatever their index, so the caller has made
  // sure that they ask for the same element.
  std::vector<Defined> define(ir::ValueId value, std::span<const loop::Index> axes);

 private:
  using Point = std::vector<loop::Index>;

  Defined write_slice(const ir::Node& node, const Point& point);
  Defined scatter(const ir::Node& node, const Point& point);
  loop::ExprId element(ir::ValueId value, const Point& point);
  loop::ExprId load(ir::ValueId value, const Point& point);
  loop::ExprId compute(const ir::Node& node, const Point& point);
  loop::ExprId view(const ir::Node& node, Point point);
  loop::ExprId update_slice(const ir::Node& node, const Point& point);
  loop::ExprId unfold(const ir::Node& node, const Point& point);
  loop::ExprId fold_term(const ir::Node& node, const Point& point);
  loop::ExprId term(const ir::Node& node, const Point& point);
  loop::ExprId unrolled(const ir::Node& node, const Point& point);
  std::vector<loop::ExprId> reduce(const ir::Node& node, const Point& point);

  loop::Index address(ir::ValueId value, const Point& point);
  loop::Index address(const ir::Extents& shape, const Layout& layout, const Point& point);
  Point before_reshape(const ir::Extents& from, const ir::Extents& to, const Point& point);
  loop::Index coordinate(loop::ExprId index, ir::Size extent);
  Point in_slice(const ir::Node& node, const ir::Extents& slice, Point point);
  loop::Index slice_start(const ir::Node& node, ir::Size length);
  loop::Index inside(const loop::Index& index, ir::Size extent,
                     std::vector<loop::ExprId>& conditions);
  loop::ExprId guarded(const std::vector<loop::ExprId>& conditions, loop::ExprId value,
                       const std::function<loop::ExprId()>& otherwise);
  loop::ExprId constant(DType dtype, Number number);
  loop::ExprId position(loop::Index index);
  loop::ExprId apply(ir::Primitive primitive, DType dtype, std::vector<loop::ExprId> operands);
  loop::ExprId convert(loop::ExprId value, DType dtype);
  loop::ExprId credit(const ir::Node& node, loop::ExprId expr);

  const LaidOutGraph& laid_out_;
  const ir::Graph& graph_;
  const Aliases& aliases_;
  loop::Nest& nest_;
  std::function<bool(ir::ValueId)> is_loaded_;
  std::map<ir::ValueId, loop::ExprId> everywhere_;  // The same at every point asked for.
  std::map<std::pair<ir::ValueId, Point>, loop::ExprId> elements_;
};

}  // namespace weft::compiler
