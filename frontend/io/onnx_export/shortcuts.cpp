#include "frontend/io/onnx_export/shortcuts.h"

#include <weft/detail/kept_generator.h>
#include <weft/guards.h>
#include <weft/onnx.h>
#include <weft/ops.h>

#include <algorithm>

#include "frontend/io/onnx/import/onnx_model.h"
#include "runtime/base/check.h"

namespace weft::io::exporting {
namespace {

// Reals are drawn, since an example may be all zeros. Ids and masks repeat the example's, which are
// known to be in range.
detail::Tensors inputs_at(const std::vector<std::int64_t>& sizes, const Traces& traces,
                          detail::Tensors inputs) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    for (const auto [input, place] : traces.dynamic[i].places) {
      Tensor& tensor = inputs[input];
      const auto dim = static_cast<std::int64_t>(place);
      const Tensor positions = (arange(sizes[i]) % tensor.size(dim)).to(tensor.device());
      Tensor resized = tensor.index_select(dim, positions);
      tensor = std::move(resized);
    }
  }
  detail::Tensors drawn;
  for (const Tensor& input : inputs)
    drawn.push_back(is_floating_point(input.dtype()) ? rand_like(input) : input);
  return drawn;
}

// To within what another order of the sums may change.
bool agree(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  if (!is_floating_point(a.dtype()) || a.numel() == 0) return equal(a.cpu(), b.cpu());
  const double share = is_half(a.dtype()) ? 5e-2 : 1e-3;
  const double largest = where(isfinite(a), a, 0).abs().max().item<double>();
  return allclose(a.cpu(), b.cpu(), {.rtol = 0, .atol = share * largest, .equal_nan = true});
}

}  // namespace

void check_shortcuts(const onnx::Model& model, const Traces& traces,
                     const detail::TensorFunction& function, const detail::Tensors& examples) {
  if (traces.shortcuts.empty()) return;
  const detail::KeptGenerator generator;
  const NoGradGuard no_grad;
  OnnxModel exported = onnx::import_model(model);
  exported.to(examples.at(0).device());
  for (const auto& [sizes, first_op] : traces.shortcuts) {
    const detail::Tensors inputs = inputs_at(sizes, traces, examples);
    if (std::ranges::equal(function(inputs), exported(inputs), agree)) continue;
    fail(
        "the function applies other ops at {} than at other sizes, from {} on, and gets another "
        "result. Choose with where(), throw at sizes that the file need not serve, or keep the "
        "dimension fixed",
        traces.describe(sizes), first_op);
  }
}

}  // namespace weft::io::exporting
