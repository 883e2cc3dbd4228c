// Drives every row at several sizes. The graph of its call and of two orders of derivatives, with
// symbols for the sizes that change, must serve them all and give what each one's own graph gives.
#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "autograd/capture.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/tensor_impl.h"
#include "jit/reference/evaluate.h"
#include "tests/frontend/ops/support.h"
#include "tests/frontend/ops/table.h"
#include "tracer/ir/attribute_sizes.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/sizes/generalize.h"
#include "tracer/ir/sizes/symbols.h"
#include "tracer/recording/checks.h"

namespace weft::test {
namespace {

using OpNames = std::set<std::string>;

// docs/internals/ir.md gives these lists to the reader.
// clang-format off
const OpNames kNeedSeveralPrograms = {
    // One for each power of two, since the graph has a step for each bit of the size.
    "sort", "argsort", "topk", "kthvalue", "median", "searchsorted", "bucketize", "multinomial",
    "multinomial_with_replacement", "cummax", "cummin", "ranked_indices", "running_best_indices",
    "quantile",
    // Likewise, in the derivative of a running product, which the second of a product has too.
    "cumprod", "prim.cumulative_product", "prod", "prim.reduce_product",
    // With derivatives, one where the bins are even and one where they are not.
    "adaptive_max_pool_1d", "adaptive_max_pool_2d", "adaptive_max_pool_3d",
    // One for each padding that "same" comes to, or for each window that a size gives.
    "tf_max_pool_1d", "conv2d", "prim.fold",
    // One for tall and one for wide matrices, and in the definition one for each number of sweeps.
    "qr", "svd", "pinv", "lstsq", "eigh", "eigh_factor",
    // One for each number of pieces.
    "split", "chunk", "unbind",
};

// With both operands mapped, the batch becomes groups, whose number cannot vary.
const OpNames kPinTheBatch = {
    "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
    "prim.convolution", "prim.convolution_data_gradient", "prim.convolution_weight_gradient",
};
// clang-format on

// The call, and then the gradients of the sum of the squares of the tensors before, twice.
Tensors with_derivatives(const Row::Call& function, const Tensors& inputs) {
  Tensors variables = inputs;
  std::erase_if(variables, [](const Tensor& x) { return !x.requires_grad(); });
  Tensors all = function(inputs);
  Tensors latest = all;
  for (int order = 1; order <= 2; ++order) {
    Tensors squares;
    for (const Tensor& y : latest) {
      if (y.requires_grad()) squares.push_back((y * y).sum());
    }
    if (squares.empty()) break;
    latest = autograd::grad(squares, variables, {.create_graph = true, .allow_unused = true});
    std::erase_if(latest, [](const Tensor& gradient) { return !gradient.defined(); });
    all.insert(all.end(), latest.begin(), latest.end());
  }
  return all;
}

// What a jitted function would record.
struct Recorded {
  ir::Graph graph;
  std::vector<reference::Array> inputs;
  Hash family;
  std::vector<std::int64_t> slots;  // Those of the inputs, and then those of the attributes.
};

reference::Array host_array(const trace::Operand& operand) {
  if (!operand.array) return reference::filled(operand.type(), operand.number);
  const ir::Storage& storage = operand.array->storage();
  return reference::load(operand.type(), *storage.buffer, storage.layout);
}

void find_family(Recorded& recorded) {
  ir::Key key;
  for (const reference::Array& input : recorded.inputs) {
    key.add_word(input.type.rank());
    recorded.slots.insert(recorded.slots.end(), input.type.shape.begin(), input.type.shape.end());
  }
  for (const ir::Node& node : recorded.graph.nodes()) {
    separate_sizes(*node.op, node.attributes, key, recorded.slots);
    key.add(Dims(node.inputs));
  }
  recorded.family = key.hash();
}

// None if the call refuses these inputs, or reads their values.
std::optional<Recorded> record_call(const Row::Call& function, const Tensors& inputs) {
  Recorded recorded;
  std::vector<ir::TensorType> types;
  for (const Tensor& input : inputs) {
    recorded.inputs.push_back(host_array({detail::read(input, "test").value}));
    types.push_back(recorded.inputs.back().type);
  }
  const auto body = [&](std::vector<autograd::Variable> variables) {
    Tensors arguments;
    for (const autograd::Variable& variable : variables) {
      const Tensor argument = detail::make_tensor(variable);
      arguments.push_back(inputs[arguments.size()].requires_grad() ? argument : argument.detach());
    }
    variables.clear();
    for (const Tensor& y : with_derivatives(function, arguments)) {
      variables.push_back(detail::read(y, "test"));
    }
    return variables;
  };
  autograd::CapturedFunction captured;
  try {
    captured = autograd::Capture::run(types, Device::cpu(), body);
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
  for (const auto& input : captured.captured) {
    const auto* variable = std::get_if<autograd::Variable>(&input);
    recorded.inputs.push_back(host_array(variable != nullptr
                                             ? trace::Operand{variable->value}
                                             : trace::Operand{nullptr, std::get<Number>(input)}));
  }
  recorded.graph = std::move(captured.graph);
  find_family(recorded);
  return recorded;
}

ir::Graph lowered(const ir::Graph& graph) { return lower_checks(expand_composites(graph)).graph; }

ir::Graph with_slots(const Recorded& recorded, std::span<const ir::Size> slots) {
  ir::Builder builder;
  std::vector<ir::Value> inputs;
  for (const reference::Array& input : recorded.inputs) {
    inputs.push_back(
        builder.input({input.type.dtype, ir::Extents(slots.first(input.type.rank()))}));
    slots = slots.subspan(input.type.rank());
  }
  const std::vector<ir::Value> outputs =
      replay(recorded.graph, inputs, [&](const ir::Node& node, std::span<const ir::Value> values) {
        return builder.apply(*node.op, values, take_sizes(*node.op, node.attributes, slots));
      });
  return std::move(builder).finish(outputs);
}

std::vector<reference::Array> interpreted(const ir::Graph& graph, const Recorded& recorded) {
  return reference::evaluate(graph, recorded.inputs);
}

// A general definition may add in another order.
void expect_same_array(const reference::Array& actual, const reference::Array& expected) {
  ASSERT_EQ(actual.type, expected.type);
  if (!is_floating_point(actual.type.dtype)) {
    ASSERT_EQ(actual.integers(), expected.integers());
    return;
  }
  for (std::size_t i = 0; i < expected.reals().size(); ++i) {
    const double a = actual.reals()[i];
    const double b = expected.reals()[i];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    ASSERT_NEAR(a, b, 1e-11 * std::max(std::abs(b), 1.0)) << "element " << i;
  }
}

// A symbol for each slot that changes among the calls.
ir::SlotGroups changing_slots(const std::vector<Recorded>& calls) {
  ir::SlotGroups groups;
  for (std::int32_t i = 0; i < std::ssize(calls[0].slots); ++i) {
    const bool changes = std::ranges::any_of(
        calls, [&](const Recorded& other) { return other.slots[i] != calls[0].slots[i]; });
    groups.push_back(changes && calls[0].slots[i] > 0 ? i : ir::kFixed);
  }
  return groups;
}

// Generalises the first of `calls`, and checks the outcome on all that it serves. Says why it does
// not serve the others, if there are any.
std::string generalize_and_compare(std::vector<Recorded> calls) {
  std::string reason;
  const Hash family = calls[0].family;
  if (std::erase_if(calls, [&](const Recorded& other) { return other.family != family; }) > 0) {
    reason = "it records other ops";
  }
  ir::Graph graph;
  const ir::Generalized general = generalize(
      calls[0].slots, changing_slots(calls), ir::Heuristics::Estimated,
      [&](const ir::Generalized& given) { graph = lowered(with_slots(calls[0], given.slots)); });
  verify(graph);
  const ir::SizeMatcher matcher = general.matcher();
  for (const Recorded& other : calls) {
    SCOPED_TRACE(format_text("at the sizes {}", Dims(other.slots)));
    const auto match = matcher.match(other.slots);
    if (!match) {
      reason =
          format_text("{} is not {}, or fails {}", Dims(other.slots), ir::Extents(general.slots),
                      ::testing::PrintToString(general.symbols->describe_guards()));
      continue;
    }
    const ir::Graph instance = substituted(graph, ir::Extents(Dims(match->symbols)));
    verify(instance);
    const std::vector<reference::Array> actual = interpreted(instance, other);
    const std::vector<reference::Array> expected = interpreted(lowered(other.graph), other);
    EXPECT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
      expect_same_array(actual[i], expected[i]);
    }
  }
  return reason;
}

// Each size of 0 is a class of its own.
std::int64_t count_zeros(const Recorded& recorded) {
  std::int64_t count = std::ranges::count(recorded.slots, 0);
  for (const ir::Node& node : recorded.graph.nodes()) {
    for (const ir::ValueId id : node.outputs) count += recorded.graph.type(id).shape.has_zero();
  }
  return count;
}

void expect_one_program(const Row& row, const Row::Call& function,
                        const std::vector<std::vector<Shape>>& shapes, const OpNames& exempt) {
  constexpr std::int64_t kMaxElements = 1000;
  checking(with_shapes(row, shapes[0]), [&] {
    std::vector<Recorded> calls;
    for (const std::vector<Shape>& each : shapes) {
      if (std::ranges::any_of(each, [](const Shape& s) { return s.numel() > kMaxElements; }))
        continue;
      std::optional<Recorded> recorded =
          record_call(function, make_tensors(with_shapes(row, each)));
      // A size that is accepted only as 1 or as written broadcasts against one that stays.
      if (!recorded && calls.empty()) return;
      if (!recorded || (!calls.empty() && count_zeros(*recorded) != count_zeros(calls[0])))
        continue;
      calls.push_back(*std::move(recorded));
    }
    if (calls.size() < 2) return;
    const std::string reason = generalize_and_compare(std::move(calls));
    EXPECT_TRUE(reason.empty() || exempt.contains(row.op))
        << "no one program serves it: " << reason;
  });
}

std::vector<Shape> written_shapes(const Row& row) {
  std::vector<Shape> shapes;
  for (const Input& input : as_written(row, row.dtype).inputs) shapes.push_back(input.shape);
  return shapes;
}

// Each of a row's sizes changes in turn, wherever it occurs.
TEST_P(Table, OneProgramServesEverySize) {
  const Interpreting interpreting;
  for (const Row* row : rows()) {
    if (row->refusal) continue;
    const std::vector<Shape> written = written_shapes(*row);
    std::set<std::int64_t> sizes;
    for (const Shape& shape : written) sizes.insert(shape.begin(), shape.end());
    for (const std::int64_t size : sizes) {
      if (size < 2) continue;
      std::vector<std::vector<Shape>> shapes;
      for (const std::int64_t other : {3 * size, size + 1, size, std::int64_t{1}}) {
        for (Shape& shape : shapes.emplace_back(written)) std::ranges::replace(shape, size, other);
      }
      expect_one_program(*row, row->call, shapes, kNeedSeveralPrograms);
    }
  }
}

TEST_P(Table, OneProgramServesEveryBatchOfVmap) {
  const Interpreting interpreting;
  // So that no number which an op takes looks like the offset of a draw.
  dispatch::reserve_random(1'000'003);
  for (const Row* row : leading(rows())) {
    if (row->refusal || row->inputs.empty()) continue;
    std::vector<std::vector<Shape>> shapes;
    for (const std::int64_t batch : {3, 1}) {
      for (Shape& shape : shapes.emplace_back(written_shapes(*row))) {
        shape.push_back(batch);
        std::rotate(shape.begin(), shape.end() - 1, shape.end());
      }
    }
    const auto mapped = [&](const Tensors& inputs) {
      return detail::flat_vmap(row->call, inputs, {inputs.size()},
                               {.randomness = Randomness::Different});
    };
    expect_one_program(*row, mapped, shapes, kPinTheBatch);
  }
}

}  // namespace
}  // namespace weft::test
