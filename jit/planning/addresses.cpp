#include "jit/planning/addresses.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "jit/planning/arena.h"

namespace weft::compiler {
namespace {

using loop::TensorId;
using Places = std::map<TensorId, Operand>;

void place_externals(const Launches& launches, const std::vector<TensorId>& externals,
                     std::size_t inputs, const Aliases& aliases, Plan& plan, Places& places) {
  for (const TensorId tensor : externals) {
    places[tensor] = {Operand::Source::External, static_cast<std::int64_t>(plan.externals.size())};
    plan.externals.push_back({.is_buffer = !aliases.is_number[tensor],
                              .read = plan.externals.size() < inputs,
                              .bytes = launches.bytes[tensor]});
  }
  for (const Launch& launch : launches.list) {
    for (const TensorId tensor : launch.writes) {
      if (places.contains(tensor)) plan.externals[places[tensor].value].written = true;
    }
  }
}

void place_in_arena(const Launches& launches, Plan& plan, Places& places) {
  std::map<TensorId, std::size_t> block_of;
  std::vector<Lifetime> blocks;
  for (std::size_t step = 0; step < launches.list.size(); ++step) {
    const Launch& launch = launches.list[step];
    const auto use = [&](TensorId tensor) {
      if (places.contains(tensor)) return;
      const auto [entry, is_new] = block_of.try_emplace(tensor, blocks.size());
      if (is_new) blocks.push_back({launches.bytes[tensor], step, step});
      Lifetime& block = blocks[entry->second];
      block.last = std::max(block.last, launch.join.value_or(step + 1) - 1);
    };
    std::ranges::for_each(launch.reads, use);
    std::ranges::for_each(launch.writes, use);
    if (const auto* call = std::get_if<LibraryWork>(&launch.work)) use(call->workspace);
  }
  const Arena arena = plan_arena(blocks);
  plan.arena_bytes = arena.bytes;
  for (const auto& [tensor, block] : block_of) {
    places[tensor] = {Operand::Source::Arena, static_cast<std::int64_t>(arena.offsets[block])};
  }
}

KernelLaunch::Instance place_instance(const loop::LoweredNest& lowered, const Places& places) {
  KernelLaunch::Instance instance{.tasks = lowered.tasks};
  for (const loop::KernelArgument& argument : lowered.arguments) {
    instance.arguments.push_back(
        argument.tensor
            ? places.at(*argument.tensor)
            : Operand{Operand::Source::Immediate, static_cast<std::int64_t>(argument.word)});
  }
  return instance;
}

}  // namespace

Plan assign_addresses(Launches launches, const std::vector<TensorId>& externals, std::size_t inputs,
                      const Aliases& aliases) {
  Plan plan;
  Places places;
  place_externals(launches, externals, inputs, aliases, plan, places);
  place_in_arena(launches, plan, places);

  std::unordered_map<Hash, std::size_t> kernels;
  const auto place_kernel = [&](KernelWork& instances) {
    const auto [entry, is_new] =
        kernels.try_emplace(loop::hash_of(instances[0].kernel), plan.kernels.size());
    if (is_new) plan.kernels.push_back(std::move(instances[0].kernel));
    KernelLaunch placed{entry->second};
    for (const loop::LoweredNest& instance : instances) {
      placed.instances.push_back(place_instance(instance, places));
    }
    return placed;
  };
  for (Launch& launch : launches.list) {
    auto* call = std::get_if<LibraryWork>(&launch.work);
    if (call == nullptr) {
      plan.steps.push_back({place_kernel(std::get<KernelWork>(launch.work)), launch.join});
      continue;
    }
    LibraryLaunch placed{call->call, places.at(call->a), places.at(call->b), places.at(call->out),
                         places.at(call->workspace)};
    if (call->bias) placed.bias = places.at(*call->bias);
    if (!call->epilogue.empty()) placed.epilogue = place_kernel(call->epilogue);
    for (const TensorId tensor : call->companions) placed.companions.push_back(places.at(tensor));
    if (call->source) {
      placed.steady = {.source = static_cast<std::size_t>(places.at(*call->source).value),
                       .bytes = launches.bytes[call->b]};
      if (!call->preparation.empty()) placed.steady->preparation = place_kernel(call->preparation);
    }
    plan.steps.push_back({std::move(placed), launch.join});
  }
  return plan;
}

}  // namespace weft::compiler
