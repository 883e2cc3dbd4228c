#include "autograd/tape.h"

#include <array>
#include <cstdint>
#include <new>
#include <unordered_set>
#include <utility>

#include "autograd/capture.h"
#include "autograd/differentiate.h"
#include "autograd/saved_values.h"
#include "runtime/base/recycling.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/recording/trace.h"

namespace weft::autograd {
namespace {

thread_local bool anomaly_mode = false;

// Bools that a span can view, which those of a std::vector are not.
class Flags {
 public:
  template <typename T>
  explicit Flags(const std::vector<T>& items) : size_(items.size()) {
    if (size_ > inline_.size()) spilled_ = std::make_unique<bool[]>(size_);
    bool* flags = spilled_ ? spilled_.get() : inline_.data();
    for (const T& item : items) *flags++ = static_cast<bool>(item);
  }

  std::span<const bool> span() const { return {spilled_ ? spilled_.get() : inline_.data(), size_}; }

 private:
  std::size_t size_;
  std::array<bool, 32> inline_{};
  std::unique_ptr<bool[]> spilled_;
};

// An op from the table, or the forward or backward op of one.
class OpNode : public Node {
 public:
  OpNode(DerivativeRef derivative, std::vector<Edge> next, std::vector<trace::Operand> saved)
      : Node(std::move(next), derivative->output_types().size()),
        derivative_(std::move(derivative)),
        saved_(std::move(saved)) {}

  std::string_view op_type_name() const override { return derivative_->op_type_name(); }

  std::vector<Variable> backward(BackwardCall call) override {
    std::vector<Variable> gradients(next().size());
    const Backward& backward = derivative_->backward(Flags(call.gradients).span());
    if (backward.op == nullptr) return gradients;

    Inputs inputs = saved_inputs(call);
    Device device;
    for (Variable& gradient : call.gradients) {
      if (!gradient) continue;
      device = gradient.value->device();
      inputs.add(std::move(gradient));
    }
    trace::Trace::current().batch([&] {
      ShortVector<Variable> results =
          apply(*backward.op, std::move(inputs), derivative_->sizes(), device);
      // Those that are dropped before the scope ends are never computed.
      for (std::size_t i = 0; i < results.size(); ++i) {
        const std::size_t input = backward.inputs[i];
        if (call.wanted[input]) gradients[input] = std::move(results[i]);
      }
    });
    return gradients;
  }

  void release() override { saved_.release(); }

 private:
  Inputs saved_inputs(const BackwardCall& call) const {
    std::vector<trace::Operand> saved = saved_.get(op_type_name());
    Inputs inputs(saved.size() + call.gradients.size());
    for (std::size_t i = 0; i < saved.size(); ++i) {
      if (!saved[i].array) {
        inputs.add(saved[i].number);
      } else {
        inputs.add(
            {std::move(saved[i].array), call.create_graph ? saved_edge(i, call.self) : Edge()});
      }
    }
    return inputs;
  }

  // Made afresh each time: a node that kept an edge to itself would never be freed.
  Edge saved_edge(std::size_t i, const std::shared_ptr<Node>& self) const {
    const Saved& saved = derivative_->saved()[i];
    if (saved.kind == Saved::Kind::Input) return next()[saved.index];
    return derivative_->differentiable(saved.index) ? Edge{self, saved.index} : Edge();
  }

  DerivativeRef derivative_;
  SavedValues saved_;
};

class SliceNode final : public OpNode {
 public:
  SliceNode(DerivativeRef derivative, std::vector<Edge> next, std::vector<trace::Operand> saved,
            SlicePlace place)
      : OpNode(std::move(derivative), std::move(next), std::move(saved)), place_(std::move(place)) {
    thread_local std::uint64_t made = 0;
    place_.serial = ++made;
  }

  const SlicePlace* slice() const override { return &place_; }

 private:
  SlicePlace place_;
};

ShortVector<Variable> without_history(std::span<trace::ArrayRef> arrays, std::size_t count) {
  ShortVector<Variable> variables(count);
  for (std::size_t i = 0; i < count; ++i) variables[i].value = std::move(arrays[i]);
  return variables;
}

}  // namespace

Node::Node(std::vector<Edge> next, std::size_t output_count)
    : jitted_in(trace::Trace::current().function()),
      made_at(anomaly_mode ? CallStack::current() : CallStack()),
      next_(std::move(next)),
      output_count_(output_count) {}

Node::~Node() {
  // The outermost destructor on the thread frees the nodes that those within it hand over.
  thread_local std::vector<Edge>* doomed = nullptr;
  if (doomed != nullptr) {
    try {
      for (Edge& edge : next_) {
        if (edge) doomed->push_back(std::move(edge));
      }
    } catch (const std::bad_alloc&) {
      next_.clear();  // One level deeper.
    }
    return;
  }
  doomed = &next_;
  while (!next_.empty()) {
    const Edge last = std::move(next_.back());
    next_.pop_back();
  }
  doomed = nullptr;
}

bool detecting_anomalies() { return anomaly_mode; }

void detect_anomalies(bool enabled) { anomaly_mode = enabled; }

Inputs& Inputs::add(Variable variable) {
  if (variable.edge) {
    if (Capture* capture = Capture::current()) capture->bring_in(variable);
    edges_.reserve(operands_.capacity());
    edges_.resize(operands_.size());
    edges_.push_back(std::move(variable.edge));
  }
  operands_.push_back({std::move(variable.value)});
  return *this;
}

Inputs& Inputs::add(Number number) {
  operands_.push_back({nullptr, number});
  return *this;
}

ShortVector<Variable> apply(const ir::Op& op, Inputs inputs, const ir::Attributes& attributes,
                            Device device) {
  trace::Trace& trace = trace::Trace::current();
  const ShortVector<trace::Operand>& operands = inputs.operands_;
  if (!inputs.need_gradients()) {
    ShortVector<trace::ArrayRef> arrays = trace.record(op, operands, attributes, device);
    return without_history(arrays, arrays.size());
  }

  inputs.edges_.resize(operands.size());
  const DerivativeRef derivative =
      differentiate(op, attributes, trace.types_of(operands), Flags(inputs.edges_).span());
  ShortVector<trace::ArrayRef> arrays =
      trace.record(derivative->forward(), operands, device, derivative->forward_call());

  std::vector<trace::Operand> saved;
  saved.reserve(derivative->saved().size());
  for (const auto [kind, index] : derivative->saved()) {
    saved.push_back(kind == Saved::Kind::Input ? operands[index] : trace::Operand{arrays[index]});
  }
  const auto node = make_recycled<OpNode>(derivative, std::move(inputs.edges_), std::move(saved));
  ShortVector<Variable> results = without_history(arrays, derivative->result_count());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (derivative->differentiable(i)) results[i].edge = {node, i};
  }
  return results;
}

Variable apply(const ir::Op& op, Variable x, const ir::Attributes& attributes) {
  const Device device = x.value->device();
  Inputs inputs(1);
  inputs.add(std::move(x));
  return std::move(apply(op, std::move(inputs), attributes, device).front());
}

Edge tape_view(const ir::Op& op, const ir::Attributes& attributes, const ir::TensorType& type,
               Edge edge, std::span<const Number> numbers, std::optional<SlicePlace> slice) {
  std::vector<ir::TensorType> types{type};
  for (const Number number : numbers) types.push_back(trace::Operand{nullptr, number}.type());
  std::vector<Edge> next(types.size());
  next.front() = std::move(edge);
  const DerivativeRef derivative = differentiate(op, attributes, types, Flags(next).span());

  std::vector<trace::Operand> saved;
  for (const auto [kind, index] : derivative->saved()) {
    WEFT_ASSERT(kind == Saved::Kind::Input && index > 0);
    saved.push_back({nullptr, numbers[index - 1]});
  }
  std::shared_ptr<Node> node =
      slice ? make_recycled<SliceNode>(derivative, std::move(next), std::move(saved),
                                       *std::move(slice))
            : make_recycled<OpNode>(derivative, std::move(next), std::move(saved));
  // A view can be kept for good, and its first use in a jitted call should not mark it for good.
  node->jitted_in = nullptr;
  return {std::move(node), 0};
}

Variable add_gradients(Variable a, Variable b) {
  const DType dtype = a.value->type().dtype;
  const Device device = a.value->device();
  Inputs inputs(2);
  inputs.add(std::move(a)).add(std::move(b));
  Variable sum;
  trace::Trace::current().batch(
      [&] { sum = apply(ir::table_op<"add">(), std::move(inputs), {dtype}, device).front(); });
  return sum;
}

Variable filled(const ir::TensorType& type, Device device, std::int64_t value) {
  Variable result;
  trace::Trace::current().batch([&] {
    const ir::Attributes attributes{Number(value), type.dtype, type.shape};
    result = apply(ir::primitive_op(ir::Primitive::Constant), {}, attributes, device).front();
  });
  return result;
}

void for_each_node(std::span<const Edge> roots, const std::function<bool(const Node&)>& visit) {
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> waiting;
  const auto reach = [&](std::span<const Edge> edges) {
    for (const Edge& edge : edges) {
      if (edge && seen.insert(edge.node.get()).second) waiting.push_back(edge.node.get());
    }
  };
  reach(roots);
  while (!waiting.empty()) {
    const Node& node = *waiting.back();
    waiting.pop_back();
    if (!visit(node)) return;
    reach(node.next());
  }
}

}  // namespace weft::autograd
