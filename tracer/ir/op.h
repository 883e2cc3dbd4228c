// An entry of the op table.
#pragma once

#include <weft/dtype.h>
#include <weft/shape.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/base/hash.h"
#include "runtime/types/number.h"
#include "tracer/ir/primitives.h"
#include "tracer/ir/type.h"

namespace weft::ir {

class Builder;
class Graph;
class Value;

// A graph within a node, such as a loop's. It sees only its own inputs, and its sizes belong to the
// Symbols of the graph around it.
class Body {
 public:
  Body() = default;
  explicit Body(Graph graph);

  const Graph& graph() const { return *graph_; }
  Hash hash() const { return hash_; }

  friend bool operator==(const Body& a, const Body& b) { return a.hash_ == b.hash_; }

 private:
  std::shared_ptr<const Graph> graph_;
  Hash hash_;
};

// What shapes an op's code, as opposed to the numbers that it runs on. An attribute named `shape`
// is a Shape, other lists are Dims, `dtype` is a DType, and a lone integer is a std::int64_t.
//
// One that holds sizes is a Size or Extents instead, but only while some of them are not constant.
using Attribute = std::variant<bool, std::int64_t, double, Number, DType, Shape, Dims, std::string,
                               Size, Extents, Body>;
using Attributes = std::vector<Attribute>;

// The sizes that an attribute holds, in either form.
Size as_size(const Attribute& attribute);
Extents as_extents(const Attribute& attribute);

// A reference to the alternative T, or for Size and Extents the value of either form.
template <typename T>
decltype(auto) attribute_as(const Attribute& attribute) {
  if constexpr (std::same_as<T, Size>) {
    return as_size(attribute);
  } else if constexpr (std::same_as<T, Extents>) {
    return as_extents(attribute);
  } else {
    return std::get<T>(attribute);
  }
}

// The names of an op's inputs or outputs. Maps (name, index) to a position and back.
class ArgTuple {
 public:
  enum class Arity : std::uint8_t { One, Optional, Variadic };
  struct Arg {
    Arg(const char* arg_name, Arity arg_arity = Arity::One) : name(arg_name), arity(arg_arity) {}
    std::string name;
    Arity arity;
  };

  ArgTuple() = default;
  // Optional arguments come last and are given from the left. At most one is variadic.
  ArgTuple(std::initializer_list<Arg> args) : args_(args) {}

  // Whether a call may have `count` arguments.
  bool accepts(std::size_t count) const;
  // Where (name, index) stands in a call with `count` arguments, if it is there.
  std::optional<std::size_t> position(std::string_view name, std::size_t index,
                                      std::size_t count) const;
  // "weight", or "tensors[2]".
  std::string name_of(std::size_t position, std::size_t count) const;

 private:
  std::size_t count_of(Arity arity) const;
  // How many of a call's `count` arguments `arg` takes, when it stands at `start`.
  std::size_t width(const Arg& arg, std::size_t start, std::size_t count) const;

  std::vector<Arg> args_;
};

struct AttributeSpec {
  std::string name;
  std::size_t kind;  // The index of its alternative in Attribute, when it is constant.
  // Whether it is a size, or a list of sizes, which may vary among the calls that a program serves.
  bool holds_sizes = false;
};

template <typename T>
AttributeSpec attribute(const char* name) {
  return {name, Attribute(std::in_place_type<T>).index()};
}

// `T` is std::int64_t, Shape or Dims.
template <typename T>
AttributeSpec size_attribute(const char* name) {
  return {name, attribute<T>(name).kind, true};
}

// Those of the table live as long as the process, and those of graph_op() as long as an OpRef.
struct Op {
  std::string op_type_name;
  ArgTuple inputs;
  ArgTuple outputs;
  std::vector<AttributeSpec> attributes;

  // A primitive has a shape rule, which throws Error on operands that it cannot take. A composite
  // may have one.
  std::optional<Primitive> primitive;
  std::function<std::vector<Type>(std::span<const Type>, const Attributes&)> infer;

  // A composite has a definition in terms of other ops, which otherwise gives its shapes.
  std::function<std::vector<Value>(Builder&, std::span<const Value>, const Attributes&)> define;

  // Whether a back end may take this composite whole, as a call. Where none does, its definition
  // runs, which must have no check.
  bool claimable = false;

  // Only for an op that was made from a graph: itself, and its name without the hash, which is
  // never freed.
  std::weak_ptr<const Op> self;
  std::string_view label;
  // Only for an op with a shape rule: whether it is a Check, or expands to some.
  bool has_checks = false;

  // The position of the attribute `name`.
  std::size_t attribute_index(std::string_view name) const;
};

using OpRef = std::shared_ptr<const Op>;

inline bool is_claimable(const Op& op) { return op.claimable; }

// The op's name for people, without any hash. The text is never freed.
inline std::string_view base_name(const Op& op) {
  return op.label.empty() ? op.op_type_name : op.label;
}

}  // namespace weft::ir
