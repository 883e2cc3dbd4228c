// Each rule is drawn a little wider than the faults seen in oneDNN 3.13. To check another version,
// run many seeds of the test OneDnn.IsRightInRandomGeometries under each ONEDNN_MAX_CPU_ISA.
#include "jit/cpu/products/onednn_faults.h"

#include <algorithm>
#include <array>

#include "jit/cpu/products/convolution_axes.h"

namespace weft::cpu {
namespace {

using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using kernels::MatmulProblem;
using kernels::Strided;

// Whether each dimension of the batch steps over all those after it, or repeats them.
bool is_nested(const Strided& tensor) {
  std::int64_t extent = 1;
  for (std::size_t d = tensor.shape.size(); d-- > 0;) {
    const std::int64_t span = (tensor.shape[d] - 1) * tensor.strides[d];
    if (d + 2 < tensor.shape.size() && span > 0 && tensor.strides[d] < extent) return false;
    extent += span;
  }
  return true;
}

}  // namespace

// It accepts matrices whose rows are interleaved, as attention's heads are, but finds the wrong
// elements in some of them.
bool onednn_is_unsound(const MatmulProblem& problem) {
  return !std::ranges::all_of(tensors_of(problem), is_nested);
}

bool onednn_is_unsound(std::string_view implementation, const ConvolutionProblem& problem) {
  // These two have no code that is generated for the geometry.
  if (implementation.starts_with("ref") || implementation.ends_with("gemm:jit")) return false;

  const std::array axes = spatial_axes(problem);
  const auto any = [&](auto holds) { return std::ranges::any_of(axes, holds); };
  // A window that lies wholly in the padding can make the depthwise kernel hang.
  if (any([](const auto& axis) { return axis.padding > (axis.window - 1) * axis.dilation; }))
    return true;
  // Several kernels read outside a volume that is thinner than the window.
  if (problem.stride.size() == 3 && any([](const auto& axis) { return axis.input < axis.window; }))
    return true;
  if (problem.kind == ConvolutionKind::Forward) return false;

  // The copy of a strided image overruns its workspace when the channels do not fill a vector.
  if (implementation.find("1x1") != std::string_view::npos) {
    constexpr std::int64_t kWidestVector = 16;
    return problem.w[1] < kWidestVector && any([](const auto& axis) { return axis.stride > 1; });
  }
  // This kernel sums parts of its transposed image that it never wrote.
  return problem.kind == ConvolutionKind::WeightGradient &&
         implementation.starts_with("jit_bf16") &&
         any([](const auto& axis) { return axis.input < axis.stride || axis.dilation > 1; });
}

}  // namespace weft::cpu
