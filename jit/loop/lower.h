// From a nest and its schedule to the loop IR.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "jit/loop/loop_ir.h"
#include "jit/loop/nest.h"
#include "jit/loop/schedule.h"

namespace weft::loop {

// One of the nest's tensors or numbers, or else a word that is known now.
struct KernelArgument {
  std::optional<TensorId> tensor;
  std::uint64_t word = 0;
};

struct LoweredNest {
  Kernel kernel;
  std::vector<KernelArgument> arguments;
  std::int32_t tasks = 1;
};

// `split_atom` is given for the partial half of a split reduction.
LoweredNest lower(const Nest& nest, const Schedule& schedule,
                  std::optional<AtomId> split_atom = std::nullopt);

}  // namespace weft::loop
