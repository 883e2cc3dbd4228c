// Writing and calling the routines of generated products, whose sizes are all arguments.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "jit/cpu/emitter.h"
#include "jit/loop/builder.h"

namespace weft::cpu {

class RoutineBuilder : public loop::Builder {
 public:
  using Id = loop::Id;

  explicit RoutineBuilder(std::string name) : Builder(std::move(name), 1) {}

  // Each of these adds a parameter.
  int input(DType dtype, const char* name) { return add_parameter(Kind::ReadPointer, dtype, name); }
  int output(DType dtype, const char* name) {
    return add_parameter(Kind::WritePointer, dtype, name);
  }
  int table(const char* name) { return input(DType::Int64, name); }
  Id number(const char* name) {
    return parameter_value(add_parameter(Kind::Value, DType::Int64, name));
  }

  Id index(std::int64_t value) { return literal(DType::Int64, value); }
  Id task_index() { return convert(task(), DType::Int64); }
  Id plus(Id a, std::int64_t b) { return add(a, index(b)); }
  Id times(Id a, std::int64_t b) { return mul(a, index(b)); }
  // `unit` is a power of two.
  Id round_down(Id a, std::int64_t unit) { return apply(loop::Opcode::And, {a, index(-unit)}); }
  Id entry(int table, Id position) { return load(table, position, 1, {}); }
  Id zeros(DType dtype, int lanes) { return splat(literal(dtype, 0.0), lanes); }

  // The mask of the first `count` lanes.
  Id first_lanes(Id count, int lanes) {
    return less(ramp(literal(DType::Int32, std::int64_t{0}), lanes), convert(count, DType::Int32));
  }

  Id sum_of_lanes(Id vector) {
    for (int half = type(vector).lanes / 2; half > 0; half /= 2)
      vector = add(extract(vector, 0, half), extract(vector, half, half));
    return vector;
  }

  // Writes `body` twice: for when `number` is not 0, and for when it is.
  void either(Id number, const std::function<void(bool)>& body) {
    const Id condition = convert(number, DType::Bool);
    when(condition, [&] { body(true); });
    when(apply(loop::Opcode::Not, {condition}), [&] { body(false); });
  }

  // Covers `count` elements with `body(first, mask)`. Only a last part of a vector has a mask.
  void for_each_vector(Id count, int lanes,
                       const std::function<void(Id, std::optional<Id>)>& body) {
    const Id whole = round_down(count, lanes);
    loop(index(0), whole, index(lanes), 0, [&](Id first) { body(first, std::nullopt); });
    when(less(whole, count), [&] { body(whole, first_lanes(sub(count, whole), lanes)); });
  }

 private:
  using Kind = loop::Parameter::Kind;
};

// Runs tasks 0 to `tasks` of a routine, with pointers and integers as its arguments.
template <typename... Arguments>
void call_routine(KernelFunction routine, std::int64_t tasks, Arguments... arguments) {
  const auto word = []<typename T>(T value) {
    if constexpr (std::is_pointer_v<T>) {
      return std::bit_cast<std::uint64_t>(value);
    } else {
      return static_cast<std::uint64_t>(value);
    }
  };
  const std::array words = {word(arguments)...};
  routine(words.data(), 0, static_cast<std::int32_t>(tasks));
}

}  // namespace weft::cpu
