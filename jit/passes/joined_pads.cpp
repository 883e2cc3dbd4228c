#include "jit/passes/joined_pads.h"

#include <algorithm>
#include <cmath>

#include "jit/passes/rewrite.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Size;
using ir::Value;

// More than this many are no gates of a cell, and would make the search quadratic.
constexpr std::size_t kMaxJoinedPads = 32;

struct Pad {
  Value piece;
  std::int64_t dim;
  Size start;
};

// Appends the terms of the sum `value`. False unless they all are pads.
bool collect_pads(Value value, std::vector<Pad>& pads, std::size_t depth = 0) {
  ir::Builder& builder = value.builder();
  const ir::Node* node = builder.graph().producer(value.id());
  if (node == nullptr || depth + pads.size() > 2 * kMaxJoinedPads) return false;
  if (node->is(Primitive::Add)) {
    return std::ranges::all_of(node->inputs, [&](ir::ValueId term) {
      return collect_pads({builder, term}, pads, depth + 1);
    });
  }
  if (!node->is(Primitive::UpdateSlice) || node->attribute<std::int64_t>("step") != 1) return false;
  const ir::Node* blank = builder.graph().producer(node->inputs[0]);
  const ir::Node* place = builder.graph().producer(node->inputs[2]);
  const std::optional<Number> fill = blank ? constant_number(*blank) : std::nullopt;
  const std::optional<Size> start = place ? constant_size(*place) : std::nullopt;
  if (!fill || !start || as_real(*fill) != 0 || std::signbit(as_real(*fill))) return false;
  pads.push_back({{builder, node->inputs[1]}, node->attribute<std::int64_t>("dim"), *start});
  return true;
}

// Null unless they tile it. That is first seen from the samples, so that only a yes adds guards.
Value joined(std::vector<Pad> pads, const ir::Extents& shape) {
  std::ranges::stable_sort(pads, {}, [](const Pad& pad) { return pad.start.sample(); });
  const std::int64_t dim = pads[0].dim;
  std::vector<Size> gaps;
  std::vector<std::size_t> firsts;  // Of each run of pads of the same slice.
  Size end = 0;
  for (std::size_t i = 0; i < pads.size(); ++i) {
    if (pads[i].dim != dim) return {};
    const bool repeats = i > 0 && pads[i].start.sample() == pads[i - 1].start.sample();
    const Size length = pads[i].piece.shape()[dim];
    gaps.push_back(pads[i].start - (repeats ? pads[i - 1].start : end));
    if (repeats) {
      gaps.push_back(pads[i].start + length - end);
    } else {
      firsts.push_back(i);
      end += length;
    }
  }
  gaps.push_back(shape[dim] - end);
  if (firsts.size() < 2 || std::ranges::any_of(gaps, &Size::sample) ||
      !std::ranges::all_of(gaps, [](Size gap) { return gap == 0; })) {
    return {};
  }
  std::vector<Value> pieces;
  for (std::size_t i = 0; i < pads.size(); ++i) {
    // The other pads add zeros, which turn -0.0 into 0.0.
    if (std::ranges::binary_search(firsts, i)) {
      pieces.push_back(pads[i].piece + 0);
    } else {
      pieces.back() = pieces.back() + pads[i].piece;
    }
  }
  return ir::ops::concatenate(pieces, dim);
}

}  // namespace

ir::Graph join_padded_slices(const ir::Graph& graph) {
  return rewrite(
      graph, [](ir::Builder& builder, const ir::Node& node, std::span<const Value> inputs) {
        std::vector<Value> results = copy_node(builder, node, inputs);
        if (std::vector<Pad> pads; node.is(Primitive::Add) && collect_pads(results[0], pads)) {
          if (const Value whole = joined(std::move(pads), results[0].shape())) results[0] = whole;
        }
        return results;
      });
}

}  // namespace weft::compiler
