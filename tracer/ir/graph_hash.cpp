#include "tracer/ir/graph_hash.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <variant>

namespace weft::ir {
namespace {

struct AddAttribute {
  Key& key;

  void operator()(bool flag) const { key.add_word(flag ? 1 : 0); }
  void operator()(std::int64_t integer) const { key.add_word(static_cast<std::uint64_t>(integer)); }
  void operator()(double real) const { key.add_word(std::bit_cast<std::uint64_t>(real)); }
  void operator()(const Number& number) const {
    key.add_word(number.index());
    std::visit(*this, number);
  }
  void operator()(DType dtype) const { key.add_word(static_cast<std::uint64_t>(dtype)); }
  void operator()(const Shape& shape) const { key.add(shape); }
  void operator()(const Dims& dims) const { key.add(dims); }
  void operator()(const std::string& text) const { key.add_text(text); }
  void operator()(Size size) const { key.add_word(size.fingerprint()); }
  void operator()(const Extents& sizes) const { key.add(sizes); }
  void operator()(const Body& body) const { key.add(body.hash()); }
};

}  // namespace

void Key::add_text(std::string_view text) {
  add_word(text.size());
  // Whole words apart from the rest, because a copy of a constant size is one instruction.
  std::uint64_t word = 0;
  for (; text.size() >= sizeof(word); text.remove_prefix(sizeof(word))) {
    std::memcpy(&word, text.data(), sizeof(word));
    add_word(word);
  }
  word = 0;
  for (const char letter : text) word = word << 8 | static_cast<unsigned char>(letter);
  add_word(word);
}

void Key::add_attribute(const Attribute& attribute) {
  add_word(attribute.index());
  std::visit(AddAttribute{*this}, attribute);
}

void Key::add(const Attributes& attributes) {
  add_word(attributes.size());
  for (const Attribute& attribute : attributes) add_attribute(attribute);
}

void Key::grow() {
  const std::size_t count = size();
  std::vector<std::uint64_t> larger(2 * count);
  std::ranges::copy(words_, larger.begin());
  words_ = spilled_ = std::move(larger);
  truncate(count);
}

Hash hash_of(const Graph& graph) {
  Key key;
  // Inputs may be added between nodes, so values are numbered afresh, inputs first.
  std::vector<std::uint64_t> numbers(graph.value_count());
  std::uint64_t next_number = 0;
  const auto define = [&](const std::vector<ValueId>& values) {
    key.add_word(values.size());
    for (const ValueId value : values) {
      numbers[value] = next_number++;
      key.add(graph.type(value));
    }
  };
  const auto use = [&](const std::vector<ValueId>& values) {
    key.add_word(values.size());
    for (const ValueId value : values) key.add_word(numbers[value]);
  };

  define(graph.inputs());
  key.add_word(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    key.add(*node.op);
    key.add(node.attributes);
    use(node.inputs);
    define(node.outputs);
  }
  use(graph.outputs());
  return key.hash();
}

}  // namespace weft::ir
