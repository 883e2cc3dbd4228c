#include "tracer/ir/result_types.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/types/sizes.h"
#include "tracer/ir/attribute_sizes.h"
#include "tracer/ir/builder.h"
#include "tracer/ir/call_templates.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/recent_cache.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::ir {
namespace {

// Room for about 1,500 calls and 500 templates. A training step of a large model has a few hundred
// calls that differ.
constexpr std::size_t kCallCacheBytes = std::size_t{1} << 20;
constexpr std::size_t kResultTemplateBytes = std::size_t{1} << 19;

// A template does not notice that a value within a definition has too many elements to count. With
// sizes like this, running the definition costs nothing beside the op.
constexpr std::int64_t kMaxTemplateSize = std::int64_t{1} << 24;

void check_call(const Op& op, std::size_t input_count, const Attributes& attributes) {
  static constexpr std::array<const char*, std::variant_size_v<Attribute>> kKinds = {
      "bool", "int64",  "double", "Number",  "DType", "Shape",
      "Dims", "string", "Size",   "Extents", "Body"};
  if (!op.inputs.accepts(input_count)) {
    fail_internal(format_text("{} cannot take {} operands", op.op_type_name, input_count));
  }
  if (attributes.size() != op.attributes.size()) {
    fail_internal(format_text("{} takes {} attributes, but got {}", op.op_type_name,
                              op.attributes.size(), attributes.size()));
  }
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    const AttributeSpec& spec = op.attributes[i];
    const bool is_sizes = std::holds_alternative<Size>(attributes[i]) ||
                          std::holds_alternative<Extents>(attributes[i]);
    if (is_sizes ? spec.holds_sizes : attributes[i].index() == spec.kind) continue;
    fail_internal(format_text("the attribute '{}' of {} is of kind {}, but got {}", spec.name,
                              op.op_type_name, kKinds.at(spec.kind),
                              kKinds.at(attributes[i].index())));
  }
}

InferredTypes run_definition(const Op& op, std::span<const Type> inputs,
                             const Attributes& attributes) {
  Builder scratch;
  std::vector<Value> operands;
  for (const Type& type : inputs) operands.push_back(scratch.input(type));
  std::vector<Type> results;
  try {
    for (const Value result : op.define(scratch, operands, attributes)) {
      WEFT_ASSERT(result);
      results.push_back(result.type());
    }
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    // A composite's own refusals name it already. A primitive's name means little to the user.
    if (!std::string_view(error.what()).starts_with(kPrimitivePrefix)) throw;
    fail("{}: {}", op.op_type_name, error.what());
  }
  return {std::move(results), scratch.graph().has_checks()};
}

InferredTypes infer_afresh(const Op& op, std::span<const Type> inputs,
                           const Attributes& attributes) {
  check_call(op, inputs.size(), attributes);
  InferredTypes inferred = op.infer ? InferredTypes{op.infer(inputs, attributes), op.has_checks}
                                    : run_definition(op, inputs, attributes);
  if (const std::size_t count = inferred.results.size(); !op.outputs.accepts(count)) {
    fail_internal(format_text("{} cannot give {} results", op.op_type_name, count));
  }
  return inferred;
}

// An address can be reused, and two ops outside the op table can have one name, unless it has a
// hash in it.
void add_address(Key& key, const Op& op) {
  if (op.label.empty()) key.add_word(reinterpret_cast<std::uintptr_t>(&op));
}

template <typename AnyType>
Hash key_of_call(const Op& op, std::span<const AnyType> inputs, const Attributes& attributes) {
  Key key;
  add_address(key, op);
  key.add(op);
  key.add(attributes);
  for (const AnyType& type : inputs) key.add(type);
  return key.hash();
}

// The results of one call. For another, their sizes are the extras of a match.
struct ResultTemplate {
  std::vector<TensorType> results;
  bool has_checks = false;

  std::size_t bytes() const { return results.capacity() * sizeof(TensorType); }
};

ResultTemplate samples_of(const InferredTypes& inferred) {
  ResultTemplate samples{{}, inferred.has_checks};
  samples.results.reserve(inferred.results.size());
  for (const Type& type : inferred.results) samples.results.push_back(type.sample());
  return samples;
}

TemplateCache<ResultTemplate>::Template result_template(const Op& op,
                                                        std::span<const TensorType> inputs,
                                                        const Attributes& attributes) {
  InferredTypes inferred;
  const Generalized general = generalize_call(op, inputs, attributes, [&](const GeneralCall& call) {
    inferred = infer_afresh(op, call.inputs, call.attributes);
  });
  std::vector<Size> sizes;
  for (const Type& type : inferred.results) {
    sizes.insert(sizes.end(), type.shape.begin(), type.shape.end());
  }
  return {general.matcher(sizes), samples_of(inferred)};
}

// None if a result is too large.
std::optional<ResultTemplate> with_result_sizes(ResultTemplate known,
                                                std::span<const std::int64_t> sizes) {
  auto next = sizes.begin();
  for (TensorType& type : known.results) {
    for (std::int64_t& size : type.shape) size = *next++;
    if (fault_in_sizes(type.shape, type.dtype)) return std::nullopt;
  }
  return known;
}

// `call` has its attributes and keys.
ResultTemplate results_of(const Op& op, std::span<const TensorType> inputs,
                          const InferredCall& call) {
  static const TemplateCache<ResultTemplate> templates(kResultTemplateBytes);
  const auto afresh = [&] {
    const std::vector<Type> types(inputs.begin(), inputs.end());
    return samples_of(infer_afresh(op, types, call.attributes));
  };
  // A shape rule is quicker than a match, unless it substitutes in a graph.
  if (op.infer && op.label.empty()) return afresh();
  const std::vector<std::int64_t> slots = slots_of(call.attribute_sizes, inputs);
  if (std::ranges::any_of(slots, [](std::int64_t slot) { return slot > kMaxTemplateSize; })) {
    return afresh();
  }
  if (const auto found = templates.find(call.key_without_sizes, slots)) {
    std::optional<ResultTemplate> results = with_result_sizes(*found->item, found->match.extras);
    return results ? *std::move(results) : afresh();
  }
  // First, so that an error speaks of the true sizes. Most ops only ever have one set of those.
  ResultTemplate results = afresh();
  if (!templates.meet(call.key_without_sizes)) {
    templates.find_or_make(call.key_without_sizes, slots,
                           [&] { return result_template(op, inputs, call.attributes); });
  }
  return results;
}

std::shared_ptr<const InferredCall> make_call(const Op& op, std::span<const TensorType> inputs,
                                              const Attributes& attributes, Hash key) {
  check_call(op, inputs.size(), attributes);
  const auto call = std::make_shared<InferredCall>();
  call->attributes = attributes;
  call->key = key;
  Key words;
  separate_sizes(op, attributes, words, call->attribute_sizes);
  call->family = words.hash();

  words.clear();
  add_address(words, op);
  words.add(call->family);
  for (const TensorType& type : inputs) {
    words.add_word(type.rank() << 8 | static_cast<std::uint64_t>(type.dtype));
  }
  call->key_without_sizes = words.hash();

  auto [results, has_checks] = results_of(op, inputs, *call);
  call->results = std::move(results);
  call->has_checks = has_checks;
  return call;
}

}  // namespace

InferredTypes infer_types(const Op& op, std::span<const Type> inputs,
                          const Attributes& attributes) {
  // A shape rule is about as quick as a look-up, and its answers would fill most of the cache.
  if (op.infer) return infer_afresh(op, inputs, attributes);
  Symbols* symbols = symbols_in(attributes);
  for (const Type& type : inputs) symbols = symbols != nullptr ? symbols : type.shape.symbols();
  if (symbols != nullptr) {
    std::shared_ptr<const void>& known = symbols->memo(key_of_call(op, inputs, attributes));
    if (!known) known = std::make_shared<InferredTypes>(infer_afresh(op, inputs, attributes));
    return *static_cast<const InferredTypes*>(known.get());
  }
  std::vector<TensorType> constant;
  constant.reserve(inputs.size());
  for (const Type& type : inputs) constant.push_back(type.pinned());
  const auto call = infer_call(op, constant, attributes);
  return {{call->results.begin(), call->results.end()}, call->has_checks};
}

std::size_t InferredCall::bytes() const {
  return results.capacity() * sizeof(TensorType) + attributes.capacity() * sizeof(Attribute) +
         attribute_sizes.capacity() * sizeof(std::int64_t);
}

std::shared_ptr<const InferredCall> infer_call(const Op& op, std::span<const TensorType> inputs,
                                               const Attributes& attributes) {
  static auto* const cache = new RecentCache<InferredCall>(kCallCacheBytes);
  const Hash key = key_of_call(op, inputs, attributes);
  return cache->find_or_make(key, [&] { return make_call(op, inputs, attributes, key); });
}

std::shared_ptr<const InferredCall> infer_new_call(const Op& op, std::span<const TensorType> inputs,
                                                   const Attributes& attributes) {
  return make_call(op, inputs, attributes, key_of_call(op, inputs, attributes));
}

std::shared_ptr<const std::vector<TensorType>> result_types(const Op& op,
                                                            std::span<const TensorType> inputs,
                                                            const Attributes& attributes) {
  const auto call = infer_call(op, inputs, attributes);
  return {call, &call->results};
}

}  // namespace weft::ir
