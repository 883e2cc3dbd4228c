#include "tracer/op_table.h"

#include "runtime/check.h"
#include "tracer/ops/definition.h"

namespace weft::ir {

std::span<const Op> all_ops() {
  // Never destroyed: the destructor of a user's static may still run an op.
  static const ops::Table* const table = [] {
    auto* built = new ops::Table;
    for (const auto list :
         {ops::list_creation, ops::list_random, ops::list_views, ops::list_unary, ops::list_binary,
          ops::list_reductions, ops::list_indexing, ops::list_linear, ops::list_batch_norm,
          ops::list_softmax, ops::list_losses, ops::list_max_pools, ops::list_avg_pools,
          ops::list_optimizers}) {
      list(*built);
    }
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
