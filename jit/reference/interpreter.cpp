// The executor that runs a graph's nodes one by one.
#include <new>
#include <utility>

#include "jit/reference/evaluate.h"
#include "jit/reference/interpreter.h"
#include "runtime/base/check.h"
#include "runtime/memory/derived.h"
#include "tracer/ir/expand.h"

namespace weft::reference {
namespace {

using enum ir::Primitive;

// Null for a constant or a view, which computes nothing.
const char* launch_kind(ir::Primitive primitive) {
  if (is_convolution(primitive)) return "convolution";
  if (is_collective(primitive)) return "collective";
  switch (primitive) {
    case Constant:
    case Broadcast:
    case Reshape:
    case Permute:
    case Slice:
    case Unfold:
    case WithLayout: return nullptr;
    case ReduceSum:
    case ReduceMax:
    case ReduceMin:
    case ReduceProduct:
    case Moments:
    case Fold: return "reduction";
    case Loop: return "loop";
    case Matmul: return "matmul";
    default: return "elementwise";
  }
}

std::size_t bytes_of(const ir::Graph& graph, const std::vector<ir::ValueId>& values) {
  std::size_t bytes = 0;
  for (const ir::ValueId value : values) bytes += graph.type(value).pinned().bytes();
  return bytes;
}

ir::ProgramReport report_on(const ir::Graph& graph, const ir::Signature& signature) {
  ir::ProgramReport report;
  for (const ir::Node& node : graph.nodes()) {
    const char* kind = launch_kind(*node.op->primitive);
    if (kind == nullptr) continue;
    report.launches.push_back({
        .kind = kind,
        .name = format_text("{} {}", node.op->op_type_name, graph.type(node.outputs[0])),
        .ops = {std::string(node.origin)},
        .bytes_read = bytes_of(graph, node.inputs),
        .bytes_written = bytes_of(graph, node.outputs),
    });
  }
  // Intermediate values are on the host's heap, not in an arena.
  report.peak_bytes = bytes_of(graph, graph.outputs());
  for (const ir::Update& update : signature.updates) {
    report.peak_bytes -= graph.type(graph.outputs()[update.output]).pinned().bytes();
  }
  return report;
}

class InterpretedProgram final : public ir::Program {
 public:
  InterpretedProgram(ir::Graph graph, ir::Signature signature)
      : graph_(std::move(graph)),
        signature_(std::move(signature)),
        report_(report_on(graph_, signature_)) {}

  std::vector<ir::Storage> run(std::span<const ir::Argument> arguments) override {
    try {
      return store_outputs(evaluate(graph_, load_inputs(arguments)), arguments);
    } catch (const std::bad_alloc&) {
      throw OutOfMemoryError(
          "the interpreter is out of memory: it holds each element in 8 bytes on the host");
    }
  }

  const ir::ProgramReport& report() const override { return report_; }

 private:
  std::vector<Array> load_inputs(std::span<const ir::Argument> arguments) const {
    WEFT_ASSERT(arguments.size() == graph_.inputs().size());
    std::vector<Array> values(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const ir::ValueId input = graph_.inputs()[i];
      const std::optional<Layout>& layout = signature_.inputs[i];
      WEFT_ASSERT(layout.has_value() == std::holds_alternative<Buffer*>(arguments[i]));
      const ir::TensorType type = graph_.type(input).pinned();
      values[i] = layout ? load(type, *std::get<Buffer*>(arguments[i]), *layout)
                         : filled(type, std::get<Number>(arguments[i]));
    }
    return values;
  }

  Layout layout_of(ir::ValueId value) const {
    const ir::Node* producer = graph_.producer(value);
    if (producer != nullptr && producer->is(WithLayout)) {
      return {producer->attribute<Dims>("order")};
    }
    return Layout::row_major(graph_.type(value).rank());
  }

  std::vector<ir::Storage> store_outputs(const std::vector<Array>& values,
                                         std::span<const ir::Argument> arguments) const {
    const std::vector<ir::ValueId>& outputs = graph_.outputs();
    std::vector<ir::Storage> results;
    for (const ir::ValueId value : outputs) results.push_back({nullptr, layout_of(value)});
    std::vector<bool> updates_input(outputs.size());
    for (const ir::Update& update : signature_.updates) {
      results[update.output].layout = signature_.inputs[update.input].value();
      updates_input[update.output] = true;
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      results[i].buffer = store(values[i], results[i].layout);
      if (!signature_.device.is_cpu() && !updates_input[i]) {
        results[i].buffer = copy_buffer(*results[i].buffer, signature_.device);
      }
    }
    // Last, so that an allocation that fails leaves every input as it was.
    for (const ir::Update& update : signature_.updates) {
      const std::shared_ptr<Buffer> from = std::move(results[update.output].buffer);
      if (from->bytes() == 0) continue;
      const Buffer& to = *std::get<Buffer*>(arguments[update.input]);
      forget_derived(to);
      memory_of(signature_.device).copy_from_host(to.data(), from->data(), from->bytes());
    }
    return results;
  }

  ir::Graph graph_;
  ir::Signature signature_;
  ir::ProgramReport report_;
};

class Interpreter final : public ir::Executor {
 public:
  std::shared_ptr<ir::Program> compile(const ir::Graph& graph,
                                       const ir::Signature& signature) override {
    WEFT_ASSERT(signature.inputs.size() == graph.inputs().size());
    ir::Graph primitives = graph.has_composites() ? ir::expand_composites(graph) : graph;
    for (const ir::Node& node : primitives.nodes())
      WEFT_ASSERT(node.op->primitive && !node.is(Check));
    return std::make_shared<InterpretedProgram>(std::move(primitives), signature);
  }
};

}  // namespace
}  // namespace weft::reference

weft::ir::Executor& weft::compiler::interpreting_executor() {
  // Never destroyed: the destructor of a user's static may still run an op.
  static auto* const interpreter = new reference::Interpreter;
  return *interpreter;
}
