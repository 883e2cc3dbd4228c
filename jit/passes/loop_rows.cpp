#include "jit/passes/loop_rows.h"

#include <algorithm>
#include <ranges>

#include "jit/passes/rewrite.h"
#include "tracer/ir/loop.h"

namespace weft::compiler {
namespace {

// A product with fewer rows than this runs well below the processor's peak. It still pays to have
// two parts: an LSTM step on 8 rows of 128 is no faster on two threads that share it than on one.
constexpr std::int64_t kGoodPartRows = 16;
constexpr std::int64_t kMostLoopParts = 16;

// A little that comes from the next level costs a step less than sharing it would.
std::int64_t cached_bytes(const Target& target) { return target.core_cache_bytes * 5 / 4; }

std::int64_t parts_for(std::int64_t rows, bool is_paired) {
  std::int64_t parts = 1;
  while (rows % (2 * parts) == 0 && parts < kMostLoopParts &&
         ((parts == 1 && !is_paired) || rows / (2 * parts) >= kGoodPartRows))
    parts *= 2;
  return parts;
}

// If some rows of the node's results follow from the same rows of some operands and the whole of
// the rest, says which the former are.
std::optional<std::vector<bool>> divided_operands(const ir::Graph& graph, const ir::Node& node) {
  using enum ir::Primitive;
  if (!node.op->primitive) return std::nullopt;
  const ir::Primitive primitive = *node.op->primitive;
  const ir::Extents& result = graph.type(node.outputs[0]).shape;
  std::vector<bool> divided(node.inputs.size(), true);
  const auto provided = [&](bool holds) { return holds ? std::optional(divided) : std::nullopt; };
  if (primitive == Constant || is_elementwise(primitive)) return divided;
  if (node.inputs.empty()) return std::nullopt;
  const ir::Extents& first = graph.type(node.inputs[0]).shape;
  const bool keeps_rows = !first.empty() && first[0].is(result[0].pinned());
  if (is_scatter(primitive) || is_scan(primitive) || primitive == Gather)
    return provided(node.attribute<std::int64_t>("dim") != 0);
  switch (primitive) {
    case Broadcast: return std::vector{keeps_rows && first.size() == result.size()};
    case Reshape: return provided(keeps_rows);
    case WithLayout: return divided;
    case Permute: return provided(node.attribute<Dims>("dims")[0] == 0);
    case Slice:
    case UpdateSlice:
      divided.back() = false;  // The start.
      return provided(node.attribute<std::int64_t>("dim") != 0);
    case ReduceSum:
    case ReduceMax:
    case ReduceMin:
    case ReduceProduct:
    case Moments: return provided(std::ranges::count(node.attribute<Dims>("dims"), 0) == 0);
    case Matmul: return std::vector{true, result.size() > 2};
    default: return std::nullopt;
  }
}

class RowSplitter {
 public:
  explicit RowSplitter(const ir::Graph& body)
      : body_(body), in_parts_(body.value_count()), whole_(body.value_count()) {}

  // Finds which values are needed in parts, and which whole. An input cannot be both.
  bool trace_back(std::size_t carries) {
    for (const ir::ValueId output : body_.outputs()) in_parts_[output] = true;
    for (std::size_t i = 0; i < carries; ++i) in_parts_[body_.inputs()[i]] = true;
    for (const ir::Node& node : std::views::reverse(body_.nodes())) {
      if (is_live(node, whole_)) {
        for (const ir::ValueId input : node.inputs) whole_[input] = true;
      }
      if (!is_live(node, in_parts_)) continue;
      const auto divided = divided_operands(body_, node);
      if (!divided) return false;
      for (std::size_t i = 0; i < node.inputs.size(); ++i)
        ((*divided)[i] ? in_parts_ : whole_)[node.inputs[i]] = true;
    }
    return std::ranges::none_of(
        body_.inputs(), [&](ir::ValueId input) { return in_parts_[input] && whole_[input]; });
  }

  std::int64_t bytes_read_whole() const {
    std::int64_t bytes = 0;
    for (const ir::ValueId input : body_.inputs())
      bytes += whole_[input] ? body_.type(input).bytes().estimate() : 0;
    return bytes;
  }

  RowSplit split(std::int64_t parts, std::int64_t rows) const {
    ir::Builder builder;
    std::vector<ir::Value> part(body_.value_count());
    std::vector<ir::Value> whole(body_.value_count());
    std::vector<bool> is_divided;
    for (const ir::ValueId input : body_.inputs()) {
      ir::Type type = body_.type(input);
      if (in_parts_[input]) type.shape[0] = rows / parts;
      part[input] = whole[input] = builder.input(type);
      is_divided.push_back(in_parts_[input]);
    }
    const auto add = [&](const ir::Node& node, const std::vector<bool>& divided,
                         const ir::Attributes& attributes, std::vector<ir::Value>& into) {
      std::vector<ir::Value> operands;
      for (std::size_t i = 0; i < divided.size(); ++i)
        operands.push_back((divided[i] ? part : whole)[node.inputs[i]]);
      builder.set_origin(node.origin);
      std::ranges::copy(builder.apply(*node.op, operands, attributes),
                        into.begin() + node.outputs[0]);
    };
    for (const ir::Node& node : body_.nodes()) {
      if (is_live(node, whole_))
        add(node, std::vector<bool>(node.inputs.size()), node.attributes, whole);
      if (is_live(node, in_parts_))
        add(node, divided_operands(body_, node).value(), for_part(node, rows / parts), part);
    }
    std::vector<ir::Value> outputs;
    for (const ir::ValueId output : body_.outputs()) outputs.push_back(part[output]);
    return {parts, std::move(builder).finish(outputs), std::move(is_divided)};
  }

 private:
  ir::Attributes for_part(const ir::Node& node, std::int64_t rows) const {
    ir::Attributes attributes = node.attributes;
    ir::Extents shape = body_.type(node.outputs[0]).shape;
    shape[0] = rows;
    for (std::size_t i = 0; i < attributes.size(); ++i) {
      if (node.op->attributes[i].name == "shape") attributes[i] = shape;
    }
    return attributes;
  }

  const ir::Graph& body_;
  std::vector<bool> in_parts_;
  std::vector<bool> whole_;
};

}  // namespace

std::optional<RowSplit> split_by_rows(const ir::Node& loop, const Target& target, bool is_paired) {
  const ir::Graph& body = *loop.body();
  const ir::Extents& first = body.type(body.outputs().at(0)).shape;
  if (target.core_cache_bytes == 0 || first.empty() || !first[0].is_constant()) return std::nullopt;
  const std::int64_t rows = first[0].pinned();
  const auto has_those_rows = [&](ir::ValueId value) {
    return body.type(value).rank() > 0 && body.type(value).shape[0].is(rows);
  };
  RowSplitter splitter(body);
  if (parts_for(rows, is_paired) == 1 || !std::ranges::all_of(body.outputs(), has_those_rows) ||
      !splitter.trace_back(form_of(loop).carries) ||
      splitter.bytes_read_whole() > cached_bytes(target)) {
    return std::nullopt;
  }
  return splitter.split(parts_for(rows, is_paired), rows);
}

bool fits_a_core(const ir::Node& loop, const Target& target) {
  std::int64_t bytes = 0;
  for (const ir::ValueId input : loop.body()->inputs())
    bytes += loop.body()->type(input).bytes().estimate();
  return bytes < cached_bytes(target);
}

}  // namespace weft::compiler
