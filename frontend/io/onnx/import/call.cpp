#include "frontend/io/onnx/import/call.h"

#include <algorithm>

#include "frontend/io/onnx/tensor_data.h"

namespace weft::io::onnx {

bool Call::has(std::size_t input) const {
  return input < input_count() && step_.inputs[input] != kNoSlot &&
         frame_.slots[step_.inputs[input]].is_present();
}

const Value& Call::value(std::size_t input) const {
  if (!has(input)) fail("it lacks input {}", input);
  return frame_.slots[step_.inputs[input]];
}

Values Call::values(std::size_t first) const {
  Values all;
  for (std::size_t i = first; i < input_count(); ++i) all.push_back(has(i) ? value(i) : Value());
  return all;
}

std::vector<Tensor> Call::tensors(const Values& values) const {
  std::vector<Tensor> all;
  all.reserve(values.size());
  for (const Value& one : values) all.push_back(one.tensor(frame_.device));
  return all;
}

Ints Call::ints(std::size_t input) const {
  Ints all;
  for (const auto array = value(input).read(); const Number element : array->elements) {
    all.push_back(std::get<std::int64_t>(round_to(DType::Int64, element)));
  }
  return all;
}

std::vector<double> Call::reals(std::size_t input) const {
  std::vector<double> all;
  for (const auto array = value(input).read(); const Number element : array->elements) {
    all.push_back(as_real(element));
  }
  return all;
}

Number Call::number(std::size_t input) const {
  const Shape shape = value(input).shape();
  if (shape.numel() != 1) fail("input {} must have one element, but is {}", input, shape);
  return value(input).read()->elements[0];
}

std::int64_t Call::integer(std::size_t input) const {
  return std::get<std::int64_t>(round_to(DType::Int64, number(input)));
}

bool Call::wants(std::size_t output) const {
  return output < output_count() && step_.outputs[output] != kNoSlot;
}

const Attribute& Call::any_attribute(std::string_view name) const {
  const auto found = step_.node.attributes.find(name);
  if (found == step_.node.attributes.end()) fail("it lacks the attribute '{}'", name);
  return found->second;
}

std::int64_t Call::integer(std::string_view name, std::int64_t absent) const {
  return has_attribute(name) ? integer(name) : absent;
}

bool Call::flag(std::string_view name, bool absent) const {
  return has_attribute(name) ? integer(name) != 0 : absent;
}

double Call::real(std::string_view name, double absent) const {
  return has_attribute(name) ? attribute<float>(name) : absent;
}

Ints Call::ints(std::string_view name, Ints absent) const {
  return has_attribute(name) ? attribute<Ints>(name) : std::move(absent);
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  if (!has_attribute(name)) return *choices.begin();
  const auto& given = attribute<std::string>(name);
  if (std::ranges::count(choices, given) == 0) fail("{} '{}' is not supported", name, given);
  return given;
}

DType Call::dtype(std::string_view name, DType absent) const {
  const auto type = static_cast<ElementType>(integer(name, 0));
  return type == ElementType::Undefined ? absent : dtype_of(type);
}

std::int64_t Call::axis(std::int64_t absent, std::size_t rank) const {
  return checked_axis(integer("axis", absent), rank);
}

Ints Call::ints_of(std::string_view name, std::size_t input) const {
  return has(input) ? ints(input) : ints(name);
}

const Block& Call::block(std::string_view body) const {
  const auto found = step_.bodies.find(body);
  if (found == step_.bodies.end()) fail("it lacks the graph '{}'", body);
  return found->second;
}

Values Call::run(std::string_view body, Values inputs) const {
  return run_block(block(body), std::move(inputs), frame_);
}

std::int64_t checked_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis {} is out of range for {} dimensions", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Ints checked_axes(Ints axes, std::size_t rank) {
  std::vector<bool> seen(rank);
  for (std::int64_t& axis : axes) {
    axis = checked_axis(axis, rank);
    if (seen[axis]) fail("axis {} is given twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Ints counting(std::int64_t first, std::int64_t end) {
  Ints all;
  for (std::int64_t i = first; i < end; ++i) all.push_back(i);
  return all;
}

}  // namespace weft::io::onnx
