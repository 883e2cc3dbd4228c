// Running one launch of a kernel on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/sim/memory.h"
#include "tests/sim/module.h"

namespace weft::sim {

struct Launch {
  Dim3 grid;
  Dim3 block;
  std::vector<std::vector<std::byte>> arguments;
};

inline std::uint64_t volume(Dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

inline std::uint64_t threads_of(const Launch& launch) {
  return volume(launch.grid) * volume(launch.block);
}

// Runs the blocks one at a time, and they and their threads in a shuffled order. It is a violation
// to leave an allocation or a shared array, to misalign an access, to race on shared memory, or to
// reach a barrier or a shuffle that other threads do not.
void run_grid(const Function& function, const Launch& launch, const Actor& actor);

}  // namespace weft::sim
