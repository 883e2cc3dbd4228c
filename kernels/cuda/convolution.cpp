#include "kernels/cuda/convolution.h"

#include <array>
#include <exception>
#include <optional>
#include <utility>

#include "kernels/cuda/cudnn_plans.h"
#include "runtime/base/check.h"
#include "runtime/base/parse.h"
#include "runtime/memory/memory.h"

namespace weft::cuda {
namespace {

using kernels::Candidate;
using kernels::channels_last_tensor;
using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;

// For ResNet-50 on an H200, timing 32 plans took twice as long as timing 12 and found nothing
// faster.
constexpr std::size_t kPlansToTime = 12;
constexpr std::size_t kPlansWithoutTiming = 3;

// The identifiers of ProductOperands' a, b, out, bias and residual.
constexpr std::array<std::int64_t, 5> kOperandIds = {'a', 'b', 'o', 'c', 'z'};

// What cuDNN calls the parts of one kind of convolution.
struct Operation {
  cudnnBackendDescriptorType_t type;
  Descriptor::Name alpha;
  Descriptor::Name beta;
  Descriptor::Name geometry;
  std::array<Descriptor::Name, 3> operands;
};

constexpr Operation kForward = {
    CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}};
constexpr Operation kDataGradient = {
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX}};
constexpr Operation kWeightGradient = {
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW}};

const Operation& operation_of(ConvolutionKind kind) {
  if (kind == ConvolutionKind::Forward) return kForward;
  return kind == ConvolutionKind::DataGradient ? kDataGradient : kWeightGradient;
}

// cuDNN has no one-dimensional convolution, so one gets a height of 1.
ConvolutionProblem at_least_2d(ConvolutionProblem problem) {
  if (problem.stride.size() > 1) return problem;
  for (Shape* shape : {&problem.x, &problem.w, &problem.y}) {
    *shape = {(*shape)[0], (*shape)[1], 1, (*shape)[2]};
  }
  problem.stride = {1, problem.stride[0]};
  problem.padding = {0, problem.padding[0]};
  problem.dilation = {1, problem.dilation[0]};
  return problem;
}

// The number of groups is not stated: cuDNN takes it from the channels of x and w.
Descriptor describe_geometry(const ConvolutionProblem& problem) {
  Descriptor geometry(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  geometry.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE,
               problem.dtype == DType::Float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT);
  geometry.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION);
  geometry.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS,
               static_cast<std::int64_t>(problem.stride.size()));
  geometry.set_list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.stride);
  geometry.set_list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.padding);
  geometry.set_list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.padding);
  geometry.set_list(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.dilation);
  geometry.finalize();
  return geometry;
}

CudnnGraph::Tensor unrounded_result(CudnnGraph& graph, const ConvolutionProblem& problem) {
  return graph.transient(problem.y, DType::Float32,
                         channels_last_tensor(problem.dtype, problem.y).strides);
}

// The residual comes before the bias, as in the pattern that cuDNN has precompiled kernels for.
void describe_tail(CudnnGraph& graph, const ConvolutionProblem& problem, CudnnGraph::Tensor sum) {
  const auto stored = [&](std::size_t position, const Shape& shape) {
    return graph.stored(kOperandIds[position], channels_last_tensor(problem.dtype, shape),
                        kBufferAlignment);
  };
  if (problem.tail.residual) {
    sum = graph.pointwise(CUDNN_POINTWISE_ADD, {sum, stored(4, problem.y)},
                          unrounded_result(graph, problem));
  }
  Shape of_bias = std::vector<std::int64_t>(problem.y.size(), 1);
  of_bias[1] = problem.y[1];
  const CudnnGraph::Tensor result = stored(2, problem.y);
  sum = graph.pointwise(CUDNN_POINTWISE_ADD, {sum, stored(3, of_bias)},
                        problem.tail.relu ? unrounded_result(graph, problem) : result);
  if (problem.tail.relu) graph.pointwise(CUDNN_POINTWISE_RELU_FWD, {sum}, result);
}

// Null when cuDNN does not support the problem.
std::shared_ptr<const CudnnGraph> describe(const CudnnSession& session,
                                           const ConvolutionProblem& problem) {
  const Operation& names = operation_of(problem.kind);
  auto graph = std::make_shared<CudnnGraph>();
  Descriptor operation(names.type);
  std::array<CudnnGraph::Tensor, 3> tensors;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const kernels::Strided form =
        channels_last_tensor(problem.dtype, problem.*shapes_of(problem.kind)[i]);
    tensors[i] = i == 2 && problem.tail.bias
                     ? unrounded_result(*graph, problem)
                     : graph->stored(kOperandIds[i], form, kBufferAlignment);
    operation.set(names.operands[i], *tensors[i].descriptor);
  }
  operation.set(names.geometry, graph->keep(describe_geometry(problem)));
  if (problem.dtype == DType::Float64) {
    operation.set(names.alpha, 1.0);
    operation.set(names.beta, 0.0);
  } else {
    operation.set(names.alpha, 1.0F);
    operation.set(names.beta, 0.0F);
  }
  graph->add(std::move(operation));
  if (problem.tail.bias) describe_tail(*graph, problem, tensors[2]);
  return graph->try_finalize(session) ? graph : nullptr;
}

class Convolution final : public kernels::ProductCall {
 public:
  Convolution(CudnnPlanRef plan, bool deterministic)
      : plan_(std::move(plan)), deterministic_(deterministic) {}

  std::string name() const override { return plan_->name(deterministic_); }
  std::size_t workspace_bytes() const override { return plan_->workspace_bytes(); }

  void run(const kernels::ProductOperands& operands) const override {
    const std::array<const void*, 5> addresses{operands.a, operands.b, operands.out, operands.bias,
                                               operands.residual};
    const std::size_t count = operands.residual != nullptr ? 5 : operands.bias != nullptr ? 4 : 3;
    plan_->run(std::span(kOperandIds).first(count), std::span(addresses).first(count),
               operands.workspace, static_cast<CUstream>(operands.stream));
  }

 private:
  CudnnPlanRef plan_;
  bool deterministic_;
};

// Otherwise a generated kernel follows the plain convolution. On an H100, ResNet-50's first layer
// took 227 us with its tail, and 131 us without it.
bool has_fast_tail(const ConvolutionProblem& problem) {
  constexpr std::int64_t kRowAlignment = 16;
  const auto width = static_cast<std::int64_t>(element_size(problem.dtype));
  return problem.dtype != DType::Float64 && problem.groups == 1 && !problem.sizes_vary &&
         problem.x[1] * width % kRowAlignment == 0 && problem.y[1] * width % kRowAlignment == 0;
}

std::vector<Candidate> find(Context& context, const ConvolutionProblem& problem,
                            std::size_t max_workspace_bytes, bool many,
                            std::optional<std::size_t> only) {
  using enum PlansWanted::Compiling;
  if (problem.tail.bias && !has_fast_tail(problem)) return {};
  CudnnSession& session = CudnnSession::of(context);
  const std::scoped_lock lock(session.planning_mutex());
  context.make_current();
  const auto graph = describe(session, at_least_2d(problem));
  if (graph == nullptr) return {};

  const auto deterministic = [&](const CudnnPlanRef& plan) {
    return is_deterministic(plan->engine(), context, {&operation_of(problem.kind).type, 1});
  };
  const auto suffice = [&](const std::vector<CudnnPlanRef>& found) {
    if (many) return found.size() == kPlansToTime;
    return found.size() == kPlansWithoutTiming || deterministic(found.back());
  };
  const auto [plans, failure] =
      find_plans(session, graph,
                 {.max_workspace_bytes = max_workspace_bytes,
                  .strict_float32 = problem.dtype == DType::Float32 && !problem.allow_tf32,
                  .compiling = problem.tail.bias    ? Never
                               : problem.sizes_vary ? AsALastResort
                                                    : Freely,
                  .many = many,
                  .only = only,
                  .suffice = suffice});
  // To say that there is no plan would put loops in cuDNN's place, and keep them in the disk cache.
  // A tail can be done without.
  if (plans.empty() && failure && !only && !problem.tail.bias) std::rethrow_exception(failure);

  std::vector<Candidate> candidates;
  for (const CudnnPlanRef& plan : plans) {
    const kernels::CallRef call = std::make_shared<Convolution>(plan, deterministic(plan));
    // The engine is in the name too, so that another one in a suggestion's place is not taken for
    // the winner.
    candidates.push_back({.name = format_text("{} {}", plan->suggestion(), call->name()),
                          .plan = [call] { return call; },
                          .deterministic = deterministic(plan)});
  }
  return candidates;
}

}  // namespace

std::vector<Candidate> convolution_candidates(Context& context, const ConvolutionProblem& problem,
                                              std::size_t max_workspace_bytes, bool many) {
  return find(context, problem, max_workspace_bytes, many, std::nullopt);
}

std::vector<Candidate> named_convolution_candidate(Context& context,
                                                   const ConvolutionProblem& problem,
                                                   std::size_t max_workspace_bytes,
                                                   std::string_view name) {
  const auto suggestion = parse_number<std::size_t>(name.substr(0, name.find(' ')));
  if (!suggestion) return {};
  return find(context, problem, max_workspace_bytes, /*many=*/false, suggestion);
}

}  // namespace weft::cuda
