#include "tracer/ir/call_templates.h"

#include "tracer/ir/attribute_sizes.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::ir {

std::vector<std::int64_t> slots_of(std::span<const std::int64_t> attribute_sizes,
                                   std::span<const TensorType> inputs) {
  std::size_t count = attribute_sizes.size();
  for (const TensorType& type : inputs) count += type.rank();
  std::vector<std::int64_t> slots;
  slots.reserve(count);
  slots.assign(attribute_sizes.begin(), attribute_sizes.end());
  for (const TensorType& type : inputs) {
    for (const std::int64_t size : type.shape) slots.push_back(size);
  }
  return slots;
}

Generalized generalize_call(const Op& op, std::span<const TensorType> inputs,
                            const Attributes& attributes,
                            const std::function<void(const GeneralCall&)>& build) {
  Key family;
  std::vector<std::int64_t> attribute_sizes;
  separate_sizes(op, attributes, family, attribute_sizes);
  const std::vector<std::int64_t> slots = slots_of(attribute_sizes, inputs);
  SlotGroups groups;
  for (const std::int64_t slot : slots) {
    groups.push_back(slot < 1 ? kFixed : static_cast<std::int32_t>(groups.size()));
  }
  return generalize(slots, groups, Heuristics::Deferred, [&](const Generalized& general) {
    std::span<const Size> sizes = general.slots;
    GeneralCall call{*general.symbols, {}, take_sizes(op, attributes, sizes)};
    for (const TensorType& type : inputs) {
      call.inputs.push_back({type.dtype, Extents(sizes.first(type.rank()))});
      sizes = sizes.subspan(type.rank());
    }
    build(call);
  });
}

}  // namespace weft::ir
