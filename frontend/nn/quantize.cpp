#include "frontend/nn/quantize.h"

#include <weft/nn/basic.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "frontend/nn/quantizable_matrix.h"
#include "frontend/nn/quantized_weight.h"
#include "runtime/base/check.h"

namespace weft {
namespace {

using detail::WeightSlots;

struct WeightedLayer {
  std::string name;
  nn::Module* module;
  WeightSlots slots;

  // [out, in].
  Tensor matrix() const {
    const auto* offered = dynamic_cast<const detail::QuantizableMatrix*>(module);
    return offered != nullptr && offered->transposed ? slots.wide->t() : *slots.wide;
  }
  std::string owner() const {
    return name.empty() ? "quantize" : format_text("quantize: layer '{}'", name);
  }
  std::string entry(const char* member) const { return name + (name.empty() ? "" : ".") + member; }
};

// Layers that hold one wide weight.
using TiedLayers = std::vector<WeightedLayer>;

// What a module's visit_members() shows, as far as it bears on quantising.
class ShownMembers final : nn::MemberVisitor {
 public:
  explicit ShownMembers(const nn::Module& module) { module.visit_members(*this); }

  std::vector<const Tensor*> tensors;
  std::vector<const nn::Module*> children;

 private:
  void visit(std::string_view /*name*/, const nn::Parameter& one) override {
    tensors.push_back(&one);
  }
  void visit(std::string_view /*name*/, const nn::Buffer& one) override { tensors.push_back(&one); }
  void visit(std::string_view /*name*/, const nn::Module& one) override {
    children.push_back(&one);
  }
};

std::optional<WeightSlots> slots_of(nn::Module* module) {
  if (auto* linear = dynamic_cast<nn::Linear*>(module))
    return WeightSlots{&linear->weight, &linear->quantized};
  if (auto* table = dynamic_cast<nn::Embedding*>(module))
    return WeightSlots{&table->weight, &table->quantized};
  if (auto* offered = dynamic_cast<detail::QuantizableMatrix*>(module))
    return WeightSlots{offered->wide, &offered->quantized};
  return std::nullopt;
}

std::vector<WeightedLayer> weighted_layers(nn::Module& root) {
  std::vector<WeightedLayer> layers;
  for (const auto& [name, module] : root.named_modules()) {
    if (const auto slots = slots_of(module)) layers.push_back({name, module, *slots});
  }
  return layers;
}

// Leaves out an empty weight, and one that a member of another kind holds too.
std::vector<TiedLayers> convertible_weights(nn::Module& root) {
  const std::vector<WeightedLayer> layers = weighted_layers(root);
  std::vector<const Tensor*> others;
  for (nn::Module* module : root.modules()) {
    for (const Tensor* tensor : ShownMembers(*module).tensors) {
      const auto is_slot = [&](const WeightedLayer& layer) { return layer.slots.wide == tensor; };
      if (tensor->defined() && std::ranges::none_of(layers, is_slot)) others.push_back(tensor);
    }
  }
  std::vector<TiedLayers> weights;
  for (const WeightedLayer& layer : layers) {
    const Tensor& weight = *layer.slots.wide;
    const auto is_same = [&](const Tensor* other) { return other->is_same(weight); };
    if (!weight.defined() || weight.numel() == 0 || std::ranges::any_of(others, is_same)) continue;
    const auto tied = std::ranges::find_if(
        weights, [&](const TiedLayers& known) { return is_same(known.front().slots.wide); });
    (tied == weights.end() ? weights.emplace_back() : *tied).push_back(layer);
  }
  return weights;
}

// A class that extends a layer may list the members by itself, and its codes would never be saved.
void check_lists_quantized(const WeightedLayer& layer) {
  const auto probe = std::make_shared<nn::QuantizedWeight>();
  auto before = std::exchange(*layer.slots.quantized, probe);
  const ShownMembers shown(*layer.module);
  *layer.slots.quantized = std::move(before);
  if (std::ranges::count(shown.children, probe.get()) == 0) {
    fail("{}: it does not list the member `quantized`; give it WEFT_MEMBERS_WITH_BASE",
         layer.owner());
  }
}

}  // namespace

void nn::quantize(Module& module, const QuantizeOptions& options) {
  detail::check_quantized_format("quantize", options.bits, options.group_size);
  std::map<const Module*, int> bits;
  for (const WeightedLayer& layer : weighted_layers(module)) {
    const int asked = options.layer_bits ? options.layer_bits(layer.name) : options.bits;
    bits[layer.module] = asked;
    if (asked == 0) continue;
    detail::check_quantized_format(layer.owner(), asked, options.group_size);
    if (*layer.slots.quantized && !layer.slots.wide->defined()) {
      fail("{}: it is quantised already; for layer_bits to leave it alone, return 0",
           layer.owner());
    }
  }
  const auto bits_of = [&](const WeightedLayer& layer) { return bits.at(layer.module); };
  std::vector<TiedLayers> weights = convertible_weights(module);
  std::erase_if(weights,
                [&](const TiedLayers& tied) { return std::ranges::count(tied, 0, bits_of) > 0; });
  for (const TiedLayers& tied : weights) {
    detail::check_quantizable(tied.front().owner(), *tied.front().slots.wide);
    std::ranges::for_each(tied, check_lists_quantized);
  }
  for (const TiedLayers& tied : weights) {
    const auto converted = std::make_shared<QuantizedWeight>(
        tied.front().matrix(), bits_of(std::ranges::max(tied, {}, bits_of)), options.group_size);
    for (const WeightedLayer& layer : tied) {
      *layer.slots.quantized = converted;
      *layer.slots.wide = Parameter();
    }
  }
}

detail::QuantizedLikeState::QuantizedLikeState(nn::Module& module, const StateDict& state) {
  constexpr char kFormat[] = "quantized.format";
  const auto is_format = [&](const auto& entry) { return entry.first.ends_with(kFormat); };
  if (std::ranges::none_of(state, is_format)) return;
  for (const TiedLayers& tied : convertible_weights(module)) {
    const auto whole = std::ranges::find_if(tied, [&](const WeightedLayer& layer) {
      return state.contains(layer.entry(kFormat)) &&
             state.contains(layer.entry("quantized.codes")) &&
             state.contains(layer.entry("quantized.scales"));
    });
    if (whole == tied.end()) continue;
    const Tensor& format = state.at(whole->entry(kFormat));
    if (!format.defined() || format.dim() != 5) continue;
    check_quantized_format("load_state_dict: " + whole->entry(kFormat), format.size(2),
                           format.size(3));
    const auto room = std::make_shared<nn::QuantizedWeight>(
        quantized_zeros(whole->matrix(), static_cast<int>(format.size(2)), format.size(3)));
    for (const WeightedLayer& layer : tied) {
      check_lists_quantized(layer);
      changes_.push_back({layer.slots, nn::Parameter(), room});
    }
  }
  for (Change& change : changes_) {
    std::swap(change.wide, *change.slots.wide);
    std::swap(change.quantized, *change.slots.quantized);
  }
}

detail::QuantizedLikeState::~QuantizedLikeState() {
  for (Change& change : changes_) {
    *change.slots.wide = std::move(change.wide);
    *change.slots.quantized = std::move(change.quantized);
  }
}

}  // namespace weft
