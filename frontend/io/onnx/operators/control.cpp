// Branches, loops, sequences and optional values. A condition that depends on a tensor's elements
// has to be read, which inside `jit` is a break.
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/scan.h>

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "frontend/io/onnx/operators/operators.h"
#include "frontend/io/onnx/tensor_data.h"

namespace weft::io::onnx {
namespace {

bool is_true(const Value& condition) {
  const auto array = condition.read();
  if (array->elements.size() != 1)
    fail("a condition must have one element, but is {}", array->shape);
  return as_real(array->elements[0]) != 0;
}

// A scan output of no steps. The standard leaves its shape open. As in ONNX Runtime, a size that
// the body does not fix is 0.
Tensor empty_stack(const Call& call, const ValueInfo& declared) {
  Ints shape = {0};
  if (declared.shape) {
    for (const Dimension& dim : *declared.shape) shape.push_back(dim.size.value_or(0));
  }
  const bool has_type = declared.type != ElementType::Undefined;
  return zeros(Shape(shape), call.options(has_type ? dtype_of(declared.type) : DType::Float32));
}

// Its steps are recorded one after another, so the values that it carries may change their shapes.
Results loop(const Call& call) {
  const std::int64_t limit =
      call.has(0) ? call.integer(0) : std::numeric_limits<std::int64_t>::max();
  Value condition = call.has(1) ? call.value(1) : host_scalar(DType::Bool, 1.0);
  Values carried = call.values(2);
  const std::size_t count = carried.size();
  if (call.output_count() < count) fail("it has fewer outputs than values to carry");
  if (!call.has(0) && !call.has(1))
    fail("it has neither a count nor a condition, so it never ends");
  const std::vector<ValueInfo>& declared = call.block("body").declared_outputs;
  if (declared.size() != 1 + call.output_count())
    fail("its body gives {} outputs", declared.size());
  std::vector<Values> gathered(call.output_count() - count);
  for (std::int64_t i = 0; i < limit && (!call.has(1) || is_true(condition)); ++i) {
    carried.insert(carried.begin(), {host_scalar(DType::Int64, i), condition});
    const Values outputs = call.run("body", std::move(carried));
    condition = outputs[0];
    carried.assign(outputs.begin() + 1, outputs.end() - std::ssize(gathered));
    for (std::size_t k = 0; k < gathered.size(); ++k) gathered[k].push_back(outputs[1 + count + k]);
  }
  for (std::size_t k = 0; k < gathered.size(); ++k) {
    carried.emplace_back(gathered[k].empty() ? empty_stack(call, declared[1 + count + k])
                                             : stack(call.tensors(gathered[k])));
  }
  return carried;
}

std::vector<Tensor> scan_body(const Call& call, const std::vector<Tensor>& inputs) {
  using Tensors = std::vector<Tensor>;
  const std::int64_t sequences = call.integer("num_scan_inputs");
  const std::int64_t carries = std::ssize(inputs) - sequences;
  if (sequences < 1 || carries < 0)
    fail("num_scan_inputs is {}, of {} inputs", sequences, inputs.size());
  const auto entry = [&](const char* name, std::size_t i) {
    const Ints list = call.ints(name);
    return i < list.size() ? list[i] : 0;
  };
  Tensors slices(inputs.begin() + carries, inputs.end());
  for (std::size_t i = 0; i < slices.size(); ++i) {
    slices[i] = slices[i].movedim(entry("scan_input_axes", i), 0);
    if (entry("scan_input_directions", i) + entry("directions", i) != 0)
      slices[i] = flip(slices[i], 0);
  }
  const auto body = [&](const Tensors& carry, const Tensors& now) {
    Values given(carry.begin(), carry.end());
    given.insert(given.end(), now.begin(), now.end());
    const Tensors outputs = call.tensors(call.run("body", std::move(given)));
    if (std::ssize(outputs) < carries) fail("its body gives {} outputs", outputs.size());
    return std::pair(Tensors(outputs.begin(), outputs.begin() + carries),
                     Tensors(outputs.begin() + carries, outputs.end()));
  };
  auto [results, stacked] = scan(body, Tensors(inputs.begin(), inputs.begin() + carries), slices);
  for (std::size_t i = 0; i < stacked.size(); ++i) {
    const Tensor y = entry("scan_output_directions", i) != 0 ? flip(stacked[i], 0) : stacked[i];
    results.push_back(y.movedim(0, entry("scan_output_axes", i)));
  }
  return results;
}

// In opset 8 the inputs have a batch dimension in front, and follow the sequences' lengths.
Results scan_slices(const Call& call) {
  if (call.opset() > 8) return scan_body(call, call.tensors(call.values()));
  if (call.has(0)) fail("sequence lengths are not supported");
  std::vector<std::vector<Tensor>> parts;
  // An empty batch takes the types of its outputs from a sample of zeros.
  const std::int64_t batch = call[1].size(0);
  for (std::int64_t sample = 0; sample < std::max<std::int64_t>(batch, 1); ++sample) {
    std::vector<Tensor> inputs = call.tensors(call.values(1));
    for (Tensor& input : inputs)
      input = batch > 0 ? input[sample] : sum(input, 0).to(input.dtype());
    const std::vector<Tensor> outputs = scan_body(call, inputs);
    parts.resize(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) parts[i].push_back(outputs[i]);
  }
  Values results;
  for (const std::vector<Tensor>& samples : parts)
    results.emplace_back(stack(samples).narrow(0, 0, batch));
  return results;
}

// `ends` is 1 where the position after the last is allowed.
std::int64_t position_in(std::int64_t position, const Values& items, std::int64_t ends) {
  const std::int64_t size = std::ssize(items);
  if (position < -size || position >= size + ends) {
    fail("position {} is out of range for a sequence of {}", position, size);
  }
  return position < 0 ? position + size : position;
}

Results insert_item(const Call& call) {
  Values items = call.value(0).items();
  const std::int64_t at = call.has(2) ? position_in(call.integer(2), items, 1) : std::ssize(items);
  items.insert(items.begin() + at, call.value(1));
  return Value::sequence(std::move(items));
}

Results erase_item(const Call& call) {
  Values items = call.value(0).items();
  items.erase(items.begin() + position_in(call.has(1) ? call.integer(1) : -1, items, 0));
  return Value::sequence(std::move(items));
}

Results split_to_sequence(const Call& call) {
  const Tensor x = call[0];
  const std::int64_t axis = call.axis(0, x.dim());
  const std::vector<Tensor> parts =
      !call.has(1) ? (call.flag("keepdims", true) ? split(x, 1, axis) : unbind(x, axis))
      : call.value(1).shape().empty() ? split(x, call.integer(1), axis)
                                      : split(x, Shape(call.ints(1)), axis);
  return Value::sequence({parts.begin(), parts.end()});
}

Results concat_sequence(const Call& call) {
  const std::vector<Tensor> parts = call.tensors(call.value(0).items());
  return call.flag("new_axis") ? stack(parts, call.integer("axis"))
                               : cat(parts, call.integer("axis"));
}

// Inputs that are tensors go whole to each step.
Results map_sequence(const Call& call) {
  const std::size_t length = call.value(0).items().size();
  std::vector<Values> mapped(call.output_count());
  for (std::size_t i = 0; i < length; ++i) {
    Values inputs = call.values();
    for (Value& input : inputs) {
      if (!input.is_sequence()) continue;
      if (input.items().size() != length) fail("its sequences differ in length");
      input = Value(input.items()[i]);
    }
    const Values outputs = call.run("body", std::move(inputs));
    if (outputs.size() != mapped.size()) fail("its body gives {} outputs", outputs.size());
    for (std::size_t k = 0; k < mapped.size(); ++k) mapped[k].push_back(outputs[k]);
  }
  Values results(mapped.size());
  std::ranges::transform(mapped, results.begin(), Value::sequence);
  return results;
}

}  // namespace

Operators control_operators() {
  return {
      {"If",
       [](const Call& c) { return c.run(is_true(c.value(0)) ? "then_branch" : "else_branch", {}); },
       {0}},
      {"Loop", loop, {0, 2}},
      {"Scan", scan_slices},
      {"SequenceEmpty", [](const Call&) { return Value::sequence({}); }},
      {"SequenceConstruct", [](const Call& c) { return Value::sequence(c.values()); }},
      {"SequenceInsert", insert_item, {2}},
      {"SequenceErase", erase_item, {1}},
      {"SequenceAt",
       [](const Call& c) {
         const Values& items = c.value(0).items();
         return items[position_in(c.integer(1), items, 0)];
       },
       {1}},
      {"SequenceLength",
       [](const Call& c) { return host_scalar(DType::Int64, std::ssize(c.value(0).items())); }},
      {"SplitToSequence", split_to_sequence, {1}},
      {"ConcatFromSequence", concat_sequence},
      {"SequenceMap", map_sequence},
      {"Optional", [](const Call& c) { return c.has(0) ? c.value(0) : Value(); }},
      {"OptionalGetElement", [](const Call& c) { return c.value(0); }},
      {"OptionalHasElement",
       [](const Call& c) { return host_scalar(DType::Bool, c.has(0) ? 1.0 : 0.0); }},
  };
}

}  // namespace weft::io::onnx
