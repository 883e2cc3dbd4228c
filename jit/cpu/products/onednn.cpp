#include "jit/cpu/products/onednn.h"

#include <malloc.h>

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "jit/cpu/products/onednn_faults.h"
#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"
#include "runtime/base/environment.h"
#include "runtime/base/fork.h"
#include "runtime/base/once_cache.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/memory/memory.h"
#include "runtime/memory/reclaimable.h"

namespace weft::cpu {
namespace {

using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using kernels::MatmulProblem;
using kernels::Packing;
using kernels::ProductCall;
using kernels::ProductOperands;
using kernels::Strided;

using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using DataType = dnnl::memory::data_type;

const dnnl::engine& engine() {
  // Never destroyed: plans with static storage may outlive any other static.
  static const auto* const cpu = [] {
    // oneDNN's own cache would keep a thousand primitives that Weft has dropped: over 1 GiB.
    if (environment("ONEDNN_PRIMITIVE_CACHE_CAPACITY").empty())
      dnnl::set_primitive_cache_capacity(0);
    return new dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return *cpu;
}

// oneDNN's instruction sets are bit masks that include their predecessors.
bool has_isa(dnnl::cpu_isa isa) {
  const auto wanted = static_cast<unsigned>(isa);
  return (onednn_instructions() & wanted) == wanted;
}

std::optional<DataType> native_type(DType dtype) {
  if (dtype == DType::Float32) return DataType::f32;
  if (dtype == DType::BFloat16 && has_isa(dnnl::cpu_isa::avx512_core_bf16)) return DataType::bf16;
  if (dtype == DType::Float16 && has_isa(dnnl::cpu_isa::avx512_core_fp16)) return DataType::f16;
  return std::nullopt;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  // Otherwise ONEDNN_DEFAULT_FPMATH_MODE could round float32 operands.
  result.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return result;
}

// One of a primitive's tensors, and how it lies in our memory.
struct Argument {
  int id;
  Desc plain;
};

struct Description {
  dnnl::primitive_desc primitive;
  std::array<Argument, 3> arguments;  // ProductOperands' a, b and out.
  // What a gradient was described from. next_impl() reads it, but `primitive` does not own it.
  dnnl::primitive_desc forward = {};
};

// Its argument, if set, is the layout that the weights must have.
using Describe = std::function<Description(const std::optional<Desc>&)>;

// Picks implementations by name.
using Filter = std::function<bool(std::string_view)>;

// Moves on to the first implementation that is not `unwanted`, if there is any.
bool skip(dnnl::primitive_desc& primitive, const Filter& unwanted) {
  if (!primitive) return false;
  while (unwanted(primitive.impl_info_str())) {
    if (!primitive.next_impl()) return false;
  }
  return true;
}

bool skip_to_optimised(dnnl::primitive_desc& primitive, const Filter& unsound) {
  return skip(primitive, [&](std::string_view name) {
    return name.find("ref") != std::string_view::npos || unsound(name);
  });
}

// A primitive, with a reorder for each tensor that it wants in a layout of its own. It is right
// only for the number of threads that it was made with.
class Pipeline {
 public:
  explicit Pipeline(const Description& description) : name_(description.primitive.impl_info_str()) {
    const dnnl::primitive_desc& primitive = description.primitive;
    const auto place = [&](const Argument& argument, Base base) {
      const Place ours{argument.plain, base};
      const Desc wanted = primitive.query_md(dnnl::query::exec_arg_md, argument.id);
      return std::pair(ours, wanted == argument.plain ? ours : reserve(wanted));
    };
    const auto& [a, b, out] = description.arguments;
    const auto [our_a, its_a] = place(a, Base::A);
    const auto [our_b, its_b] = place(b, Base::B);
    const auto [our_out, its_out] = place(out, Base::Out);
    weights_ = its_b.desc;
    add_reorder(our_a, its_a);
    add_reorder(our_b, its_b);
    if (its_b.base != Base::B) packing_ = {stages_.size() - 1, its_b};
    add_stage(dnnl::primitive(primitive), primitive.scratchpad_desc(),
              {{a.id, its_a}, {b.id, its_b}, {out.id, its_out}});
    add_reorder(its_out, our_out);
  }

  const std::string& name() const { return name_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }

  bool reorders_weights() const { return packing_.has_value(); }
  // How the primitive wants `b`.
  const Desc& weights_desc() const { return weights_; }

  void run(const ProductOperands& operands) const {
    const dnnl::stream stream(engine());
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      if (operands.packed == nullptr || !packing_ || i != packing_->stage)
        execute(stages_[i], operands, stream);
    }
  }

  void pack(const ProductOperands& operands) const {
    execute(stages_[packing_.value().stage],
            {.b = operands.b, .workspace = operands.workspace, .packed = operands.out},
            dnnl::stream(engine()));
  }

 private:
  enum class Base : std::uint8_t { A, B, Out, Workspace };
  struct Place {
    Desc desc;
    Base base;
    std::size_t offset = 0;

    bool operator==(const Place& other) const {
      return base == other.base && offset == other.offset;
    }
  };
  using Arguments = std::vector<std::pair<int, Place>>;
  struct Stage {
    dnnl::primitive primitive;
    Arguments arguments;
  };

  // The stage that reorders `b`, and where to.
  struct Reordering {
    std::size_t stage;
    Place place;
  };

  void execute(const Stage& stage, const ProductOperands& operands,
               const dnnl::stream& stream) const {
    const std::array<const void*, 4> bases = {operands.a, operands.b, operands.out,
                                              operands.workspace};
    std::unordered_map<int, dnnl::memory> arguments;
    for (const auto& [id, place] : stage.arguments) {
      const bool is_packed = operands.packed != nullptr && packing_ && place == packing_->place;
      const void* data =
          is_packed ? operands.packed
                    : static_cast<const std::byte*>(bases[static_cast<std::size_t>(place.base)]) +
                          place.offset;
      arguments.emplace(id, dnnl::memory(place.desc, engine(), const_cast<void*>(data)));
    }
    stage.primitive.execute(stream, arguments);  // Synchronous under OpenMP.
  }

  Place reserve(const Desc& desc) {
    const Place place{desc, Base::Workspace, workspace_bytes_};
    workspace_bytes_ += round_up(desc.get_size(), kBufferAlignment);
    return place;
  }

  void add_stage(dnnl::primitive primitive, const Desc& scratchpad, Arguments arguments) {
    if (scratchpad.get_size() > 0) arguments.emplace_back(DNNL_ARG_SCRATCHPAD, reserve(scratchpad));
    stages_.push_back({std::move(primitive), std::move(arguments)});
  }

  void add_reorder(const Place& from, const Place& to) {
    if (from.base == to.base) return;
    const dnnl::reorder::primitive_desc reorder(engine(), from.desc, engine(), to.desc,
                                                attributes());
    add_stage(dnnl::reorder(reorder), reorder.scratchpad_desc(),
              {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  std::string name_;
  std::vector<Stage> stages_;
  Desc weights_;
  std::optional<Reordering> packing_;
  std::size_t workspace_bytes_ = 0;
};

// A call's pipelines, by the size of the team.
using Pipelines = std::map<int, Pipeline>;

// Keeps alive the pipelines that no program retains: those of eager ops, and of sizes that seldom
// come back. Sizes that keep changing pass through a small cache. Pipelines that are made again and
// again are part of a loop that is too long for that one, and go to a larger cache if the loop
// fits.
class RecentPipelines {
 public:
  // Of one call.
  struct History {
    std::int64_t last_made = 0;  // As a count of all that were.
    std::int64_t laps = 0;
  };

  explicit RecentPipelines(std::size_t bytes_each)
      : longest_loop_(static_cast<std::int64_t>(kRecurringBytes / bytes_each)),
        passing_(make_reclaimable_cache<Cache>(kPassingBytes / bytes_each, bytes_each)),
        recurring_(make_reclaimable_cache<Cache>(kRecurringBytes / bytes_each, bytes_each)) {}

  std::shared_ptr<Pipelines> make(History& history) {
    const std::int64_t number = ++made_;
    // Small lasting allocations split the blocks that dropped primitives leave, so that the next
    // ones take new pages. Unless the old ones go back, 1,200 sizes leave 80 MiB resident and
    // unused.
    if (number % (longest_loop_ / 4) == 0) malloc_trim(0);
    history = {number, number - history.last_made <= longest_loop_ ? history.laps + 1 : 1};
    return std::make_shared<Pipelines>();
  }

  void keep(const std::shared_ptr<Pipelines>& pipelines, const History& history) {
    Cache& cache = history.laps < kLapsToRecur ? passing_ : recurring_;
    cache.get(pipelines.get(), [&] { return pipelines; });
  }

 private:
  using Cache = OnceCache<const Pipelines*, std::shared_ptr<Pipelines>>;

  static constexpr std::size_t kPassingBytes = std::size_t{16} << 20;
  static constexpr std::size_t kRecurringBytes = std::size_t{256} << 20;
  static constexpr std::int64_t kLapsToRecur = 4;

  std::int64_t longest_loop_;
  std::atomic<std::int64_t> made_ = 0;
  Cache& passing_;
  Cache& recurring_;
};

// oneDNN does not tell what a primitive takes. These are typical resident sizes with AVX-512.
RecentPipelines& recent_matmuls() {
  static RecentPipelines recent(1280 << 10);
  return recent;
}
RecentPipelines& recent_convolutions() {
  static RecentPipelines recent(128 << 10);
  return recent;
}

// What oneDNN is asked for.
struct Request {
  std::string label;
  bool constant_weights;
  Describe describe;
  Filter unsound;
  RecentPipelines* recent;
  bool is_tiny = false;

  int threads() const { return is_tiny ? 1 : team_size(); }
};

// Makes a pipeline for each size of team that it meets, and again if they have been dropped.
class OneDnnCall final : public ProductCall {
 public:
  explicit OneDnnCall(Request request)
      : request_(std::move(request)), threads_(request_.threads()) {
    const std::shared_ptr<const Pipeline> first = pipeline(threads_);
    name_ = "oneDNN " + first->name();
    workspace_bytes_ = first->workspace_bytes();
    if (!request_.constant_weights) return;
    Desc& weights = weights_.emplace(first->weights_desc());
    if (!first->reorders_weights()) return;
    const std::vector<std::uint8_t> blob = weights.get_blob();
    packing_ = {format_text("oneDNN {}", std::string(blob.begin(), blob.end())),
                weights.get_size()};
  }

  std::string name() const override { return name_; }
  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  std::size_t spare_bytes() const override {
    const int threads = request_.threads();
    const std::size_t bytes = threads == threads_ ? 0 : pipeline(threads)->workspace_bytes();
    return bytes > workspace_bytes_ ? bytes : 0;
  }

  void run(const ProductOperands& operands) const override { apply(&Pipeline::run, operands); }
  std::shared_ptr<const void> retain() const override { return pipeline(threads_); }

  Packing packing() const override { return packing_; }
  void pack(const ProductOperands& operands) const override { apply(&Pipeline::pack, operands); }

 private:
  void apply(void (Pipeline::*action)(const ProductOperands&) const, ProductOperands operands) const
      try {
    const int threads = request_.threads();
    const std::shared_ptr<const Pipeline> chosen = pipeline(threads);
    const OpenMpThreads setting(threads);
    std::optional<Buffer> larger;
    if (const std::size_t bytes = chosen->workspace_bytes(); bytes > workspace_bytes_) {
      operands.workspace = bytes <= operands.spare.size()
                               ? operands.spare.data()
                               : larger.emplace(Device::cpu(), bytes).data();
    }
    (*chosen.*action)(operands);
  } catch (const dnnl::error& error) {
    fail("oneDNN cannot run {}: {}", request_.label, error.what());
  }

  // The pointer shares the ownership of all the call's pipelines.
  std::shared_ptr<const Pipeline> pipeline(int threads) const try {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Pipelines> all = pipelines_.lock();
    if (all == nullptr) pipelines_ = all = request_.recent->make(history_);
    auto found = all->find(threads);
    if (found == all->end()) {
      const OpenMpThreads setting(threads);
      // What was packed for one team must serve another.
      const std::optional<Desc> weights = threads == threads_ ? std::nullopt : weights_;
      Description description = request_.describe(weights);
      if (!skip_to_optimised(description.primitive, request_.unsound)) {
        description = request_.describe(weights);
        skip(description.primitive, request_.unsound);
      }
      found = all->try_emplace(threads, description).first;
    }
    request_.recent->keep(all, history_);
    return {all, &found->second};
  } catch (const dnnl::error& error) {
    fail("oneDNN cannot plan {}: {}", request_.label, error.what());
  }

  Request request_;
  int threads_;  // The team that the members below describe.
  std::string name_;
  std::size_t workspace_bytes_ = 0;
  std::optional<Desc> weights_;  // Their layout, if they are constant.
  Packing packing_;

  mutable ForkSafeMutex mutex_;
  mutable std::weak_ptr<Pipelines> pipelines_;
  mutable RecentPipelines::History history_;
};

// Null unless oneDNN has an optimised implementation that is not unsound.
std::shared_ptr<const ProductCall> plan(const Request& request) try {
  const OpenMpThreads setting(request.threads());
  if (Description found = request.describe({});
      !skip_to_optimised(found.primitive, request.unsound))
    return nullptr;
  return std::make_shared<OneDnnCall>(request);
} catch (const dnnl::error& error) {
  fail("oneDNN cannot plan {}: {}", request.label, error.what());
}

Desc activation_desc(const Shape& shape, DataType type) {
  static constexpr std::array kTags = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
  return {shape.to_vector(), type, kTags.at(shape.size() - 3)};
}

Desc weight_desc(const Shape& shape, std::int64_t groups, DataType type) {
  static constexpr std::array kTags = {Tag::owi, Tag::ohwi, Tag::odhwi};
  static constexpr std::array kGroupedTags = {Tag::gowi, Tag::gohwi, Tag::godhwi};
  dnnl::memory::dims dims = shape.to_vector();
  if (groups == 1) return {dims, type, kTags.at(shape.size() - 3)};
  dims.at(0) /= groups;
  dims.insert(dims.begin(), groups);
  return {dims, type, kGroupedTags.at(shape.size() - 3)};
}

Desc any_layout(const Desc& desc) { return {desc.get_dims(), desc.get_data_type(), Tag::any}; }

// oneDNN chooses the weights' layout unless it is `fixed`, and with `repack_activations` that of
// the others too.
Description describe(const ConvolutionProblem& problem, DataType type, bool repack_activations,
                     const std::optional<Desc>& fixed) {
  const Desc x = activation_desc(problem.x, type);
  const Desc w = weight_desc(problem.w, problem.groups, type);
  const Desc y = activation_desc(problem.y, problem.wide_result ? DataType::f32 : type);
  const Desc source = repack_activations ? any_layout(x) : x;
  const Desc weights = fixed.value_or(any_layout(w));
  const Desc destination = repack_activations ? any_layout(y) : y;
  const dnnl::memory::dims stride = problem.stride.to_vector();
  const dnnl::memory::dims padding = problem.padding.to_vector();
  dnnl::memory::dims gaps = problem.dilation.to_vector();
  for (auto& gap : gaps) --gap;  // oneDNN counts a dense window as dilation 0.

  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  constexpr bool kAllowEmpty = true;
  const dnnl::convolution_forward::primitive_desc forward(
      engine(), dnnl::prop_kind::forward_training, kDirect, source, weights, destination, stride,
      gaps, padding, padding, attributes(), kAllowEmpty);
  if (!forward || problem.kind == ConvolutionKind::Forward) {
    return {forward, {{{DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_DST, y}}}};
  }
  if (problem.kind == ConvolutionKind::DataGradient) {
    return {dnnl::convolution_backward_data::primitive_desc(
                engine(), kDirect, source, weights, destination, stride, gaps, padding, padding,
                forward, attributes(), kAllowEmpty),
            {{{DNNL_ARG_DIFF_DST, y}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_DIFF_SRC, x}}},
            forward};
  }
  return {dnnl::convolution_backward_weights::primitive_desc(
              engine(), kDirect, source, weights, destination, stride, gaps, padding, padding,
              forward, attributes(), kAllowEmpty),
          {{{DNNL_ARG_DIFF_DST, y}, {DNNL_ARG_SRC, x}, {DNNL_ARG_DIFF_WEIGHTS, w}}},
          forward};
}

// Whether its multiply-adds take less time than waking other threads does.
bool is_tiny(const ConvolutionProblem& problem) {
  constexpr std::int64_t kMostMultiplyAdds = 32'768;
  return problem.y.numel() / problem.w[0] <= kMostMultiplyAdds / problem.w.numel();
}

// It has no primitive if oneDNN cannot express the strides.
Description describe(const MatmulProblem& problem, DataType type) {
  constexpr bool kAllowEmpty = true;
  const auto matrices = [](Strided tensor, DataType element) {
    const auto extent = static_cast<std::int64_t>(extent_of(tensor));
    for (std::size_t d = 0; d + 2 < tensor.shape.size(); ++d) {
      // oneDNN broadcasts a dimension of size 1.
      if (tensor.strides[d] == 0) tensor.shape[d] = 1, tensor.strides[d] = extent;
    }
    return Desc(tensor.shape.to_vector(), element, tensor.strides.to_vector(), kAllowEmpty);
  };
  const std::array tensors = tensors_of(problem);
  const Desc a = matrices(tensors[0], type);
  const Desc b = matrices(tensors[1], type);
  const Desc out = matrices(tensors[2], problem.wide_result ? DataType::f32 : type);
  if (!a || !b || !out) return {};
  return {dnnl::matmul::primitive_desc(engine(), a, b, out, attributes(), kAllowEmpty),
          {{{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, out}}}};
}

}  // namespace

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return format_text("{}.{}.{}", version.major, version.minor, version.patch);
}

unsigned onednn_instructions() { return static_cast<unsigned>(dnnl::get_effective_cpu_isa()); }

bool onednn_takes(DType dtype) { return native_type(dtype).has_value(); }

std::shared_ptr<const ProductCall> plan_onednn(const ConvolutionProblem& problem) {
  const std::optional<DataType> type = native_type(problem.dtype);
  if (!type) return nullptr;
  for (const bool repack : {false, true}) {
    auto call = plan({to_string(problem), problem.constant_weights,
                      [=](const std::optional<Desc>& weights) {
                        return describe(problem, *type, repack, weights);
                      },
                      [=](std::string_view name) { return onednn_is_unsound(name, problem); },
                      &recent_convolutions(), is_tiny(problem)});
    if (call) return call;
  }
  return nullptr;
}

std::shared_ptr<const ProductCall> plan_onednn(const MatmulProblem& problem) {
  const std::optional<DataType> type = native_type(problem.dtype);
  if (!type || problem.narrow_b || onednn_is_unsound(problem)) return nullptr;
  return plan({to_string(problem), /*constant_weights=*/false,
               [=](const auto&) { return describe(problem, *type); },
               [](std::string_view) { return false; }, &recent_matmuls()});
}

}  // namespace weft::cpu
