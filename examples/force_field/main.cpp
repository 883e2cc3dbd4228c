// Trains a message-passing potential on energies and forces, and then lets it drive molecular
// dynamics in float64. The neighbour list is found anew in every step, so the sizes keep changing.
// It fails unless the total energy stays within kEnergyBound for each atom over 10,000 steps.
#include <weft/weft.h>

#include <cmath>
#include <cstdio>
#include <exception>
#include <set>

#include "potential.h"

using namespace force_field;

namespace {

constexpr std::int64_t kSide = 3;
constexpr std::int64_t kAtoms = kSide * kSide * kSide;
constexpr int kTrainingSteps = 1500;
constexpr int kDynamicsSteps = 10'000;
constexpr double kTimeStep = 0.001;
constexpr double kEnergyBound = 1e-4;
constexpr std::int64_t kMostPrograms = 10;

// Atoms near the points of a cubic lattice. `spacing` is a number or a scalar.
Tensor cluster(const auto& spacing, double jitter) {
  const Tensor axis = arange(kSide, {.dtype = DType::Float64});
  const Tensor lattice = stack(meshgrid({axis, axis, axis}), -1).reshape({kAtoms, 3});
  return lattice * spacing + randn_like(lattice) * jitter;
}

// Gives the number of programs that it took.
std::int64_t train(const Potential& potential) {
  optim::Adam optimizer(potential.parameters(), {.lr = 0.01});
  optim::CosineAnnealingLR schedule(optimizer, kTrainingSteps);
  const auto step = jit([&] {
    const Tensor positions = cluster(0.75 + 0.35 * rand({}), 0.08);
    const Neighbours neighbours(positions);
    const auto [true_energy, true_forces] =
        energy_and_forces(reference_energy, positions, neighbours);
    const auto [energy, forces] =
        energy_and_forces(potential, positions, neighbours, /*for_training=*/true);
    const Tensor force_error = mse_loss(forces, true_forces);
    optimizer.zero_grad();
    (force_error + mse_loss(energy / kAtoms, true_energy / kAtoms)).backward();
    optimizer.step();
    return sqrt(force_error);
  });
  for (int i = 0; i <= kTrainingSteps; ++i, schedule.step()) {
    const auto error = step().item<double>();
    if (i % 500 == 0) std::printf("step %4d: the forces are off by %.4f\n", i, error);
  }
  return step.stats().programs;
}

}  // namespace

int main() try {
  manual_seed(0);
  Potential potential;
  potential.to(DType::Float64);
  std::int64_t programs = train(potential);
  potential.requires_grad_(false);

  // Velocity Verlet, in which the velocities are half a step ahead of the positions.
  const Tensor positions = cluster(1.0, 0.05);
  const Tensor velocities = randn_like(positions) * 0.3;
  std::set<std::int64_t> pair_counts;
  const auto step = jit([&] {
    positions.add_(velocities * kTimeStep);
    const Neighbours neighbours(positions);
    pair_counts.insert(neighbours.senders.size(0));
    const auto [energy, forces] = energy_and_forces(potential, positions, neighbours);
    const Tensor kinetic = square(velocities + forces * (kTimeStep / 2)).sum() / 2;
    velocities.add_(forces * kTimeStep);
    return (energy + kinetic) / kAtoms;
  });
  const auto first = step().item<double>();
  double drift = 0;
  for (int i = 0; i < kDynamicsSteps; ++i) {
    const double change = std::abs(step().item<double>() - first);
    if (!(change <= drift)) drift = change;
  }
  programs += step.stats().programs;

  std::printf(
      "%d steps, with %zu lengths of the neighbour list: the energy of each atom, %.4f, stayed "
      "within %.1e\n",
      kDynamicsSteps, pair_counts.size(), first, drift);
  std::printf("training and dynamics took %lld programs\n", static_cast<long long>(programs));
  return drift <= kEnergyBound && programs <= kMostPrograms ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "force_field: %s\n", error.what());
  return 1;
}
