// Reads what printer.cpp writes, and verifies each node as it goes.
#include <algorithm>
#include <concepts>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>

#include "runtime/base/check.h"
#include "runtime/types/sizes.h"
#include "tracer/ir/origin.h"
#include "tracer/ir/spelling.h"
#include "tracer/text/saved_ir.h"
#include "tracer/text/scanner.h"

namespace weft::ir {
namespace {

// Shape rules take time quadratic in the rank.
constexpr std::size_t kMaxRank = 256;
// Bounds the reader's recursion, and the compiler's.
constexpr int kMaxNesting = 16;

const Op* find_primitive(std::string_view name) {
  static const auto* const by_name = [] {
    auto* made = new std::map<std::string_view, const Op*>;
    for (int i = 0; i <= static_cast<int>(Primitive::Check); ++i) {
      const Op& op = primitive_op(static_cast<Primitive>(i));
      made->emplace(op.op_type_name, &op);
    }
    return made;
  }();
  const auto found = by_name->find(name);
  return found == by_name->end() ? nullptr : found->second;
}

// Calls `read_item` for each item of a list with commas, which `close` ends.
template <typename ReadItem>
void read_items(Scanner& in, char open, char close, const ReadItem& read_item) {
  in.expect(open);
  if (in.accept(close)) return;
  do {
    read_item();
  } while (in.accept(','));
  if (!in.accept(close)) in.fail_expecting(format_text("',' or '{}'", close));
}

void read(Scanner& in, std::int64_t& integer) { integer = in.integer(); }
void read(Scanner& in, double& real) { real = as_real(in.number()); }
void read(Scanner& in, Number& number) { number = in.number(); }
void read(Scanner& in, std::string& text) { text = in.string(); }

void read(Scanner& in, bool& flag) {
  flag = in.accept("true");
  if (!flag && !in.accept("false")) in.fail_expecting("true or false");
}

void read(Scanner& in, DType& dtype) {
  for (int i = static_cast<int>(DType::Float64); i >= 0; --i) {
    dtype = static_cast<DType>(i);
    if (in.accept(to_string(dtype))) return;
  }
  in.fail_expecting("a dtype");
}

void read(Scanner& in, IntegerList& list) {
  read_items(in, '[', ']', [&] { list.push_back(in.integer()); });
}

void read(Scanner& in, TensorType& type) {
  const std::size_t start = in.position();
  read(in, type.dtype);
  read(in, type.shape);
  if (type.rank() > kMaxRank) {
    in.fail_at(start, format_text("a value has at most {} dimensions", kMaxRank));
  }
  if (const auto fault = fault_in_sizes(type.shape, type.dtype)) in.fail_at(start, *fault);
}

template <std::size_t Kind = 0>
Attribute read_attribute(Scanner& in, std::size_t kind) {
  // The alternatives from Size on have symbols.
  if constexpr (!std::same_as<std::variant_alternative_t<Kind + 1, Attribute>, Size>) {
    if (kind != Kind) return read_attribute<Kind + 1>(in, kind);
  }
  Attribute attribute(std::in_place_index<Kind>);
  read(in, std::get<Kind>(attribute));
  return attribute;
}

// `{name=value, ...}`, if it is there. `read_value` returns false for a name that `owner` lacks.
template <typename ReadValue>
void read_fields(Scanner& in, std::string_view owner, const ReadValue& read_value) {
  if (!in.at('{')) return;
  std::vector<std::string_view> seen;
  read_items(in, '{', '}', [&] {
    const std::size_t start = in.position();
    const std::string_view name = in.word("an attribute's name");
    if (std::ranges::count(seen, name) > 0) {
      in.fail_at(start, format_text("'{}' is given twice", name));
    }
    seen.push_back(name);
    in.expect('=');
    if (!read_value(name)) {
      in.fail_at(start, format_text("{} has no attribute '{:.40}'", owner, name));
    }
  });
}

Signature read_settings(Scanner& in) {
  // The format's defaults, which do not follow Weft's.
  Signature signature{.device = Device::cpu(),
                      .tf32 = {.convolution = true, .matmul = false},
                      .generic_sizes = false,
                      .repeated = true};
  read_fields(in, "a program", [&](std::string_view name) {
    if (name == "device") {
      const std::size_t start = in.position();
      const std::string device = in.string();
      try {
        signature.device = Device(device);
      } catch (const Error&) {
        in.fail_at(start, R"(expected the device "cpu" or "cuda:N")");
      }
      return true;
    }
    bool* flag = name == "tf32_convolution" ? &signature.tf32.convolution
                 : name == "tf32_matmul"    ? &signature.tf32.matmul
                 : name == "generic_sizes"  ? &signature.generic_sizes
                 : name == "repeated"       ? &signature.repeated
                                            : nullptr;
    if (flag != nullptr) read(in, *flag);
    return flag != nullptr;
  });
  return signature;
}

class GraphReader {
 public:
  // Bodies may nest `nesting` deep.
  GraphReader(Scanner& in, Signature signature, std::span<const Op* const> composites, int nesting)
      : in_(in), composites_(composites), nesting_(nesting), signature_(std::move(signature)) {}

  SavedProgram run() && {
    in_.expect("graph");
    read_items(in_, '(', ')', [&] { read_input(); });
    in_.expect('{');
    while (!in_.accept("return")) read_node();
    if (!in_.at('}')) {
      do {
        read_output();
      } while (in_.accept(','));
    }
    in_.expect('}');
    return {std::move(graph_), std::move(signature_)};
  }

 private:
  struct Definition {
    std::size_t position = 0;
    std::string_view name;
    TensorType type;
  };

  Definition read_definition() {
    Definition definition{in_.position(), in_.value_name()};
    in_.expect(':');
    read(in_, definition.type);
    return definition;
  }

  void define(const Definition& definition, ValueId value) {
    if (!values_.emplace(definition.name, value).second) {
      in_.fail_at(definition.position, format_text("{:.40} is defined twice", definition.name));
    }
  }

  ValueId read_use() {
    const std::size_t start = in_.position();
    const std::string_view name = in_.value_name();
    const auto found = values_.find(name);
    if (found == values_.end()) {
      in_.fail_at(start, format_text("{:.40} is used before it is defined", name));
    }
    return found->second;
  }

  void read_input() {
    const Definition input = read_definition();
    define(input, graph_.add_input(input.type));
    const std::size_t start = in_.position();
    if (in_.accept("number")) {
      if (input.type != TensorType{DType::Int64, {}} &&
          input.type != TensorType{DType::Float64, {}}) {
        in_.fail_at(start, format_text("a number is int64[] or float64[], not {}", input.type));
      }
      signature_.inputs.emplace_back();
      return;
    }
    Layout layout = Layout::row_major(input.type.rank());
    if (in_.accept("layout")) {
      const Dims dimensions = std::exchange(layout.order, {});
      read(in_, layout.order);
      if (!std::ranges::is_permutation(layout.order, dimensions)) {
        in_.fail_at(start, format_text("{} is not an order of {} dimensions", layout.order,
                                       dimensions.size()));
      }
    }
    signature_.inputs.emplace_back(std::move(layout));
  }

  const Op& read_op() {
    const std::size_t start = in_.position();
    const std::string name = in_.name("an op or 'return'");
    if (const Op* primitive = find_primitive(name)) return *primitive;
    const auto composite = std::ranges::find(composites_, name, &Op::op_type_name);
    if (composite != composites_.end()) return **composite;
    in_.fail_at(start, format_text("{:.40} is not a primitive that this release of Weft knows",
                                   name_text(name)));
  }

  Attribute read_body() {
    const std::size_t start = in_.position();
    if (nesting_ == 0) {
      in_.fail_at(start,
                  format_text("bodies need version 2, and nest at most {} deep", kMaxNesting));
    }
    SavedProgram body = GraphReader(in_, {}, composites_, nesting_ - 1).run();
    const auto is_plain = [](const std::optional<Layout>& layout) {
      return layout && std::ranges::is_sorted(layout->order);
    };
    if (!body.signature.updates.empty() || !std::ranges::all_of(body.signature.inputs, is_plain)) {
      in_.fail_at(start, "a body has no numbers, layouts or updates");
    }
    return Body(std::move(body.graph));
  }

  Attributes read_attributes(const Op& op) {
    const std::size_t start = in_.position();
    std::vector<std::optional<Attribute>> given(op.attributes.size());
    read_fields(in_, op.op_type_name, [&](std::string_view name) {
      const auto spec = std::ranges::find(op.attributes, name, &AttributeSpec::name);
      if (spec == op.attributes.end()) return false;
      given[spec - op.attributes.begin()] =
          name == "body" ? read_body() : read_attribute(in_, spec->kind);
      return true;
    });
    Attributes attributes;
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (!given[i]) {
        in_.fail_at(start, format_text("{} needs the attribute '{}'", op.op_type_name,
                                       op.attributes[i].name));
      }
      attributes.push_back(*std::move(given[i]));
    }
    return attributes;
  }

  std::vector<Type> infer(std::size_t position, const Op& op, const std::vector<ValueId>& inputs,
                          const Attributes& attributes) const {
    std::vector<Type> types;
    for (const ValueId input : inputs) types.push_back(graph_.type(input));
    try {
      if (!op.inputs.accepts(inputs.size())) {
        fail("{} cannot take {} operands", op.op_type_name, inputs.size());
      }
      return op.infer(types, attributes);
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      in_.fail_at(position, error.what());
    }
  }

  void read_node() {
    std::vector<Definition> results;
    if (in_.at('%')) {
      do {
        results.push_back(read_definition());
      } while (in_.accept(','));
      in_.expect('=');
    }
    const std::size_t start = in_.position();
    const Op& op = read_op();
    std::vector<ValueId> inputs;
    read_items(in_, '(', ')', [&] { inputs.push_back(read_use()); });
    Attributes attributes = read_attributes(op);
    const std::string_view origin =
        in_.accept("from") ? lasting_origin(in_.name("an op's name")) : base_name(op);

    std::vector<Type> types;
    if (op.infer) {
      types = infer(start, op, inputs, attributes);
    } else {
      for (const Definition& result : results) types.push_back(result.type);
    }
    if (types.size() != results.size()) {
      in_.fail_at(start, format_text("{} gives {} results, not {}", op.op_type_name, types.size(),
                                     results.size()));
    }
    const Node& node = graph_.add_node(op, std::move(inputs), std::move(attributes), types, origin);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (Type(results[i].type) != types[i]) {
        in_.fail_at(results[i].position,
                    format_text("{} gives {}, not {}", op.op_type_name, types[i], results[i].type));
      }
      define(results[i], node.outputs[i]);
    }
  }

  void read_output() {
    const ValueId output = read_use();
    graph_.add_output(output);
    if (!in_.accept("updates")) return;
    const std::size_t start = in_.position();
    const ValueId old = read_use();
    // Inputs were defined first, so their numbers are their positions.
    const auto input = static_cast<std::size_t>(old);
    if (input >= signature_.inputs.size() || !signature_.inputs[input]) {
      in_.fail_at(start, "only an input that is a tensor can be updated");
    }
    if (graph_.type(old) != graph_.type(output)) {
      in_.fail_at(start, format_text("{} cannot update {}", graph_.type(output), graph_.type(old)));
    }
    if (!updated_.insert(old).second) in_.fail_at(start, "this input is updated twice");
    signature_.updates.push_back({input, graph_.outputs().size() - 1});
  }

  Scanner& in_;
  std::span<const Op* const> composites_;
  int nesting_;
  Graph graph_;
  Signature signature_;
  std::unordered_map<std::string_view, ValueId> values_;
  std::unordered_set<ValueId> updated_;
};

// Gives the version.
std::int64_t read_header(Scanner& in) {
  if (!in.accept("weft-ir")) in.fail_at(0, "this is not saved IR, which starts with 'weft-ir'");
  const std::size_t start = in.position();
  const std::int64_t version = in.integer();
  if (version < 1) in.fail_at(start, format_text("there is no version {} of the format", version));
  if (version > kSavedIrVersion) {
    in.fail_at(start,
               format_text("version {} of the format needs a later release of Weft; this one "
                           "reads up to version {}",
                           version, kSavedIrVersion));
  }
  return version;
}

}  // namespace

std::string saved_ir_header() { return format_text("weft-ir {}\n", kSavedIrVersion); }

std::vector<SavedProgram> parse_saved_ir(std::string_view text) {
  if (text.size() > kMaxSavedIrBytes) fail("1:1: the text is over {} MiB", kMaxSavedIrBytes >> 20);
  Scanner in(text);
  const int nesting = read_header(in) < 2 ? 0 : kMaxNesting;
  std::vector<SavedProgram> programs;
  do {
    in.expect("program");
    programs.push_back(GraphReader(in, read_settings(in), {}, nesting).run());
  } while (!in.at_end());
  return programs;
}

Graph parse_graph(std::string_view text, std::span<const Op* const> composites) {
  Scanner in(text);
  return GraphReader(in, {}, composites, kMaxNesting).run().graph;
}

}  // namespace weft::ir
