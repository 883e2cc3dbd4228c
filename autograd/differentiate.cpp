#include "autograd/differentiate.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/base/fork.h"
#include "tracer/ir/call_templates.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/graph_hash.h"

namespace weft::autograd {

using namespace ir;

namespace {

// Room for about 1,000 derivatives and 200 templates of 30 KB. ResNet-50 has under a hundred
// derivatives. A template takes a millisecond or so to make again, so their room is generous.
constexpr std::size_t kDerivativeCacheBytes = std::size_t{1} << 20;
constexpr std::size_t kDerivativeTemplateBytes = std::size_t{6} << 20;

std::atomic<std::uint64_t> look_ups = 0;
std::atomic<std::uint64_t> misses = 0;

// A call to differentiate. Deriving it again gives the same symbols and saved values.
struct Recipe {
  const Op* op;
  OpRef kept_op;  // Null for an op of the table.
  Attributes attributes;
  std::vector<TensorType> inputs;
  std::vector<bool> needs_gradient;
};

struct GeneralDerivation {
  explicit GeneralDerivation(const Recipe& recipe) {
    const auto needs = std::make_unique<bool[]>(recipe.inputs.size());
    std::ranges::copy(recipe.needs_gradient, needs.get());
    general = generalize_call(*recipe.op, recipe.inputs, recipe.attributes, [&](const auto& call) {
      derivation.emplace(*recipe.op, call.attributes, call.inputs,
                         std::span(needs.get(), recipe.inputs.size()));
    });
  }

  std::optional<Derivation> derivation;
  Generalized general;
};

}  // namespace

// What the derivatives of one class of sizes share. It keeps its recipe rather than its derivation,
// whose Symbols are large and cannot be shared among threads.
class DerivativeTemplate {
 public:
  DerivativeTemplate(Recipe recipe, const GeneralDerivation& derived)
      : recipe_(std::move(recipe)),
        result_count_(derived.derivation->result_count()),
        differentiable_(derived.derivation->differentiable()),
        saved_(derived.derivation->saved()) {
    if (has_residuals()) {
      GraphTemplate graph(derived.derivation->forward(), *derived.general.symbols);
      bytes_ += graph.bytes();
      forward_ = graph_op(name(), std::move(graph));
    }
    // Nearly always, the results have gradients and the residuals have none.
    std::vector<bool> usual = differentiable_;
    std::fill(usual.begin() + static_cast<std::ptrdiff_t>(result_count_), usual.end(), false);
    bytes_ += add_backward(derived, std::move(usual));
  }

  std::string_view name() const { return base_name(*recipe_.op); }
  bool has_residuals() const { return differentiable_.size() > result_count_; }
  const Op& forward() const { return has_residuals() ? *forward_ : *recipe_.op; }
  std::size_t result_count() const { return result_count_; }
  bool differentiable(std::size_t output) const { return differentiable_[output]; }
  const std::vector<Saved>& saved() const { return saved_; }
  // Without the backward ops for other sets of gradients, which are rare.
  std::size_t bytes() const { return bytes_; }

  const Backward& backward(std::span<const bool> has_gradient) const {
    const std::scoped_lock lock(mutex_);
    for (const CachedBackward& cached : backwards_) {
      if (std::ranges::equal(cached.has_gradient, has_gradient)) return cached.backward;
    }
    add_backward(GeneralDerivation(recipe_), {has_gradient.begin(), has_gradient.end()});
    return backwards_.back().backward;
  }

 private:
  struct CachedBackward {
    std::vector<bool> has_gradient;
    Backward backward;
  };

  // Returns the bytes that it added.
  std::size_t add_backward(const GeneralDerivation& derived, std::vector<bool> has_gradient) const {
    auto [graph, inputs] = derived.derivation->backward(has_gradient);
    GraphTemplate body(graph, *derived.general.symbols);
    const std::size_t added = body.bytes();
    OpRef op =
        inputs.empty() ? nullptr : graph_op(format_text("{}_backward", name()), std::move(body));
    backwards_.push_back({std::move(has_gradient), {std::move(op), std::move(inputs)}});
    return added;
  }

  Recipe recipe_;
  std::size_t result_count_;
  std::vector<bool> differentiable_;
  std::vector<Saved> saved_;
  OpRef forward_;
  std::size_t bytes_ = 0;

  mutable ForkSafeMutex mutex_;
  mutable std::list<CachedBackward> backwards_;
};

Derivative::Derivative(const Op& op, const Attributes& attributes,
                       std::span<const TensorType> inputs, std::span<const bool> needs_gradient)
    // First, so that an error speaks of the true sizes.
    : forward_call_(infer_new_call(op, inputs, attributes)) {
  using Cache = TemplateCache<DerivativeTemplate>;
  static const Cache cache(kDerivativeTemplateBytes);
  Key key;
  key.add(forward_call_->key_without_sizes);
  for (const bool needs : needs_gradient) key.add_word(needs ? 1 : 0);
  auto [found, match] =
      cache.find_or_make(key.hash(), slots_of(forward_call_->attribute_sizes, inputs), [&] {
        ++misses;
        Recipe recipe{&op,
                      op.self.lock(),
                      attributes,
                      {inputs.begin(), inputs.end()},
                      {needs_gradient.begin(), needs_gradient.end()}};
        const GeneralDerivation derived(recipe);
        return Cache::Template{derived.general.matcher(), {std::move(recipe), derived}};
      });
  template_ = std::move(found);
  sizes_.emplace_back(Shape(match.symbols));
  if (template_->has_residuals()) forward_call_ = infer_new_call(forward(), inputs, sizes_);
}

std::string_view Derivative::op_type_name() const { return template_->name(); }
const Op& Derivative::forward() const { return template_->forward(); }
std::size_t Derivative::result_count() const { return template_->result_count(); }
bool Derivative::differentiable(std::size_t output) const {
  return template_->differentiable(output);
}
const std::vector<Saved>& Derivative::saved() const { return template_->saved(); }

const Backward& Derivative::backward(std::span<const bool> has_gradient) const {
  return template_->backward(has_gradient);
}

std::size_t Derivative::bytes() const {
  return sizeof(Attribute) + sizeof(InferredCall) + forward_call_->bytes();
}

DerivativeRef differentiate(const Op& op, const Attributes& attributes,
                            std::span<const TensorType> inputs,
                            std::span<const bool> needs_gradient) {
  WEFT_ASSERT(inputs.size() == needs_gradient.size());
  static auto* const cache = new RecentCache<Derivative>(kDerivativeCacheBytes);

  Key key;
  key.add(op);
  key.add(attributes);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    key.add(inputs[i]);
    key.add_word(needs_gradient[i] ? 1 : 0);
  }
  ++look_ups;
  return cache->find_or_make(key.hash(), [&] {
    return std::make_shared<const Derivative>(op, attributes, inputs, needs_gradient);
  });
}

CacheCounts derivative_cache_counts() {
  const std::uint64_t missed = misses;  // First, so that the look-ups include these.
  return {.hits = look_ups - missed, .misses = missed};
}

}  // namespace weft::autograd
