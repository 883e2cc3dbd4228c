#include "tracer/ops/common/definition.h"

#include <algorithm>
#include <utility>

#include "tracer/ir/shape_rules.h"

namespace weft::ir::ops {

Value Call::operator[](std::string_view input) const {
  const auto position = op_.inputs.position(input, 0, inputs_.size());
  return position ? inputs_[*position] : Value();
}

std::vector<Value> Call::list(std::string_view input) const {
  std::vector<Value> values;
  while (const auto position = op_.inputs.position(input, values.size(), inputs_.size())) {
    values.push_back(inputs_[*position]);
  }
  return values;
}

Value Call::real(std::string_view input) const {
  const Value value = (*this)[input];
  if (!is_floating_point(value.dtype())) {
    refuse("{} must be floating-point, but is {}", input, value.dtype());
  }
  return value;
}

Value Call::numeric(std::string_view input) const {
  const Value value = (*this)[input];
  if (value.dtype() == DType::Bool) refuse("{} must be a number, but is bool", input);
  return value;
}

Value Call::typed_like(std::string_view model, std::string_view input) const {
  const Value value = (*this)[input];
  if (const DType dtype = (*this)[model].dtype(); value.dtype() != dtype) {
    refuse("{} is {}, but {} is {}; convert one of them with to()", model, dtype, input,
           value.dtype());
  }
  return value;
}

std::int64_t Call::wrap_dim(std::int64_t dim, std::size_t rank) const {
  const auto count = std::max<std::int64_t>(static_cast<std::int64_t>(rank), 1);
  if (dim < -count || dim >= count) {
    refuse("dimension {} is out of range for a tensor of rank {}; expected {} to {}", dim, rank,
           -count, count - 1);
  }
  return dim < 0 ? dim + count : dim;
}

Dims Call::sizes(std::string_view attribute, std::size_t count, std::int64_t least) const {
  return extents(attribute, count, least).pinned().to_vector();
}

Extents Call::extents(std::string_view attribute, std::size_t count, std::int64_t least) const {
  const Extents given = get<Extents>(attribute);
  if (given.size() != 1 && given.size() != count) {
    refuse("{} must be one number, or one for each of the {} spatial dimensions, but is {}",
           attribute, count, given);
  }
  if (std::ranges::any_of(given, [&](Size size) { return size < least; })) {
    refuse("{} must be at least {}, but is {}", attribute, least, given);
  }
  if (std::ranges::any_of(given, [](Size size) { return size > shape_rules::kMaxWindowSetting; })) {
    refuse("{} must be at most {}, but is {}", attribute, shape_rules::kMaxWindowSetting, given);
  }
  Extents result = given;
  while (result.size() < count) result.push_back(given[0]);
  return result;
}

void Call::expect_broadcastable() const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    for (std::size_t j = i + 1; j < inputs_.size(); ++j) {
      if (broadcast_shapes(inputs_[i].shape(), inputs_[j].shape())) continue;
      refuse("{} {} and {} {} do not broadcast: counted from the end, sizes must be equal or 1",
             op_.inputs.name_of(i, inputs_.size()), inputs_[i].shape(),
             op_.inputs.name_of(j, inputs_.size()), inputs_[j].shape());
    }
  }
}

void Table::add(std::string name, ArgTuple inputs, std::vector<AttributeSpec> attributes,
                std::function<Value(const Call&)> definition) {
  add(std::move(name), std::move(inputs), {"output"}, std::move(attributes),
      [single = std::move(definition)](const Call& call) { return std::vector{single(call)}; });
}

void Table::add(std::string name, ArgTuple inputs, ArgTuple outputs,
                std::vector<AttributeSpec> attributes,
                std::function<std::vector<Value>(const Call&)> definition) {
  Op& op = ops_.emplace_back();
  op.op_type_name = std::move(name);
  op.inputs = std::move(inputs);
  op.outputs = std::move(outputs);
  op.attributes = std::move(attributes);
  // By position, since entries move while the table grows.
  op.define = [this, position = ops_.size() - 1, body = std::move(definition)](
                  Builder& builder, std::span<const Value> operands, const Attributes& values) {
    return body(Call(ops_[position], builder, operands, values));
  };
}

}  // namespace weft::ir::ops
