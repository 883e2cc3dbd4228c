// From a nest and its schedule to the loop IR.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "jit/loop/loop_ir.h"
#include "jit/loop/nest.h"
#include "jit/loop/schedule.h"

namespace weft::loop {

// One of the nest's tensors or numbers, or else a word: a size, or the bits of a constant.
struct KernelArgument {
  std::optional<TensorId> tensor;
  Size word;
};

struct LoweredNest {
  Kernel kernel;
  std::vector<KernelArgument> arguments;
  Size tasks = 1;  // It fits an int32.
};

// The second half of a split reduction. Of the tasks that share some kept points, the last one to
// end its first half runs this for them.
struct Merge {
  Nest nest;
  Schedule schedule;
};

// `split_atom` is given for the partial half of a split reduction, and for both halves of a split
// scan.
LoweredNest lower(const Nest& nest, const Schedule& schedule,
                  std::optional<AtomId> split_atom = std::nullopt,
                  const std::optional<Merge>& merge = std::nullopt);

}  // namespace weft::loop
