#include "kernels/cuda/convolution.h"

#include <array>
#include <exception>
#include <optional>
#include <utility>

#include "kernels/cuda/cudnn_engine.h"
#include "kernels/cuda/cudnn_session.h"
#include "runtime/base/check.h"
#include "runtime/base/parse.h"
#include "runtime/memory/memory.h"
#include "runtime/types/layout.h"

namespace weft::cuda {
namespace {

using kernels::Candidate;
using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;

// How many of a heuristic's suggestions are read, and how many of those become plans. For ResNet-50
// on an H200, timing 32 plans took twice as long as timing 12 and found nothing faster.
constexpr std::size_t kMaxSuggestions = 64;
constexpr std::size_t kPlansToTime = 12;
constexpr std::size_t kPlansWithoutTiming = 3;
// Reading suggestions is most of the cost of a plan: with cuDNN 9.19 on Zen 5, one plan takes
// 0.17 ms if only the first is read, and 1 to 7 ms if all are. So more are read only when needed.
constexpr std::array<std::size_t, 3> kSuggestionsToRead = {1, 8, kMaxSuggestions};

// The identifiers of ProductOperands' a, b and out.
constexpr std::array<std::int64_t, 3> kOperandIds = {'a', 'b', 'o'};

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

cudnnDataType_t data_type(DType dtype) {
  switch (dtype) {
    case DType::Float16: return CUDNN_DATA_HALF;
    case DType::BFloat16: return CUDNN_DATA_BFLOAT16;
    case DType::Float32: return CUDNN_DATA_FLOAT;
    case DType::Float64: return CUDNN_DATA_DOUBLE;
    default: fail_internal("a convolution of integers");
  }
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

// Dimensions are in logical order; only the strides say that channels are last.
Descriptor describe_tensor(std::int64_t id, DType dtype, const Shape& shape) {
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, data_type(dtype));
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, std::int64_t{kBufferAlignment});
  tensor.set_list(CUDNN_ATTR_TENSOR_DIMENSIONS, shape);
  tensor.set_list(CUDNN_ATTR_TENSOR_STRIDES, Layout::channels_last(shape.size()).strides(shape));
  tensor.finalize();
  return tensor;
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

// A graph of one operation, with its parts, which cuDNN may refer to for as long as a plan lives.
struct Description {
  std::vector<Descriptor> parts;
  Descriptor graph{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

// Null when cuDNN does not support the problem.
std::shared_ptr<const Description> describe(const CudnnSession& session,
                                            const ConvolutionProblem& problem) {
  const Operation& names = operation_of(problem.kind);
  auto description = std::make_shared<Description>();
  Descriptor operation(names.type);
  const auto attach = [&](Descriptor::Name name, Descriptor part) {
    operation.set(name, description->parts.emplace_back(std::move(part)));
  };
  for (std::size_t i = 0; i < kOperandIds.size(); ++i) {
    attach(names.operands[i],
           describe_tensor(kOperandIds[i], problem.dtype, problem.*shapes_of(problem.kind)[i]));
  }
  attach(names.geometry, describe_geometry(problem));
  if (problem.dtype == DType::Float64) {
    operation.set(names.alpha, 1.0);
    operation.set(names.beta, 0.0);
  } else {
    operation.set(names.alpha, 1.0F);
    operation.set(names.beta, 0.0F);
  }
  if (!operation.try_finalize()) return nullptr;
  description->graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS,
                         description->parts.emplace_back(std::move(operation)));
  session.aim_graph(description->graph);
  return description->graph.try_finalize() ? description : nullptr;
}

class Convolution final : public kernels::ProductCall {
 public:
  Convolution(CudnnSession& session, std::shared_ptr<const Description> description,
              Descriptor configuration, Descriptor plan, std::string name)
      : session_(session),
        description_(std::move(description)),
        configuration_(std::move(configuration)),
        plan_(std::move(plan)),
        name_(std::move(name)),
        workspace_bytes_(
            static_cast<std::size_t>(plan_.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE))) {}

  // A plan may own kernels, and cuDNN does not say that it waits for them before it unloads them.
  ~Convolution() override {
    session_.context().clean_up([this] {
      const std::unique_lock idle = session_.context().drain();
      const Descriptor destroyed = std::move(plan_);
    });
  }

  Convolution(const Convolution&) = delete;
  Convolution& operator=(const Convolution&) = delete;

  std::string name() const override { return name_; }
  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const kernels::ProductOperands& operands) const override {
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set_list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, kOperandIds);
    pack.set_list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                  std::array<const void*, 3>{operands.a, operands.b, operands.out});
    pack.set<const void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, operands.workspace);
    pack.finalize();
    session_.execute(plan_, pack, static_cast<CUstream>(operands.stream));
  }

 private:
  CudnnSession& session_;
  std::shared_ptr<const Description> description_;
  Descriptor configuration_;
  Descriptor plan_;
  std::string name_;
  std::size_t workspace_bytes_;
};

// Turns the heuristics' suggestions for one problem into plans.
class Search {
 public:
  Search(CudnnSession& session, const ConvolutionProblem& problem, std::size_t max_workspace_bytes)
      : session_(session),
        problem_(problem),
        max_workspace_bytes_(max_workspace_bytes),
        description_(describe(session, problem)) {}

  std::vector<Candidate> candidates(bool many, std::optional<std::size_t> only) {
    // An engine that compiles its kernel takes about a second for each size.
    for (const bool may_compile : {false, true}) {
      if (!may_compile && !problem_.sizes_vary) continue;
      may_compile_ = may_compile;
      for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
        std::vector<Candidate> found = candidates_of(mode, many, only);
        if (!found.empty()) return found;
      }
    }
    // To say that there is no plan would put loops in cuDNN's place, and keep them in the disk
    // cache.
    if (failure_ && !only) std::rethrow_exception(failure_);
    return {};
  }

 private:
  // An engine that fails is passed over, unless the cause is one that the caller can remove.
  bool try_finalize(Descriptor& descriptor) {
    try {
      return descriptor.try_finalize();
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const Error&) {
      failure_ = std::current_exception();
      return false;
    }
  }

  std::vector<Candidate> candidates_of(cudnnBackendHeurMode_t mode, bool many,
                                       std::optional<std::size_t> only) {
    std::vector<Candidate> found;
    const std::size_t first = mode == CUDNN_HEUR_MODE_FALLBACK ? kMaxSuggestions : 0;
    if (only && (*only < first || *only >= first + kMaxSuggestions)) return found;
    std::size_t next = only ? *only - first : 0;
    for (const std::size_t limit : kSuggestionsToRead) {
      if (limit <= next || (many && limit < kMaxSuggestions)) continue;
      std::vector<Descriptor> configurations = suggestions(mode, limit);
      for (; next < configurations.size(); ++next) {
        std::optional<Candidate> candidate = build(std::move(configurations[next]), first + next);
        if (candidate) found.push_back(*std::move(candidate));
        if (only || suffice(found, many)) return found;
      }
    }
    return found;
  }

  static bool suffice(const std::vector<Candidate>& found, bool many) {
    if (many) return found.size() == kPlansToTime;
    return found.size() == kPlansWithoutTiming || (!found.empty() && found.back().deterministic);
  }

  std::vector<Descriptor> suggestions(cudnnBackendHeurMode_t mode, std::size_t limit) {
    if (description_ == nullptr) return {};
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, description_->graph);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
    session_.aim_heuristic(heuristic);
    if (!try_finalize(heuristic)) return {};
    return heuristic.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                 limit);
  }

  std::optional<Candidate> build(Descriptor configuration, std::size_t suggestion) {
    const Engine engine = engine_of(configuration);
    const bool strict_float32 = problem_.dtype == DType::Float32 && !problem_.allow_tf32;
    if (!keeps_precision(engine, strict_float32) || is_faulty(engine, session_.context()) ||
        (engine.compiles && !may_compile_)) {
      return std::nullopt;
    }
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    session_.aim_plan(plan);
    if (!try_finalize(plan)) return std::nullopt;
    const bool deterministic =
        is_deterministic(engine, session_.context(), {&operation_of(problem_.kind).type, 1});
    const kernels::CallRef call = std::make_shared<Convolution>(
        session_, description_, std::move(configuration), std::move(plan),
        format_text("cuDNN engine {}{}", engine.index, deterministic ? "" : " (nondeterministic)"));
    if (call->workspace_bytes() > max_workspace_bytes_) return std::nullopt;
    // The engine is in the name too, so that another one in a suggestion's place is not taken for
    // the winner.
    return Candidate{.name = format_text("{} {}", suggestion, call->name()),
                     .plan = [call] { return call; },
                     .deterministic = deterministic};
  }

  CudnnSession& session_;
  ConvolutionProblem problem_;
  std::size_t max_workspace_bytes_;
  std::shared_ptr<const Description> description_;
  bool may_compile_ = true;
  std::exception_ptr failure_;
};

std::vector<Candidate> find(Context& context, const ConvolutionProblem& problem,
                            std::size_t max_workspace_bytes, bool many,
                            std::optional<std::size_t> only) {
  CudnnSession& session = CudnnSession::of(context);
  const std::scoped_lock lock(session.planning_mutex());
  context.make_current();
  return Search(session, at_least_2d(problem), max_workspace_bytes).candidates(many, only);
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
