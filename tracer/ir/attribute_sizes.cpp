#include "tracer/ir/attribute_sizes.h"

#include <algorithm>
#include <cstddef>
#include <variant>
#include "tracer/ir/graph.h"

namespace weft::ir {
namespace {

template <typename T>
bool has_kind(const AttributeSpec& spec) {
  static const std::size_t kKind = Attribute(std::in_place_type<T>).index();
  return spec.kind == kKind;
}

// The integers of a constant attribute, if it holds sizes.
std::optional<std::span<const std::int64_t>> held_sizes(const AttributeSpec& spec,
                                                        const Attribute& attribute) {
  if (!spec.holds_sizes) return std::nullopt;
  if (const auto* size = std::get_if<std::int64_t>(&attribute)) return std::span(size, 1);
  if (const auto* shape = std::get_if<Shape>(&attribute)) return *shape;
  if (const auto* list = std::get_if<Dims>(&attribute)) return *list;
  return std::nullopt;
}

void normalize_attribute(const AttributeSpec& spec, Attribute& attribute) {
  if (const auto* size = std::get_if<Size>(&attribute)) {
    if (size->is_constant() || !spec.holds_sizes) attribute = size->pinned();
  } else if (const auto* sizes = std::get_if<Extents>(&attribute)) {
    if (spec.holds_sizes && !sizes->is_constant()) return;
    const Shape shape = sizes->pinned();
    attribute = has_kind<Shape>(spec) ? Attribute(shape) : Attribute(Dims(shape.to_vector()));
  }
  // In a braced list, a bare 0 or 0.5 becomes a std::int64_t or a double even where a Number is
  // meant.
  if (!has_kind<Number>(spec)) return;
  if (const auto* integer = std::get_if<std::int64_t>(&attribute)) {
    attribute = Number(*integer);
  } else if (const auto* real = std::get_if<double>(&attribute)) {
    attribute = Number(*real);
  }
}

}  // namespace

void separate_sizes(const Op& op, const Attributes& attributes, Key& family,
                    std::vector<std::int64_t>& sizes) {
  family.add(op);
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    if (const auto held = held_sizes(op.attributes[i], attributes[i])) {
      family.add_word(held->size());
      sizes.insert(sizes.end(), held->begin(), held->end());
    } else {
      family.add_attribute(attributes[i]);
    }
  }
}

Attributes take_sizes(const Op& op, const Attributes& attributes, std::span<const Size>& sizes) {
  Attributes result = attributes;
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    const auto held = held_sizes(op.attributes[i], attributes[i]);
    if (!held) continue;
    WEFT_ASSERT(held->size() <= sizes.size());
    const Extents taken(sizes.first(held->size()));
    sizes = sizes.subspan(held->size());
    result[i] = has_kind<std::int64_t>(op.attributes[i]) ? Attribute(taken[0]) : Attribute(taken);
  }
  normalize_attributes(op, result);
  return result;
}

Attributes with_sizes(const Op& op, const Attributes& attributes, std::span<const Size> sizes) {
  Attributes result = take_sizes(op, attributes, sizes);
  WEFT_ASSERT(sizes.empty());
  return result;
}

void normalize_attributes(const Op& op, Attributes& attributes) {
  // The same form as constant() gives, so that the compiler merges equal constants.
  if (op.primitive == Primitive::Constant && attributes.size() == op.attributes.size()) {
    const auto* size = std::get_if<Size>(&attributes.front());
    if (size != nullptr && size->is_constant()) {
      attributes[0] = round_to(std::get<DType>(attributes[1]), size->pinned());
    }
  }
  for (std::size_t i = 0; i < std::min(attributes.size(), op.attributes.size()); ++i) {
    normalize_attribute(op.attributes[i], attributes[i]);
  }
}

Symbols* symbols_in(const Attributes& attributes) {
  for (const Attribute& attribute : attributes) {
    Symbols* symbols = nullptr;
    if (const auto* size = std::get_if<Size>(&attribute)) symbols = size->symbols();
    if (const auto* sizes = std::get_if<Extents>(&attribute)) symbols = sizes->symbols();
    if (const auto* body = std::get_if<Body>(&attribute)) symbols = body->graph().symbols();
    if (symbols != nullptr) return symbols;
  }
  return nullptr;
}

}  // namespace weft::ir
