// Timing the algorithms for a problem against each other.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kernels/library_call.h"

namespace weft::cpu {

// Of LibraryOperands' a, b and out.
using OperandBytes = std::array<std::size_t, 3>;

// The scratch memory that time_calls() takes: what one run of the neediest call does.
std::size_t timing_bytes(std::span<const std::shared_ptr<const kernels::LibraryCall>> calls,
                         const OperandBytes& bytes);

// The least time, in seconds, that each call takes when it is not preempted; infinity if it always
// was. They take turns, so that other disturbances fall on all of them. Packed weights come from
// memory, as in a model whose other layers have run meanwhile.
std::vector<double> time_calls(std::span<const std::shared_ptr<const kernels::LibraryCall>> calls,
                               const OperandBytes& bytes);

// Timings share their memory until this is called: fresh pages cost more than the calls do.
void release_timing_memory();

}  // namespace weft::cpu
