#include "tracer/ir/op.h"

#include <algorithm>

#include "runtime/base/check.h"

namespace weft::ir {

Size as_size(const Attribute& attribute) {
  const auto* constant = std::get_if<std::int64_t>(&attribute);
  return constant != nullptr ? *constant : std::get<Size>(attribute);
}

Extents as_extents(const Attribute& attribute) {
  if (const auto* shape = std::get_if<Shape>(&attribute)) return *shape;
  if (const auto* list = std::get_if<Dims>(&attribute)) return *list;
  return std::get<Extents>(attribute);
}

std::size_t ArgTuple::count_of(Arity arity) const {
  return static_cast<std::size_t>(std::ranges::count(args_, arity, &Arg::arity));
}

std::size_t ArgTuple::width(const Arg& arg, std::size_t start, std::size_t count) const {
  switch (arg.arity) {
    case Arity::One: return 1;
    case Arity::Optional: return start < count ? 1 : 0;
    case Arity::Variadic: break;
  }
  return count - count_of(Arity::One);
}

bool ArgTuple::accepts(std::size_t count) const {
  return count >= count_of(Arity::One) && (count <= args_.size() || count_of(Arity::Variadic) > 0);
}

std::optional<std::size_t> ArgTuple::position(std::string_view name, std::size_t index,
                                              std::size_t count) const {
  if (!accepts(count)) return std::nullopt;
  std::size_t start = 0;
  for (const Arg& arg : args_) {
    const std::size_t taken = width(arg, start, count);
    if (arg.name == name && index < taken) return start + index;
    start += taken;
  }
  return std::nullopt;
}

std::string ArgTuple::name_of(std::size_t position, std::size_t count) const {
  WEFT_ASSERT(accepts(count));
  std::size_t start = 0;
  for (const Arg& arg : args_) {
    const std::size_t taken = width(arg, start, count);
    if (position < start + taken) {
      return arg.arity == Arity::Variadic ? format_text("{}[{}]", arg.name, position - start)
                                          : arg.name;
    }
    start += taken;
  }
  fail_internal(format_text("a call with {} arguments has none at {}", count, position));
}

std::size_t Op::attribute_index(std::string_view name) const {
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    if (attributes[i].name == name) return i;
  }
  fail_internal(format_text("{} has no attribute '{}'", op_type_name, name));
}

}  // namespace weft::ir
