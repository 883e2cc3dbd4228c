#include "kernels/trial.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <random>

#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"
#include "runtime/memory/memory.h"
#include "runtime/types/elements.h"
#include "runtime/types/number.h"

namespace weft::kernels {
namespace {

// Primes, so that no usual stride meets the same values again, and no two operands repeat together.
constexpr std::array<std::size_t, 5> kPeriods = {1021, 1031, 1033, 1039, 1049};

double draw(DType dtype, std::minstd_rand& random) {
  const auto below = [&](unsigned bound) { return static_cast<double>(random() % bound); };
  if (is_floating_point(dtype)) return (below(129) - 64) / 64;
  if (dtype == DType::Int8) return below(15) - 7;
  return below(dtype == DType::UInt8 ? 8 : 2);
}

std::vector<std::byte> encoded(DType dtype, std::span<const double> values) {
  std::vector<std::byte> bytes(values.size() * element_size(dtype));
  store_elements(dtype, bytes.data(), values);
  return bytes;
}

// Where a problem's tensors lie in scratch memory: the operands, the results, and the workspace.
struct ScratchLayout {
  // A call reads either the constant operand or its packing, so those share their room.
  ScratchLayout(const Problem& problem, std::size_t workspace_bytes, std::size_t packed_bytes) {
    const auto add = [&](std::size_t size) {
      offsets.push_back(bytes);
      bytes += round_up(size, kBufferAlignment);
    };
    for (std::size_t i = 0; i < problem.operands.size(); ++i) {
      add(std::max(bytes_of(problem.operands[i]),
                   i == problem.constant_operand ? packed_bytes : 0));
    }
    for (const Strided& result : problem.results) add(bytes_of(result));
    add(workspace_bytes);
  }

  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
};

ScratchLayout timing_layout(const Problem& problem, std::span<const CallRef> calls) {
  std::size_t workspace_bytes = 0;
  std::size_t packed_bytes = 0;
  for (const CallRef& call : calls) {
    workspace_bytes = std::max(workspace_bytes, call->workspace_bytes());
    packed_bytes = std::max(packed_bytes, call->packing().bytes);
  }
  return {problem, workspace_bytes, packed_bytes};
}

// A problem's tensors in scratch memory, with the operands filled in.
class Trial {
 public:
  Trial(const Problem& problem, const ScratchLayout& layout, TuningDevice& device,
        const TrialShaper& shape)
      : problem_(problem),
        memory_(memory_of(device.device())),
        scratch_(device.scratch(layout.bytes)),
        workspace_(scratch_.get() + layout.offsets.back()) {
    auto offset = layout.offsets.begin();
    const std::vector<TrialOperand> values = trial_operands(problem, shape);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Strided& operand = problem.operands[i];
      std::byte* first = scratch_.get() + *offset++;
      repeat(encoded(operand.dtype, values[i].period), first, bytes_of(operand));
      for (const TrialOperand::Patch& patch : values[i].patches) {
        const std::vector<std::byte> bytes = encoded(operand.dtype, patch.values);
        memory_.copy_from_host(first + patch.offset * element_size(operand.dtype), bytes.data(),
                               bytes.size());
      }
      operands_.push_back(first);
    }
    while (results_.size() < problem.results.size()) results_.push_back(scratch_.get() + *offset++);
  }

  Arguments arguments() const { return {operands_, results_, workspace_}; }

  // Makes an element of a result a NaN, so that a call that leaves it out is noticed.
  void spoil(std::size_t result, const Dims& index) const {
    const std::uint64_t ones = ~std::uint64_t{0};
    memory_.copy_from_host(address_of(result, index), &ones,
                           element_size(problem_.results[result].dtype));
  }

  double read(std::size_t result, const Dims& index) const {
    const DType dtype = problem_.results[result].dtype;
    std::uint64_t bits = 0;
    memory_.copy_to_host(&bits, address_of(result, index), element_size(dtype));
    return as_real(load_element(dtype, &bits, 0));
  }

 private:
  std::byte* address_of(std::size_t result, const Dims& index) const {
    const Strided& tensor = problem_.results[result];
    return static_cast<std::byte*>(results_[result]) +
           offset_of(tensor, index) * element_size(tensor.dtype);
  }

  // Only one period comes from the host. The device doubles that until it has `bytes`.
  void repeat(std::span<const std::byte> period, std::byte* to, std::size_t bytes) const {
    memory_.copy_from_host(to, period.data(), std::min(period.size(), bytes));
    for (std::size_t done = period.size(); done < bytes; done *= 2) {
      memory_.copy_within(to + done, to, std::min(done, bytes - done));
    }
  }

  const Problem& problem_;
  DeviceMemory& memory_;
  std::shared_ptr<std::byte> scratch_;
  void* workspace_;
  std::vector<const void*> operands_;
  std::vector<void*> results_;
};

// How far two right results may differ, as a share of the largest element. It leaves room for any
// order of a long sum, or for a few roundings to a half type.
double tolerance_of(DType dtype, bool allow_tf32) {
  if (!is_floating_point(dtype)) return 0;
  if (is_half(dtype) || allow_tf32) return 0x1p-5;
  return dtype == DType::Float32 ? 0x1p-12 : 0x1p-32;
}

}  // namespace

std::vector<TrialOperand> trial_operands(const Problem& problem, const TrialShaper& shape) {
  std::vector<TrialOperand> operands(problem.operands.size());
  std::minstd_rand random;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    operands[i].period.resize(kPeriods[i % kPeriods.size()]);
    for (double& value : operands[i].period) value = draw(problem.operands[i].dtype, random);
  }
  if (shape) shape(problem, operands);
  return operands;
}

std::vector<Dims> sample_indices(const Shape& shape, std::int64_t count) {
  std::mt19937_64 random;
  std::vector<Dims> indices(static_cast<std::size_t>(std::max<std::int64_t>(count, 2)));
  for (std::size_t i = 0; i < indices.size(); ++i) {
    for (const std::int64_t size : shape) {
      const auto anywhere = static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(size));
      const std::array places = {std::int64_t{0}, size - 1, anywhere};
      indices[i].push_back(places[i < 2 ? i : i % 2 == 0 ? random() % places.size() : 2]);
    }
  }
  return indices;
}

std::size_t timing_bytes(const Problem& problem, std::span<const CallRef> calls) {
  return timing_layout(problem, calls).bytes;
}

std::vector<double> time_calls(const Problem& problem, std::span<const CallRef> calls,
                               TuningDevice& device, const TrialShaper& shape) {
  const Trial trial(problem, timing_layout(problem, calls), device, shape);
  Arguments arguments = trial.arguments();
  if (problem.constant_operand) arguments.packed = arguments.operands[*problem.constant_operand];
  return device.time(calls, arguments);
}

std::vector<Expectation> observe(const Problem& problem, const Call& call, TuningDevice& device,
                                 const TrialShaper& shape) {
  constexpr std::int64_t kSamples = 128;
  const Trial trial(problem, {problem, call.workspace_bytes(), 0}, device, shape);
  if (!device.run(call, trial.arguments())) return {};
  std::vector<Expectation> seen;
  for (std::size_t i = 0; i < problem.results.size(); ++i) {
    const std::size_t first = seen.size();
    double largest = 0;
    for (const Dims& index : sample_indices(problem.results[i].shape, kSamples)) {
      const double value = trial.read(i, index);
      seen.push_back({i, index, value});
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
    for (Expectation& element : std::span(seen).subspan(first)) {
      element.tolerance = largest * tolerance_of(problem.results[i].dtype, problem.allow_tf32);
    }
  }
  return seen;
}

Verdict check(const Problem& problem, const Call& call, std::span<const Expectation> expected,
              TuningDevice& device, const TrialShaper& shape) {
  if (expected.empty()) return {};
  const Trial trial(problem, {problem, call.workspace_bytes(), 0}, device, shape);
  for (const Expectation& element : expected) trial.spoil(element.result, element.index);
  if (!device.run(call, trial.arguments())) return {.ran = false};
  for (const Expectation& element : expected) {
    const double value = trial.read(element.result, element.index);
    if (value == element.value || std::abs(value - element.value) <= element.tolerance) continue;
    if (std::isnan(value) && std::isnan(element.value)) continue;
    return {.fault = format_text("in a trial, element {} of result {} was {:.6g} instead of {:.6g}",
                                 element.index, element.result, value, element.value)};
  }
  return {};
}

}  // namespace weft::kernels
