#include <weft/nn/copies.h>

#include <weft/guards.h>
#include "frontend/nn/quantize.h"
#include "frontend/nn/state_dicts.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/unset.h"

namespace weft::nn {
namespace {

StateDict by_name(const NamedTensors& tensors) { return {tensors.begin(), tensors.end()}; }

// Each tensor of `targets` with the one of `sources` that has its name.
std::vector<detail::Load> paired(std::string_view owner, const NamedTensors& targets,
                                 const NamedTensors& sources) {
  const StateDict given = by_name(sources);
  detail::pair_with_module(owner, given, by_name(targets), /*strict=*/true);
  std::vector<detail::Load> pairs;
  for (const auto& [name, target] : targets) {
    if (!given.contains(name)) fail("{}: the source has no '{}'", owner, name);
    if (target.is_same(given.at(name))) fail("{}: the two modules share '{}'", owner, name);
    pairs.push_back({target, given.at(name)});
  }
  return pairs;
}

}  // namespace

StateDict Module::snapshot() const {
  StateDict state = state_dict();
  dispatch::as_one_program([&] {
    for (auto& [name, tensor] : state) tensor = tensor.clone();
  });
  return state;
}

void copy_module(Module& target, const Module& source) {
  detail::QuantizedLikeState quantized(target, source.state_dict());
  const std::vector<detail::Load> parameters =
      paired("copy_module", target.named_parameters(), source.named_parameters());
  std::vector<detail::Load> all =
      paired("copy_module", target.named_buffers(), source.named_buffers());
  all.insert(all.end(), parameters.begin(), parameters.end());
  for (auto& [to, from] : all) {
    to.set_grad({});
    dispatch::move_in_place(to, from.device(), from.dtype());
    from = from.detach();
  }
  detail::load_values(all);
  quantized.keep();
  for (const auto& [to, from] : parameters) to.requires_grad_(from.requires_grad());

  const NamedModules<const Module> originals = source.named_modules();
  const std::map<std::string, const Module*> original_of(originals.begin(), originals.end());
  for (const auto& [name, module] : target.named_modules()) {
    if (original_of.contains(name)) module->training_ = original_of.at(name)->training_;
  }
}

void update_average(const Module& average, const Module& source, const Tensor& count,
                    const AverageOptions& options) {
  if (options.decay) detail::check_fraction("AveragedModel", "decay", *options.decay);
  const auto parameters =
      paired("AveragedModel", average.named_parameters(), source.named_parameters());
  const auto buffers = paired("AveragedModel", average.named_buffers(), source.named_buffers());
  const NoGradGuard no_grad;
  dispatch::as_one_program([&] {
    const Tensor is_first = count == 0;
    const Tensor next = (count + 1).to(DType::Float64);
    const Tensor share = options.decay ? full_like(next, 1 - *options.decay) : 1 / next;
    const auto take_in = [&](const detail::Load& pair, bool averages) {
      const Tensor& to = pair.target;
      const Tensor from = pair.source.to(to.device()).to(to.dtype());
      to.copy_(averages && to.is_floating_point() ? where(is_first, from, to + (from - to) * share)
                                                  : from);
    };
    for (const detail::Load& pair : parameters) take_in(pair, true);
    for (const detail::Load& pair : buffers) take_in(pair, options.use_buffers);
    count.add_(1);
  });
}

}  // namespace weft::nn
