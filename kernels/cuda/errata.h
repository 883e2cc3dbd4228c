// The known faults of NVIDIA's libraries, by version and architecture. errata.cpp has the list, and
// what Weft does about each.
#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>
#include <vector>

#include "runtime/cuda/context.h"

namespace weft::cuda {

enum class Erratum : std::uint8_t {
  WideMatrixOverflows,
  TensorMemoryIsShared,
  MatmulAccessesIllegally,
  AtomicsAreUnmarked,
  AttentionIsUnsound,
  AttentionGradientsOverflow,
};

// Whether it holds for this GPU and the libraries that are loaded.
bool has_erratum(const Context& context, Erratum erratum);

// Two sentences for each that does: the fault, and what Weft does about it.
std::vector<std::string_view> describe_errata(const Context& context);

// Held while library calls are tuned. Under TensorMemoryIsShared it keeps other threads from
// queueing programs meanwhile; otherwise it locks nothing.
[[nodiscard]] std::unique_lock<std::mutex> library_turn(const Context& context);

}  // namespace weft::cuda
