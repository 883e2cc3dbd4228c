// Writes the loop IR. Equal pure instructions are written once, in the outermost loop that has
// their operands, so neither a schedule nor an emitter has to think about invariants.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "jit/loop/loop_ir.h"

namespace weft::loop {

class Builder {
 public:
  Builder(std::string name, int threads);

  Type type(Id id) const { return kernel_.instructions[id].type; }

  // The name gets a number. Returns the parameter's position.
  int add_parameter(Parameter::Kind kind, DType dtype, const std::string& name);
  int add_shared_array(DType dtype, std::int32_t size);

  Id literal(DType dtype, Number value);
  Id parameter_value(int parameter);
  Id task();
  Id thread();

  // Arithmetic, comparison or selection. Scalar operands are splatted to meet vector ones.
  Id apply(Opcode opcode, std::vector<Id> operands);
  Id add(Id a, Id b) { return apply(Opcode::Add, {a, b}); }
  Id sub(Id a, Id b) { return apply(Opcode::Sub, {a, b}); }
  Id mul(Id a, Id b) { return apply(Opcode::Mul, {a, b}); }
  Id less(Id a, Id b) { return apply(Opcode::Less, {a, b}); }
  Id select(Id condition, Id a, Id b) { return apply(Opcode::Select, {condition, a, b}); }
  // As the primitives of these names: NaN wins. They take half types, and have nothing to round.
  Id maximum(Id a, Id b) { return select(or_nan(less(widen(b), widen(a)), widen(a)), a, b); }
  Id minimum(Id a, Id b) { return select(or_nan(less(widen(a), widen(b)), widen(a)), a, b); }
  Id dot_pairs(Id sums, Id a, Id b) { return pure({Opcode::DotPairs, type(sums), {sums, a, b}}); }
  Id convert(Id value, DType dtype);
  Id splat(Id value, int lanes);
  Id ramp(Id first, int lanes);
  // A scalar counts as a vector of equal lanes.
  Id extract(Id value, int first_lane, int lanes);
  Id interleave(Id a, Id b) {
    return pure({Opcode::Interleave, {type(a).dtype, 2 * type(a).lanes}, {a, b}});
  }
  Id reinterpret(Id value, Type as) { return pure({Opcode::Reinterpret, as, {value}}); }
  Id look_up(Id table, Id words) { return pure({Opcode::LookUp, type(words), {table, words}}); }

  Id load(int parameter, Id offset, int lanes, std::optional<Id> mask);
  void store(int parameter, Id offset, Id value, std::optional<Id> mask);
  // A stride of 1 gives a plain Load or Store.
  Id load_strided(int parameter, Id offset, int lanes, std::int64_t stride, std::optional<Id> mask);
  void store_strided(int parameter, Id offset, Id value, std::int64_t stride,
                     std::optional<Id> mask);
  // LoadAscending if there is a `step`, or else LoadNearby.
  Id load_close(int parameter, Id base, Id offsets, Id count, std::optional<std::int64_t> step,
                std::optional<Id> mask);
  void stream(int parameter, Id offset, Id value);
  void prefetch(int parameter, Id offset, std::int64_t level = 2);
  Id shared_load(int array, Id offset, int lanes);
  void shared_store(int array, Id offset, Id value);
  void transpose(int array, int columns);
  void barrier();
  Id arrive(Id group, Id count) { return ordered({Opcode::Arrive, {DType::Bool}, {group, count}}); }
  Id shuffle(Id value, Id lane);

  Id variable(Id initial);
  Id read(Id variable);
  void assign(Id variable, Id value);

  // Loads leave a loop when they can, so an address that does not depend on the loop's counter
  // must be valid even if the loop never runs. They never leave a conditional.
  void loop(Id begin, Id end, Id step, int unroll, const std::function<void(Id)>& body);
  void when(Id condition, const std::function<void()>& body, bool is_likely = false);

  Kernel finish() &&;

 private:
  using Key = std::tuple<Opcode, DType, int, std::vector<Id>, std::int32_t, std::uint64_t>;
  struct Scope {
    std::vector<Id> body;
    std::map<Key, Id> known;
    // The innermost conditional that this scope is, or is in.
    std::size_t guard = 0;
  };

  Id widen(Id value) { return convert(value, compute_type(type(value).dtype)); }
  Id or_nan(Id condition, Id value);
  std::optional<std::int64_t> integer_literal(Id id) const;
  std::optional<Id> fold(Opcode opcode, const std::vector<Id>& operands);
  Id create(Instruction instruction, std::size_t depth);
  Id pure(Instruction instruction, std::size_t min_depth = 0);
  Id read_memory(Instruction instruction, std::optional<Id> mask);
  Id ordered(Instruction instruction);
  void close_scope(Id owner);

  Kernel kernel_;
  std::vector<Scope> scopes_;
  std::vector<std::size_t> depths_;  // Of each instruction's scope.
};

}  // namespace weft::loop
