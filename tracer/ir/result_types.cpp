#include "tracer/ir/result_types.h"

#include <array>
#include <utility>

#include "runtime/base/check.h"
#include "tracer/ir/builder.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/recent_cache.h"

namespace weft::ir {
namespace {

// So the cache stays under 16 MiB.
constexpr std::size_t kEntryBytes = 512;
constexpr std::size_t kGenerationSize = 16'384;

void check_call(const Op& op, std::size_t input_count, const Attributes& attributes) {
  static constexpr std::array<const char*, std::variant_size_v<Attribute>> kKinds = {
      "bool", "int64", "double", "Number", "DType", "Shape", "Dims", "string"};
  if (!op.inputs.accepts(input_count)) {
    fail_internal(format_text("{} cannot take {} operands", op.op_type_name, input_count));
  }
  if (attributes.size() != op.attributes.size()) {
    fail_internal(format_text("{} takes {} attributes, but got {}", op.op_type_name,
                              op.attributes.size(), attributes.size()));
  }
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    const AttributeSpec& spec = op.attributes[i];
    if (attributes[i].index() == spec.kind) continue;
    fail_internal(format_text("the attribute '{}' of {} is of kind {}, but got {}", spec.name,
                              op.op_type_name, kKinds.at(spec.kind),
                              kKinds.at(attributes[i].index())));
  }
}

InferredCall run_definition(const Op& op, std::span<const Type> inputs,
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

}  // namespace

InferredCall infer_afresh(const Op& op, std::span<const Type> inputs,
                          const Attributes& attributes) {
  check_call(op, inputs.size(), attributes);
  InferredCall call =
      op.infer ? InferredCall{op.infer(inputs, attributes), op.primitive == Primitive::Check}
               : run_definition(op, inputs, attributes);
  if (!op.outputs.accepts(call.results.size())) {
    fail_internal(format_text("{} cannot give {} results", op.op_type_name, call.results.size()));
  }
  return call;
}

namespace {

Hash key_of_call(const Op& op, std::span<const Type> inputs, const Attributes& attributes) {
  Key key;
  // An address can be reused, and two ops outside the op table can have one name, unless it has a
  // hash in it.
  if (op.label.empty()) key.add_word(reinterpret_cast<std::uintptr_t>(&op));
  key.add(op);
  key.add(attributes);
  for (const Type& type : inputs) key.add(type);
  return key.hash();
}

}  // namespace

std::shared_ptr<const InferredCall> infer_call(const Op& op, std::span<const Type> inputs,
                                               const Attributes& attributes) {
  // Never destroyed: the destructor of a user's static may still run an op.
  static auto* const cache = new RecentCache<InferredCall>(kGenerationSize, kEntryBytes);
  const Hash key = key_of_call(op, inputs, attributes);
  return cache->find_or_make(key, [&] {
    InferredCall call = infer_afresh(op, inputs, attributes);
    call.attributes = attributes;
    call.key = key;
    return std::make_shared<const InferredCall>(std::move(call));
  });
}

std::shared_ptr<const std::vector<Type>> result_types(const Op& op, std::span<const Type> inputs,
                                                      const Attributes& attributes) {
  const auto call = infer_call(op, inputs, attributes);
  return {call, &call->results};
}

}  // namespace weft::ir
