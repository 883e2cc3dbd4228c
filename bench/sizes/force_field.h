// A message-passing force field like SchNet, trained on energies and forces. The forces are the
// energy's gradient, so a step takes second derivatives. Its twin is in models.py.
#pragma once

#include <weft/weft.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <numbers>
#include <random>
#include <tuple>
#include <vector>

#include "case.h"

namespace weft::bench::force_field {

constexpr std::int64_t kSpecies = 10;
constexpr std::int64_t kWidth = 64;
constexpr std::int64_t kGaussians = 32;
constexpr std::int64_t kInteractions = 3;
// In the spacings of the lattice that the atoms are scattered around.
constexpr double kCutoff = 4;
// Edges for each atom.
constexpr Range kNeighbours{10, 26};

inline Tensor shifted_softplus(const Tensor& x) { return softplus(x) - std::numbers::ln2; }

struct Mlp : nn::Module {
  Mlp(std::int64_t inputs, std::int64_t outputs) : first(inputs, kWidth), second(kWidth, outputs) {}
  Tensor operator()(const Tensor& x) const { return second(shifted_softplus(first(x))); }

  nn::Linear first;
  nn::Linear second;
  WEFT_MEMBERS(first, second)
};

struct Interaction : nn::Module {
  Mlp filter{kGaussians, kWidth};
  nn::Linear project{kWidth, kWidth, {.bias = false}};
  Mlp update{kWidth, kWidth};
  WEFT_MEMBERS(filter, project, update)
};

struct Model : nn::Module {
  nn::Embedding species{kSpecies, kWidth};
  std::array<Interaction, kInteractions> interactions;
  Mlp readout{kWidth, 1};
  nn::Buffer centres = linspace(0, kCutoff, kGaussians);
  WEFT_MEMBERS(species, interactions, readout, centres)

  Tensor energy(const Tensor& positions, const StateDict& system) const {
    const Tensor& senders = system.at("senders");
    const Tensor& receivers = system.at("receivers");
    const Tensor offsets =
        positions.index_select(0, senders) - positions.index_select(0, receivers);
    const Tensor distances = offsets.square().sum(1, {.keepdim = true}).sqrt();
    const Tensor basis = exp(-4 * (distances - centres).square());
    const Tensor envelope = 0.5 * (cos(distances * (std::numbers::pi / kCutoff)) + 1);
    Tensor x = species(system.at("species"));
    for (const Interaction& block : interactions) {
      const Tensor messages =
          block.project(x).index_select(0, senders) * (block.filter(basis) * envelope);
      x = x + block.update(zeros_like(x).index_add(0, receivers, messages));
    }
    return readout(x).sum();
  }

  Tensor loss(const StateDict& system) const {
    const Tensor positions = system.at("positions").detach().requires_grad_();
    const Tensor total = energy(positions, system);
    const Tensor forces = -autograd::grad({total}, {positions}, {.create_graph = true})[0];
    return mse_loss(total / positions.size(0), system.at("energy")) +
           mse_loss(forces, system.at("forces"));
  }
};

// Atoms near the points of a cubic lattice, as [atoms, 3].
inline std::vector<float> draw_positions(std::int64_t atoms, Random& random) {
  const auto side = static_cast<std::int64_t>(std::ceil(std::cbrt(atoms)));
  std::uniform_real_distribution jitter(-0.3F, 0.3F);
  std::vector<float> positions;
  for (std::int64_t atom = 0; atom < atoms; ++atom) {
    for (const std::int64_t point : {atom % side, atom / side % side, atom / side / side}) {
      positions.push_back(static_cast<float>(point) + jitter(random));
    }
  }
  return positions;
}

// The edges join the nearest pairs of atoms, and are sorted by receiver as a neighbour list is.
inline StateDict draw(std::int64_t atoms, std::int64_t edges, Random& random) {
  struct Pair {
    float squared_distance;
    std::int64_t receiver;
    std::int64_t sender;
  };
  const std::vector<float> positions = draw_positions(atoms, random);
  std::vector<Pair> pairs;
  for (std::int64_t i = 0; i < atoms; ++i) {
    for (std::int64_t j = 0; j < i; ++j) {
      float squared = 0;
      for (int axis = 0; axis < 3; ++axis) {
        const float offset = positions[3 * i + axis] - positions[3 * j + axis];
        squared += offset * offset;
      }
      if (squared < kCutoff * kCutoff)
        pairs.insert(pairs.end(), {{squared, i, j}, {squared, j, i}});
    }
  }
  if (std::ssize(pairs) < edges) throw Error("too few pairs of atoms are within the cutoff");
  std::ranges::nth_element(pairs, pairs.begin() + edges, {}, &Pair::squared_distance);
  pairs.resize(edges);
  std::ranges::sort(pairs, {}, [](const Pair& p) { return std::tuple(p.receiver, p.sender); });
  std::vector<std::int64_t> senders;
  std::vector<std::int64_t> receivers;
  for (const Pair& pair : pairs) {
    senders.push_back(pair.sender);
    receivers.push_back(pair.receiver);
  }
  return {{"positions", to_tensor(positions, {atoms, 3})},
          {"senders", tensor(senders)},
          {"receivers", tensor(receivers)},
          {"species", draw_ids({atoms}, kSpecies, random)},
          {"energy", draw_reals({}, random)},
          {"forces", draw_reals({atoms, 3}, random)}};
}

// A size is the number of edges.
inline Case make_case(std::int64_t atoms, Random& random) {
  const auto net = std::make_shared<Model>();
  return {
      .net = net,
      .sizes = shuffled_sizes({{kNeighbours.least * atoms, kNeighbours.most * atoms}}, random),
      .draw = [atoms](const Shape& size, Random& source) { return draw(atoms, size[0], source); },
      .forward = [net](const Input& input) { return net->loss(input.tensors); },
      .trains = true};
}

}  // namespace weft::bench::force_field
