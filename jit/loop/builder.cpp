#include "jit/loop/builder.h"

#include <algorithm>
#include <utility>

#include "runtime/base/check.h"

namespace weft::loop {

Builder::Builder(std::string name, int threads) : scopes_(1) {
  kernel_.name = std::move(name);
  kernel_.threads = threads;
}

int Builder::add_parameter(Parameter::Kind kind, DType dtype, const std::string& name) {
  const auto position = static_cast<int>(kernel_.parameters.size());
  kernel_.parameters.push_back({kind, dtype, format_text("{}{}", name, position)});
  return position;
}

int Builder::add_shared_array(DType dtype, std::int32_t size) {
  kernel_.shared_arrays.push_back({dtype, size});
  return static_cast<int>(kernel_.shared_arrays.size()) - 1;
}

Id Builder::literal(DType dtype, Number value) {
  const DType wide = compute_type(dtype);
  return convert(
      pure({.opcode = Opcode::Literal, .type = {wide}, .literal = round_to(dtype, value)}), dtype);
}

Id Builder::parameter_value(int parameter) {
  return pure({Opcode::Parameter, {kernel_.parameters[parameter].dtype}, {}, parameter});
}

Id Builder::task() { return pure({Opcode::Task, {DType::Int32}}); }
Id Builder::thread() { return pure({Opcode::Thread, {DType::Int32}}); }

Id Builder::apply(Opcode opcode, std::vector<Id> operands) {
  if (const auto folded = fold(opcode, operands)) return *folded;
  Type result = type(operands.back());
  for (const Id operand : operands) result.lanes = std::max(result.lanes, type(operand).lanes);
  for (Id& operand : operands) operand = splat(operand, result.lanes);
  if (opcode >= Opcode::Equal && opcode <= Opcode::LessEqual) result.dtype = DType::Bool;
  return pure({opcode, result, std::move(operands)});
}

Id Builder::or_nan(Id condition, Id value) {
  if (!is_floating_point(type(value).dtype)) return condition;
  return apply(Opcode::Or, {condition, apply(Opcode::NotEqual, {value, value})});
}

std::optional<std::int64_t> Builder::integer_literal(Id id) const {
  const Instruction& instruction = kernel_.instructions[id];
  const auto* value = std::get_if<std::int64_t>(&instruction.literal);
  if (instruction.opcode != Opcode::Literal || value == nullptr) return std::nullopt;
  return *value;
}

// The identities that index arithmetic meets all the time. Reals are left alone.
std::optional<Id> Builder::fold(Opcode opcode, const std::vector<Id>& operands) {
  if (operands.size() != 2) return std::nullopt;
  const Id a = operands[0];
  const Id b = operands[1];
  const auto left = integer_literal(a);
  const auto right = integer_literal(b);
  switch (opcode) {
    case Opcode::Add:
      if (left == 0) return b;
      if (right == 0) return a;
      break;
    case Opcode::Mul:
      if (left == 0 || right == 1) return a;
      if (right == 0 || left == 1) return b;
      break;
    case Opcode::IndexDiv:
      if (left == 0 || right == 1) return a;
      break;
    case Opcode::IndexRem:
      if (left == 0 || right == 1) return literal(type(a).dtype, std::int64_t{0});
      break;
    default: break;
  }
  return std::nullopt;
}

Id Builder::convert(Id value, DType dtype) {
  const Type from = type(value);
  if (from.dtype == dtype) return value;
  if ((is_half(from.dtype) && dtype != DType::Float32) ||
      (is_half(dtype) && from.dtype != DType::Float32)) {
    value = convert(value, DType::Float32);
  }
  return pure({Opcode::Convert, {dtype, from.lanes}, {value}});
}

Id Builder::splat(Id value, int lanes) {
  if (type(value).lanes == lanes) return value;
  WEFT_ASSERT(type(value).lanes == 1);
  return pure({Opcode::Splat, {type(value).dtype, lanes}, {value}});
}

Id Builder::ramp(Id first, int lanes) {
  return lanes == 1 ? first : pure({Opcode::Ramp, {type(first).dtype, lanes}, {first}});
}

Id Builder::extract(Id value, int first_lane, int lanes) {
  if (type(value).lanes == 1) return value;
  return pure({Opcode::Extract, {type(value).dtype, lanes}, {value}, first_lane});
}

Id Builder::read_memory(Instruction instruction, std::optional<Id> mask) {
  const Parameter& pointer = kernel_.parameters[instruction.index];
  instruction.type.dtype = pointer.dtype;
  if (mask) instruction.operands.push_back(*mask);
  if (pointer.kind == Parameter::Kind::WritePointer) return ordered(std::move(instruction));
  return pure(std::move(instruction), scopes_.back().guard);
}

Id Builder::load(int parameter, Id offset, int lanes, std::optional<Id> mask) {
  return read_memory({Opcode::Load, {.lanes = lanes}, {offset}, parameter}, mask);
}

Id Builder::load_strided(int parameter, Id offset, int lanes, std::int64_t stride,
                         std::optional<Id> mask) {
  if (stride == 1) return load(parameter, offset, lanes, mask);
  return read_memory({Opcode::LoadStrided, {.lanes = lanes}, {offset}, parameter, stride}, mask);
}

Id Builder::load_close(int parameter, Id base, Id offsets, Id count,
                       std::optional<std::int64_t> step, std::optional<Id> mask) {
  const Opcode opcode = step ? Opcode::LoadAscending : Opcode::LoadNearby;
  return read_memory({opcode, type(offsets), {base, offsets, count}, parameter, step.value_or(0)},
                     mask);
}

void Builder::store_strided(int parameter, Id offset, Id value, std::int64_t stride,
                            std::optional<Id> mask) {
  if (stride == 1) return store(parameter, offset, value, mask);
  Instruction instruction{Opcode::StoreStrided, type(value), {offset, value}, parameter, stride};
  if (mask) instruction.operands.push_back(*mask);
  ordered(std::move(instruction));
}

void Builder::store(int parameter, Id offset, Id value, std::optional<Id> mask) {
  Instruction instruction{Opcode::Store, type(value), {offset, value}, parameter};
  if (mask) instruction.operands.push_back(*mask);
  ordered(std::move(instruction));
}

void Builder::stream(int parameter, Id offset, Id value) {
  ordered({Opcode::Stream, type(value), {offset, value}, parameter});
}

void Builder::prefetch(int parameter, Id offset, std::int64_t level) {
  ordered({Opcode::Prefetch, {kernel_.parameters[parameter].dtype}, {offset}, parameter, level});
}

Id Builder::shared_load(int array, Id offset, int lanes) {
  return ordered(
      {Opcode::SharedLoad, {kernel_.shared_arrays[array].dtype, lanes}, {offset}, array});
}

void Builder::shared_store(int array, Id offset, Id value) {
  ordered({Opcode::SharedStore, type(value), {offset, value}, array});
}

void Builder::transpose(int array, int columns) {
  ordered({Opcode::Transpose, {kernel_.shared_arrays[array].dtype, columns}, {}, array});
}

void Builder::barrier() { ordered({Opcode::Barrier}); }

Id Builder::shuffle(Id value, Id lane) {
  return ordered({Opcode::Shuffle, type(value), {value, lane}});
}

Id Builder::variable(Id initial) { return ordered({Opcode::Variable, type(initial), {initial}}); }
Id Builder::read(Id variable) { return ordered({Opcode::Read, type(variable), {variable}}); }

void Builder::assign(Id variable, Id value) {
  ordered({Opcode::Assign, type(variable), {variable, splat(value, type(variable).lanes)}});
}

void Builder::loop(Id begin, Id end, Id step, int unroll, const std::function<void(Id)>& body) {
  const Id counter = create({Opcode::For, type(begin), {begin, end, step}, unroll}, scopes_.size());
  scopes_.push_back({.guard = scopes_.back().guard});
  body(counter);
  close_scope(counter);
}

void Builder::when(Id condition, const std::function<void()>& body, bool is_likely) {
  const Id conditional = create({Opcode::If, {}, {condition}, is_likely ? 1 : 0}, scopes_.size());
  scopes_.push_back({.guard = scopes_.size()});
  body();
  close_scope(conditional);
}

// The owner joins its own block last, after whatever was hoisted out of it.
void Builder::close_scope(Id owner) {
  kernel_.instructions[owner].body = std::move(scopes_.back().body);
  scopes_.pop_back();
  scopes_.back().body.push_back(owner);
}

Id Builder::create(Instruction instruction, std::size_t depth) {
  kernel_.instructions.push_back(std::move(instruction));
  depths_.push_back(depth);
  return static_cast<Id>(depths_.size()) - 1;
}

Id Builder::pure(Instruction instruction, std::size_t min_depth) {
  std::size_t depth = min_depth;
  for (const Id operand : instruction.operands) depth = std::max(depth, depths_[operand]);
  WEFT_ASSERT(depth < scopes_.size());
  Scope& scope = scopes_[depth];
  const auto [entry, is_new] = scope.known.try_emplace(
      Key{instruction.opcode, instruction.type.dtype, instruction.type.lanes, instruction.operands,
          instruction.index, to_word(instruction.literal)});
  if (is_new) {
    entry->second = create(std::move(instruction), depth);
    scope.body.push_back(entry->second);
  }
  return entry->second;
}

Id Builder::ordered(Instruction instruction) {
  const Id id = create(std::move(instruction), scopes_.size() - 1);
  scopes_.back().body.push_back(id);
  return id;
}

Kernel Builder::finish() && {
  kernel_.body = std::move(scopes_.front().body);
  return std::move(kernel_);
}

}  // namespace weft::loop
