// Running calls on scratch memory, to time them and to check their results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/call_kind.h"
#include "kernels/tuning_device.h"

namespace weft::kernels {

// What the problem's operands hold in every trial.
std::vector<TrialOperand> trial_operands(const Problem& problem, const TrialShaper& shape = {});

// About `count` indices into `shape`: its first and last elements, others on its edges, and others
// anywhere. The same arguments always give the same ones.
std::vector<Dims> sample_indices(const Shape& shape, std::int64_t count);

// The scratch memory that time_calls() takes: what one run of the neediest call does.
std::size_t timing_bytes(const Problem& problem, std::span<const CallRef> calls);

// The three functions below throw OutOfMemoryError when the device has too little scratch memory.

// As TuningDevice::time().
std::vector<double> time_calls(const Problem& problem, std::span<const CallRef> calls,
                               TuningDevice& device, const TrialShaper& shape = {});

// A sample of what a trusted call gives. Empty if the device refuses it.
std::vector<Expectation> observe(const Problem& problem, const Call& call, TuningDevice& device,
                                 const TrialShaper& shape = {});

struct Verdict {
  bool ran = true;    // False if the device refused the call.
  std::string fault;  // The first element that is not as expected, if there is one.
};

Verdict check(const Problem& problem, const Call& call, std::span<const Expectation> expected,
              TuningDevice& device, const TrialShaper& shape = {});

}  // namespace weft::kernels
