// Attention by cuDNN, which knows it as a pattern of primitive operations and compiles one kernel
// for that. The order and the form of the operations are those that NVIDIA's frontend gives it.
#include <algorithm>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/cuda/attention/bound_tensors.h"
#include "kernels/cuda/attention/calls.h"
#include "kernels/cuda/call_kernels.h"
#include "kernels/cuda/cudnn_plans.h"
#include "kernels/cuda/errata.h"
#include "runtime/base/arithmetic.h"
#include "runtime/cuda/handles.h"
#include "runtime/types/layout.h"
#include "runtime/types/number.h"

namespace weft::cuda {
namespace {

using kernels::AttentionProblem;

constexpr int kFirstFusedArchitecture = 80;
constexpr std::int64_t kMostFusedFeatures = 256;
constexpr std::int64_t kHalvesInVector = kAttentionAlignment / 2;

bool is_forward(const AttentionProblem& problem) {
  return problem.direction == kernels::AttentionDirection::Forward;
}

// With four dimensions. Those of size 1 get the stride that they would have if they came next.
kernels::Strided form_of(const AttentionProblem::Tensor& tensor) {
  kernels::Strided form{tensor.dtype, tensor.shape, tensor.strides};
  while (form.shape.size() < 4) {
    form.shape.push_back(1);
    form.strides.push_back(0);
  }
  std::int64_t extent = 1;
  for (std::size_t dim = 4; dim-- > 0;) {
    if (form.shape[dim] == 1) form.strides[dim] = extent;
    extent = std::max(extent, form.shape[dim] * form.strides[dim]);
  }
  return form;
}

kernels::Strided dense_form(DType dtype, const Shape& shape) {
  return {dtype, shape, Layout::row_major(shape.size()).strides(shape)};
}

// cuDNN does not check strides, and gives wrong results or faults if they are not so.
bool has_fusable_rows(const AttentionProblem::Tensor& tensor) {
  const kernels::Strided form = form_of(tensor);
  return has_aligned_rows(tensor) && std::ranges::count(form.strides, 0) == 0 &&
         tensor.shape[3] <= kMostFusedFeatures &&
         extent_of(form) <= std::numeric_limits<std::int32_t>::max();
}

class FusedAttention final : public kernels::Call {
 public:
  FusedAttention(Context& context, const AttentionProblem& problem)
      : problem_(problem), deterministic_(cudnn_is_deterministic(context, problem)) {}

  bool plan(Context& context) {
    CudnnSession& session = CudnnSession::of(context);
    const std::scoped_lock lock(session.planning_mutex());
    context.make_current();
    const auto graph = std::make_shared<CudnnGraph>();
    is_forward(problem_) ? describe_forward(*graph) : describe_backward(*graph);
    if (!graph->try_finalize(session)) return false;

    // Room for a few float32 copies of the operands, and for nothing that grows as the scores do.
    const std::int64_t elements = problem_.batch() * problem_.heads() *
                                  round_up(problem_.queries() + problem_.keys(), 256) *
                                  round_up(problem_.features() + problem_.value_features(), 128);
    const std::vector<CudnnPlanRef> plans =
        find_plans(session, graph,
                   {.max_workspace_bytes = static_cast<std::size_t>(16 * elements),
                    .suffice = [](const auto& /*found*/) { return true; }})
            .plans;
    if (plans.empty() || (deterministic_ && is_marked_nondeterministic(plans[0]->engine()))) {
      return false;
    }
    plan_ = plans[0];
    library_workspace_ = layout_.add_bytes(plan_->workspace_bytes());
    const CallSource source("cudnn_attention.cu", problem_.dtype());
    mask_to_bias_ = source.kernel(context, "mask_to_bias");
    complete_ = source.kernel(context, "complete_attention");
    return true;
  }

  std::string name() const override { return plan_->name(deterministic_); }
  std::size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const kernels::Arguments& arguments) const override {
    auto* const workspace = static_cast<std::byte*>(arguments.workspace);
    std::vector<std::int64_t> ids;
    std::vector<const void*> addresses;
    for (const Source& source : sources_) {
      ids.push_back(std::ssize(ids));
      switch (source.place) {
        case Source::kOperand: addresses.push_back(arguments.operands[source.position]); break;
        case Source::kResult: addresses.push_back(arguments.results[source.position]); break;
        case Source::kWorkspace: addresses.push_back(workspace + source.position); break;
        case Source::kNumber: addresses.push_back(&source.number); break;
      }
    }
    if (problem_.mask) make_bias(arguments);
    plan_->run(ids, addresses, workspace + library_workspace_,
               static_cast<CUstream>(arguments.stream));
    if (is_forward(problem_)) complete(arguments);
  }

 private:
  using Node = CudnnGraph::Tensor;

  // Where a run finds one of the graph's tensors, whose id is its position in `sources_`.
  struct Source {
    enum Place : std::uint8_t { kOperand, kResult, kWorkspace, kNumber };

    Place place;
    std::size_t position = 0;  // Or an offset.
    alignas(kAttentionAlignment) float number = 0;
  };

  std::int64_t add_source(const Source& source) {
    sources_.push_back(source);
    return std::ssize(sources_) - 1;
  }
  Node operand(CudnnGraph& graph, const AttentionProblem::Tensor& tensor, bool transposed = false) {
    const kernels::Strided form = form_of(tensor);
    return graph.stored(add_source({Source::kOperand, tensor.position}),
                        transposed ? transposed_form(form) : form, kAttentionAlignment);
  }
  Node result(CudnnGraph& graph, const AttentionProblem::Tensor& tensor) {
    return graph.stored(add_source({Source::kResult, tensor.position}), form_of(tensor),
                        kAttentionAlignment);
  }
  Node scratch(CudnnGraph& graph, const kernels::Strided& form) {
    return graph.stored(add_source({Source::kWorkspace, layout_.add_bytes(bytes_of(form))}), form,
                        kAttentionAlignment);
  }
  Node number(CudnnGraph& graph, float value) {
    return graph.number(add_source({.place = Source::kNumber, .number = value}));
  }

  // With these last two sizes, for each head of the queries.
  Shape per_head(std::int64_t rows, std::int64_t columns) const {
    return {problem_.batch(), problem_.heads(), rows, columns};
  }
  Shape score_shape() const { return per_head(problem_.queries(), problem_.keys()); }
  Shape row_shape() const { return per_head(problem_.queries(), 1); }

  std::int64_t bias_row() const { return round_up(problem_.keys(), kHalvesInVector); }

  Node biased_scores(CudnnGraph& graph, const Node& query, const Node& keys, const Node& scale) {
    const Node products = graph.matmul(query, keys, graph.transient(score_shape()));
    const Node scores = graph.pointwise(CUDNN_POINTWISE_MUL, {products, scale});
    if (!problem_.mask) return scores;
    const Shape& shape = problem_.mask->shape;
    const std::int64_t rows = shape[0] * shape[1] * shape[2];
    first_keys_ = layout_.add(rows, DType::Int64);
    bias_ = layout_.add(rows * bias_row(), problem_.dtype());
    kernels::Strided form =
        dense_form(problem_.dtype(), {shape[0], shape[1], shape[2], bias_row()});
    form.shape = shape;
    // cuDNN 9.19 plans the gradient with one row for all queries, and then computes it wrongly.
    if (!is_forward(problem_) && shape[2] == 1) {
      form.shape[2] = problem_.queries();
      form.strides[2] = 0;
    }
    const Node bias =
        graph.stored(add_source({Source::kWorkspace, bias_}), form, kAttentionAlignment);
    return graph.pointwise(CUDNN_POINTWISE_ADD, {scores, bias});
  }

  Node causally_masked(CudnnGraph& graph, const Node& scores) {
    if (!problem_.is_causal) return scores;
    const Node row = graph.index_along(2, scores);
    const Node column = graph.index_along(3, scores);
    const Node is_seen = graph.pointwise(CUDNN_POINTWISE_CMP_GE, {row, column},
                                         graph.transient(score_shape(), DType::Bool));
    const Node hidden = number(graph, -std::numeric_limits<float>::infinity());
    return graph.pointwise(CUDNN_POINTWISE_BINARY_SELECT, {scores, hidden, is_seen});
  }

  void describe_forward(CudnnGraph& graph) {
    const Node query = operand(graph, problem_.query);
    const Node keys = operand(graph, problem_.key, /*transposed=*/true);
    const Node scale = operand(graph, problem_.scale);
    const Node scores = causally_masked(graph, biased_scores(graph, query, keys, scale));
    const Node peak = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, graph.transient(row_shape()));
    const Node undivided = graph.pointwise(CUDNN_POINTWISE_EXP,
                                           {graph.pointwise(CUDNN_POINTWISE_SUB, {scores, peak})});
    const Node total =
        graph.reduce(CUDNN_REDUCE_TENSOR_ADD, undivided, graph.transient(row_shape()));
    const Node log_total = graph.pointwise(CUDNN_POINTWISE_LOG, {total});
    graph.pointwise(CUDNN_POINTWISE_ADD, {peak, log_total}, result(graph, problem_.logsumexp));
    const Node weights = graph.pointwise(CUDNN_POINTWISE_DIV, {undivided, total},
                                         graph.transient(score_shape(), problem_.dtype()));
    const Node values = operand(graph, problem_.value);
    graph.matmul(weights, values, result(graph, problem_.output));
  }

  // The transpose of `factors` times `rows`, summed over the heads that share a key.
  void sum_by_key(CudnnGraph& graph, const Node& factors, const Node& rows,
                  const AttentionProblem::Tensor& gradient) {
    const Node by_key = graph.transposed(factors, problem_.dtype());
    const Node sums = result(graph, gradient);
    if (problem_.group() == 1) {
      graph.matmul(by_key, rows, sums);
      return;
    }
    const Node of_each_head =
        graph.transient(per_head(problem_.keys(), gradient.shape[3]), problem_.dtype());
    graph.reduce(CUDNN_REDUCE_TENSOR_ADD, graph.matmul(by_key, rows, of_each_head), sums);
  }

  void describe_backward(CudnnGraph& graph) {
    const Node query = operand(graph, problem_.query);
    const Node keys = operand(graph, problem_.key, /*transposed=*/true);
    const Node values = operand(graph, problem_.value, /*transposed=*/true);
    const Node scale = operand(graph, problem_.scale);
    const Node output = operand(graph, problem_.output);
    const Node logsumexp = operand(graph, problem_.logsumexp);
    const Node gradient = operand(graph, problem_.output_gradient);

    const Node terms = graph.pointwise(CUDNN_POINTWISE_MUL, {gradient, output});
    const Node sum = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, terms, graph.transient(row_shape()));
    // The pattern has a factor here for dropout.
    const Node one = number(graph, 1);
    const Node mean = graph.pointwise(CUDNN_POINTWISE_MUL, {sum, one},
                                      scratch(graph, dense_form(DType::Float32, row_shape())));

    const Node scores = biased_scores(graph, query, keys, scale);
    const Node exponents = graph.pointwise(CUDNN_POINTWISE_SUB, {scores, logsumexp});
    const Node weights = graph.pointwise(CUDNN_POINTWISE_EXP, {causally_masked(graph, exponents)});
    sum_by_key(graph, weights, gradient, problem_.value_gradient);

    const Node of_weights = graph.matmul(gradient, values, graph.transient(score_shape()));
    const Node centred = graph.pointwise(CUDNN_POINTWISE_SUB, {of_weights, mean});
    const Node of_scores = graph.pointwise(CUDNN_POINTWISE_MUL, {centred, weights});
    const Node of_products = graph.pointwise(CUDNN_POINTWISE_MUL, {of_scores, scale});
    sum_by_key(graph, of_products, query, problem_.key_gradient);

    // Blocks of keys add to this atomically. Without it, cuDNN stores all the scores' gradients.
    const Node wide = scratch(graph, dense_form(DType::Float32, problem_.query.shape));
    graph.matmul(of_products, graph.transposed(keys, problem_.dtype()), wide);
    graph.pointwise(CUDNN_POINTWISE_IDENTITY, {wide}, result(graph, problem_.query_gradient));
  }

  static KernelGrid grid_of(CUfunction kernel, std::int64_t threads) {
    return {kernel, divide_up(threads, args::kAttentionThreads), args::kAttentionThreads};
  }

  void make_bias(const kernels::Arguments& arguments) const {
    constexpr std::int64_t kWarp = 32;
    const Shape& shape = problem_.mask->shape;
    const args::Address workspace = device_address(arguments.workspace);
    launch_with(grid_of(mask_to_bias_, shape[0] * shape[1] * shape[2] * kWarp),
                args::MaskToBias{.mask = BoundTensors(problem_, arguments).operand(*problem_.mask),
                                 .batch = shape[0],
                                 .heads = shape[1],
                                 .queries = shape[2],
                                 .keys = shape[3],
                                 .bias = workspace + bias_,
                                 .bias_row = bias_row(),
                                 .first_keys = workspace + first_keys_},
                arguments);
  }

  args::Rows first_keys(const kernels::Arguments& arguments) const {
    if (!problem_.mask) return {};
    const Shape& shape = problem_.mask->shape;
    return {device_address(arguments.workspace) + first_keys_,
            shape[0] > 1 ? shape[1] * shape[2] : 0, shape[1] > 1 ? shape[2] : 0,
            shape[2] > 1 ? 1 : 0};
  }

  void complete(const kernels::Arguments& arguments) const {
    const BoundTensors tensors(problem_, arguments);
    launch_with(
        grid_of(complete_, problem_.output.shape.numel() / args::Completion::kFeaturesOfThread),
        args::Completion{.batch = problem_.batch(),
                         .heads = problem_.heads(),
                         .queries = problem_.queries(),
                         .keys = problem_.keys(),
                         .features = problem_.value_features(),
                         .is_causal = problem_.is_causal,
                         .first_keys = first_keys(arguments),
                         .output = tensors.saved(problem_.output),
                         .logsumexp = tensors.saved(problem_.logsumexp),
                         .remainder = tensors.saved(problem_.remainder)},
        arguments);
  }

  AttentionProblem problem_;
  bool deterministic_;
  std::vector<Source> sources_;
  WorkspaceLayout layout_;
  std::size_t bias_ = 0;
  std::size_t first_keys_ = 0;
  std::size_t library_workspace_ = 0;
  CudnnPlanRef plan_;
  CUfunction mask_to_bias_ = nullptr;
  CUfunction complete_ = nullptr;
};

bool meets_an_erratum(const Context& context, const AttentionProblem& problem) {
  const bool may_overflow = problem.queries() == 1 || (problem.mask && problem.keys() % 128 == 64);
  return has_erratum(context, Erratum::AttentionIsUnsound) ||
         (!is_forward(problem) && may_overflow &&
          has_erratum(context, Erratum::AttentionGradientsOverflow));
}

}  // namespace

// cuDNN draws other random numbers than the definition does. And its gradient takes one statistic
// for each row, which beside an additive mask of -1e9 cannot hold both the peak and the sum.
bool suits_cudnn(const Context& context, const AttentionProblem& problem) {
  if (!is_half(problem.dtype()) || problem.dropout || problem.peak ||
      (problem.mask && problem.mask->shape[3] != problem.keys()) ||
      context.architecture() < kFirstFusedArchitecture || meets_an_erratum(context, problem)) {
    return false;
  }
  // Before 9.26 the gradient reads statistics as if they were dense, whatever their strides.
  const kernels::Strided statistics = form_of(problem.logsumexp);
  if (statistics.strides != dense_form(statistics.dtype, statistics.shape).strides) return false;
  std::vector tensors{problem.query, problem.key, problem.value, problem.output};
  if (!is_forward(problem)) {
    tensors.insert(tensors.end(), {problem.output_gradient, problem.query_gradient,
                                   problem.key_gradient, problem.value_gradient});
  }
  return std::ranges::all_of(tensors, has_fusable_rows);
}

bool cudnn_is_deterministic(const Context& context, const AttentionProblem& problem) {
  return is_forward(problem) || !has_erratum(context, Erratum::AtomicsAreUnmarked);
}

kernels::CallRef plan_cudnn_attention(Context& context, const AttentionProblem& problem) {
  auto call = std::make_shared<FusedAttention>(context, problem);
  return call->plan(context) ? call : nullptr;
}

}  // namespace weft::cuda
