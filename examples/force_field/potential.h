// Two potentials for a cluster of atoms: the reference, and a network that learns it. Lengths are
// in units of the bond, energies in those of its depth, and every atom has mass 1.
#pragma once

#include <weft/weft.h>

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

namespace force_field {

using namespace weft;

constexpr double kCutoff = 1.8;

// Each ordered pair of atoms that are nearer than the cutoff. Their number changes as atoms move.
struct Neighbours {
  explicit Neighbours(const Tensor& positions) {
    const Tensor apart = cdist(positions.detach(), positions.detach());
    const std::vector<Tensor> pairs = where((apart < kCutoff) & (apart > 0));
    receivers = pairs[0];
    senders = pairs[1];
  }

  // As [pairs, 1].
  Tensor distances(const Tensor& positions) const {
    return norm(positions.index_select(0, senders) - positions.index_select(0, receivers), {1},
                {.keepdim = true});
  }

  Tensor receivers;
  Tensor senders;
};

// Goes to 0 at the cutoff with its first derivatives, so that a pair which leaves the list takes no
// energy with it.
inline Tensor envelope(const Tensor& distances) { return pow(1 - pow(distances / kCutoff, 4), 3); }

inline Tensor repulsion(const Tensor& distances) {
  return (exp(8 * (1 - distances)) * envelope(distances)).sum() * 0.25;
}

// A metal: pairs repel, and each atom is bound by the square root of the density around it.
inline Tensor reference_energy(const Tensor& positions, const Neighbours& neighbours) {
  const Tensor distances = neighbours.distances(positions);
  const Tensor shares = exp(3 * (1 - distances)) * envelope(distances);
  const Tensor density =
      zeros_like(positions.narrow(1, 0, 1)).index_add(0, neighbours.receivers, shares);
  return repulsion(distances) - 4 * sqrt(density + 0.1).sum();
}

// Learns the binding by passing messages between neighbours. The repulsion is given, since no data
// has atoms that are very close.
struct Potential : nn::Module {
  static constexpr std::int64_t kWidth = 16;

  static nn::Sequential mlp(std::int64_t outputs) {
    return nn::Sequential(nn::Linear(kWidth, kWidth), nn::SiLU(), nn::Linear(kWidth, outputs));
  }

  struct Interaction : nn::Module {
    nn::Linear filter{kWidth, kWidth};
    nn::Sequential update = mlp(kWidth);
    WEFT_MEMBERS(filter, update)
  };

  nn::Parameter start{randn({kWidth})};
  std::array<Interaction, 2> interactions;
  nn::Sequential readout = mlp(1);
  nn::Buffer centres = linspace(0.5, kCutoff, kWidth);
  WEFT_MEMBERS(start, interactions, readout, centres)

  Tensor operator()(const Tensor& positions, const Neighbours& neighbours) const {
    const Tensor distances = neighbours.distances(positions);
    const Tensor basis = exp(-16 * square(distances - centres));
    Tensor features = start.expand({positions.size(0), kWidth});
    for (const Interaction& block : interactions) {
      const Tensor messages =
          features.index_select(0, neighbours.senders) * block.filter(basis) * envelope(distances);
      features = features +
                 block.update(zeros_like(features).index_add(0, neighbours.receivers, messages));
    }
    return repulsion(distances) + readout(features).sum();
  }
};

// The energy, and the forces, which are minus its gradient. To train on them, they need a graph.
template <typename Energy>
std::pair<Tensor, Tensor> energy_and_forces(const Energy& potential, const Tensor& positions,
                                            const Neighbours& neighbours,
                                            bool for_training = false) {
  const Tensor x = positions.detach().requires_grad_();
  const Tensor energy = potential(x, neighbours);
  const Tensor forces = -autograd::grad({energy}, {x}, {.create_graph = for_training})[0];
  return {for_training ? energy : energy.detach(), forces};
}

}  // namespace force_field
