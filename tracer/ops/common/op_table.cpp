#include "tracer/ops/common/op_table.h"

#include "runtime/base/check.h"
#include "tracer/ops/common/definition.h"

namespace weft::ir {

std::span<const Op> all_ops() {
  // Never destroyed: the destructor of a user's static may still run an op.
  static const ops::Table* const table = [] {
    auto* built = new ops::Table;
    ops::list_all(*built);
    return built;
  }();
  return table->ops();
}

const Op& find_op(std::string_view op_type_name) {
  const std::span<const Op> ops = all_ops();
  const auto found = std::ranges::find(ops, op_type_name, &Op::op_type_name);
  if (found == ops.end()) fail_internal(format_text("there is no op named '{}'", op_type_name));
  return *found;
}

}  // namespace weft::ir
