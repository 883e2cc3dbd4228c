#include "frontend/tensor/unset.h"

#include <weft/guards.h>

#include <memory>
#include <utility>

#include "frontend/tensor/journal.h"
#include "frontend/tensor/tensor_impl.h"

namespace weft::detail {
namespace {

thread_local bool initialization_is_skipped = false;

bool can_share(const TensorImpl& target, const TensorImpl& source) {
  const trace::Array& to = *target.cell->value;
  const trace::Array& from = *source.cell->value;
  return !to.pending() && !target.view && !source.view && from.computed() &&
         !from.storage().buffer->borrowed() && from.type() == to.type() &&
         from.device() == to.device() && from.layout() == to.layout();
}

}  // namespace

bool skips_initialization() { return initialization_is_skipped; }

void set_skips_initialization(bool skips) { initialization_is_skipped = skips; }

Tensor make_unset(const ir::TensorType& type, Device device, std::optional<Layout> layout) {
  memory_of(device);  // Throws when the device cannot be used.
  return make_tensor({trace::Array::make_unset(
      type, device, std::move(layout).value_or(Layout::row_major(type.shape.size())))});
}

Tensor make_unreadable(const ir::TensorType& type, Device device, const std::string& reason) {
  return make_tensor(
      {trace::Array::make_unset(type, device, Layout::row_major(type.rank()), reason.c_str())});
}

bool is_unset(const Tensor& tensor) {
  return tensor.defined() && TensorAccess::pointer(tensor)->cell->value->unset();
}

void load_values(const std::vector<Load>& loads) {
  struct Restore {
    bool skipped;
    ~Restore() { initialization_is_skipped = skipped; }
  };
  const Restore restore{std::exchange(initialization_is_skipped, false)};
  const NoGradGuard no_grad;
  // Beforehand, since a tied tensor is loaded once for each of its names.
  std::vector<bool> was_unset;
  for (const Load& load : loads) was_unset.push_back(is_unset(load.target));
  for (std::size_t i = 0; i < loads.size(); ++i) {
    const TensorImpl& to = impl_of(loads[i].target, "copy_");
    const TensorImpl& from = impl_of(loads[i].source, "copy_");
    if (was_unset[i] && can_share(to, from) && !current_trace().capturing()) {
      note_conversion(to.cell);
      *to.cell = {from.cell->value};
    } else {
      loads[i].target.copy_(loads[i].source);
    }
  }
}

}  // namespace weft::detail
