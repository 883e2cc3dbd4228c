#include "tracer/recording/early_checks.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "tracer/ir/builder.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/range_analysis.h"
#include "tracer/ir/recent_cache.h"
#include "tracer/recording/program_cache.h"

namespace weft::trace {
namespace {

// An entry is a graph of a dozen nodes or two, so each cache stays near 10 MB.
constexpr std::size_t kEntryBytes = 4096;
constexpr std::size_t kGenerationSize = 1024;

// Running the smallest program takes about 3 us, in which the host measures this many integers.
constexpr std::int64_t kElementsPerRun = 8192;

// An op's checks, without the rest of it.
struct OpChecks {
  ir::OpRef op;
  // The positions of the op's operands that they look at.
  std::vector<std::size_t> operands;
  std::uint32_t count = 0;
};

ir::Graph expansion_of(const ir::Op& op, std::span<const ir::Type> types,
                       const ir::Attributes& attributes) {
  ir::Builder builder;
  std::vector<ir::Value> inputs;
  for (const ir::Type& type : types) inputs.push_back(builder.input(type));
  builder.apply(op, inputs, attributes);
  return ir::expand_composites(std::move(builder).finish({}));
}

OpChecks extract_checks(const ir::Graph& graph) {
  OpChecks checks;
  std::vector<bool> needed(graph.value_count());
  const auto is_needed = [&](const ir::Node& node) {
    return node.is(ir::Primitive::Check) ||
           std::ranges::any_of(node.outputs, [&](ir::ValueId id) { return needed[id]; });
  };
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!is_needed(*node)) continue;
    if (node->is(ir::Primitive::Check)) ++checks.count;
    for (const ir::ValueId id : node->inputs) needed[id] = true;
  }

  ir::Builder builder;
  std::vector<ir::Value> inputs(graph.inputs().size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!needed[graph.inputs()[i]]) continue;
    checks.operands.push_back(i);
    inputs[i] = builder.input(graph.type(graph.inputs()[i]));
  }
  ir::replay(graph, inputs, [&](const ir::Node& node, std::span<const ir::Value> operands) {
    return is_needed(node) ? builder.apply(*node.op, operands, node.attributes)
                           : std::vector<ir::Value>();
  });
  checks.op = ir::graph_op("check", std::move(builder).finish({}));
  return checks;
}

// Neither cache is ever destroyed: the destructor of a user's static may still run an op.
std::shared_ptr<const OpChecks> checks_of(const ir::Op& op, std::span<const ir::Type> types,
                                          const ir::InferredCall& call) {
  static auto* const cache = new ir::RecentCache<OpChecks>(kGenerationSize, kEntryBytes);
  return cache->find_or_make(call.key, [&] {
    return std::make_shared<const OpChecks>(
        extract_checks(expansion_of(op, types, call.attributes)));
  });
}

std::shared_ptr<const ir::Graph> primitives_of(const Recording& sealed, Hash key) {
  static auto* const cache = new ir::RecentCache<ir::Graph>(kGenerationSize, kEntryBytes);
  return cache->find_or_make(key, [&] {
    return std::make_shared<const ir::Graph>(ir::expand_composites(sealed.graph()));
  });
}

// `worth` is the number of elements that could be read in the time that knowing the range saves. A
// large array of which little is checked is measured only once those savings have added up.
ValueRange range_of(const Operand& operand, std::int64_t worth) {
  if (!operand.array) {
    const auto* integer = std::get_if<std::int64_t>(&operand.number);
    return integer == nullptr ? limits_of(DType::Float64) : Interval{*integer, *integer};
  }
  const Array& array = *operand.array;
  if (const ValueRange* known = array.range()) return *known;
  const auto& [dtype, shape] = array.type();
  if (worth == 0 || array.add_interest(worth) < shape.numel()) return limits_of(dtype);
  const std::shared_ptr<Buffer>& buffer = array.storage().buffer;
  const auto on_host = array.device().is_cpu() ? buffer : copy_buffer(*buffer, Device::cpu());
  const ValueRange range = measure_range(dtype, on_host->data(), shape.numel());
  array.set_range(range);
  return range;
}

std::vector<ValueRange> infer_ranges(const ir::Graph& graph, const Recording& recording,
                                     std::int64_t worth) {
  std::vector<ValueRange> inputs;
  for (const Operand& input : recording.inputs()) inputs.push_back(range_of(input, worth));
  return ir::infer_ranges(graph, inputs);
}

}  // namespace

Recording::Checks decide_checks(const Recording& recording, const ir::Op& op,
                                std::span<const Operand> operands, std::span<const ir::Type> types,
                                const ir::InferredCall& call) {
  const auto checks = checks_of(op, types, call);
  std::vector<Operand> subjects;
  subjects.reserve(checks->operands.size());
  std::int64_t worth = kElementsPerRun;
  for (const std::size_t i : checks->operands) {
    subjects.push_back(operands[i]);
    worth += 2 * types[i].shape.numel();
  }

  Recording alone(recording.device());
  const Recording::Checks unsettled{.count = checks->count, .settled = false};
  if (!recording.copy_integer_sources(subjects, alone)) return unsettled;
  alone.append(*checks->op, std::exchange(subjects, {}), {}, {}, {.checks = unsettled});
  const Hash key = alone.seal();
  const auto graph = primitives_of(alone, key);
  if (!ir::checks_must_pass(*graph, infer_ranges(*graph, alone, worth))) {
    if (const auto failure = alone.run(*eager_program_for(alone, key))) {
      std::rethrow_exception(failure->error);
    }
  }
  return {.count = checks->count, .settled = true};
}

void pass_on_ranges(const Recording& recording) {
  for (const ArrayRef& output : recording.outputs()) {
    if (!is_worth_measuring(output->type().dtype) || recording.is_update(*output)) continue;
    Recording alone(recording.device());
    Operand copy{output};
    if (!recording.copy_integer_sources({&copy, 1}, alone)) continue;
    const auto graph = primitives_of(alone, alone.seal());
    const ValueRange range = infer_ranges(*graph, alone, 0)[graph->outputs().front()];
    // Bounds that say nothing would keep the array from being measured.
    if (range.hull() != limits_of(output->type().dtype)) output->set_range(range);
  }
}

}  // namespace weft::trace
