#include "tracer/recording/early_checks.h"

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "tracer/recording/call_ranges.h"
#include "tracer/recording/compiled.h"
#include "tracer/recording/eager_programs.h"

namespace weft::trace {
namespace {

// Running the smallest program takes about 3 us, in which the host measures this many integers.
constexpr std::int64_t kElementsPerRun = 8192;

// `worth` is the number of elements that could be read in the time that knowing the range saves. A
// large array of which little is checked is measured only once those savings have added up.
ValueRange range_of(const Operand& operand, std::int64_t worth) {
  if (!operand.array) {
    const auto* integer = std::get_if<std::int64_t>(&operand.number);
    return integer == nullptr ? limits_of(DType::Float64) : Interval{*integer, *integer};
  }
  const Array& array = *operand.array;
  if (const ValueRange* known = array.range()) return *known;
  const auto& [dtype, shape] = array.type();
  if (worth == 0 || array.add_interest(worth) < shape.numel()) return limits_of(dtype);
  const std::shared_ptr<Buffer>& buffer = array.storage().buffer;
  const auto on_host = array.device().is_cpu() ? buffer : copy_buffer(*buffer, Device::cpu());
  const ValueRange range = measure_range(dtype, on_host->data(), shape.numel());
  array.set_range(range);
  return range;
}

// Each of `operands` is pending in `alone`, or has a value.
std::vector<ValueRange> ranges_of(std::span<const Operand> operands, const Recording& alone,
                                  std::int64_t worth) {
  const auto of_input = [&](const Operand& input) { return range_of(input, worth); };
  const std::vector<ValueRange> all = alone.infer_ranges(of_input);
  std::vector<ValueRange> ranges;
  ranges.reserve(operands.size());
  for (const Operand& operand : operands) {
    const bool is_pending = operand.array && operand.array->pending();
    ranges.push_back(is_pending ? all[alone.value_id(*operand.array)] : of_input(operand));
  }
  return ranges;
}

void run_checks(const CallChecks& checks, std::vector<Operand> subjects, Recording& alone) {
  std::vector<ir::TensorType> types;
  for (const Operand& subject : subjects) types.push_back(subject.type());
  alone.append(checks.op(), subjects, ir::infer_call(checks.op(), types, checks.attributes()),
               {.checks = {.count = checks.count(), .settled = false}});
  subjects.clear();  // So that they are no outputs.
  const Hash key = alone.seal();
  if (const auto failure = alone.run(*eager_program_for(alone, key))) {
    std::rethrow_exception(failure->error);
  }
}

}  // namespace

Recording::Checks decide_checks(const Recording& recording, const ir::Op& op,
                                std::span<const Operand> operands,
                                std::span<const ir::TensorType> types,
                                const ir::InferredCall& call) {
  const CallChecks checks(op, types, call);
  std::vector<Operand> subjects;
  subjects.reserve(checks.operands().size());
  std::int64_t worth = kElementsPerRun;
  for (const std::size_t i : checks.operands()) {
    subjects.push_back(operands[i]);
    worth += 2 * types[i].shape.numel();
  }

  Recording alone(recording.device());
  const bool settled = recording.copy_integer_sources(subjects, alone);
  if (settled && !checks.must_pass(ranges_of(subjects, alone, worth))) {
    run_checks(checks, std::move(subjects), alone);
  }
  return {.count = checks.count(), .settled = settled};
}

void pass_on_ranges(const Recording& recording) {
  for (const ArrayRef& output : recording.outputs()) {
    if (!is_worth_measuring(output->type().dtype) || recording.is_update(*output)) continue;
    Recording alone(recording.device());
    Operand copy{output};
    if (!recording.copy_integer_sources({&copy, 1}, alone)) continue;
    const ValueRange range = ranges_of({&copy, 1}, alone, 0).front();
    // Bounds that say nothing would keep the array from being measured.
    if (range.hull() != limits_of(output->type().dtype)) output->set_range(range);
  }
}

}  // namespace weft::trace
