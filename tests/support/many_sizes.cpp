#include "tests/support/many_sizes.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "tests/support/dice.h"
#include "tracer/ir/graph_template.h"
#include "tracer/ir/sizes/generalize.h"

namespace weft::test {
namespace {

// One for each symbol.
using SymbolValues = std::vector<std::int64_t>;

constexpr std::size_t kMostReported = 5;
constexpr int kRunsOfGraph = 7;
constexpr std::size_t kProgramsOfGraph = 3;
// Guarded heuristics serve few of these, so there are many more than are run.
constexpr int kCandidates = 40;
// In elements, each of which takes the interpreter and its bounds some tens of nanoseconds.
constexpr double kUsualWork = 40'000;
constexpr double kLongWork = 1'000'000;

ir::Graph graph_at(const Sample& sample, std::span<const std::int64_t> values) {
  return substituted(sample.graph, std::vector<ir::Size>(values.begin(), values.end()));
}

double work_at(const Sample& sample, const SymbolValues& values) {
  const std::vector<ir::Size> sizes(values.begin(), values.end());
  const auto count = [&](ir::ValueId value) {
    double product = 1;
    for (const ir::Size size : substituted(sample.graph.type(value).shape, sizes)) {
      product *= static_cast<double>(std::max<std::int64_t>(size.sample(), 1));
    }
    return product;
  };
  double work = 0;
  for (const ir::ValueId input : sample.graph.inputs()) work += count(input);
  for (const ir::Node& node : sample.graph.nodes()) {
    work += count(node.outputs[0]);
    if (node.is(ir::Primitive::Matmul) || is_convolution(*node.op->primitive)) {
      // The multiplications of a matmul, which are cheaper than elements.
      work += std::sqrt(count(node.inputs[0]) * count(node.inputs[1]) * count(node.outputs[0])) / 4;
    }
  }
  return work;
}

// The sizes that a graph is tried at, in order, and how it is compiled.
struct Trial {
  ir::Heuristics heuristics;
  std::vector<SymbolValues> sizes;
};

// Around the widths of vectors and of the GEMM's tiles, and primes.
SymbolValues usual_values(Dice& dice, const Sample& sample) {
  SymbolValues values(sample.symbols->all().size());
  for (std::int64_t& value : values) {
    value = dice.one_of({1,  2,  3,  4,  5,  6,  7,  8,  9,  12,  13,  15, 16,
                         17, 24, 31, 32, 33, 48, 63, 64, 65, 127, 128, 257});
  }
  while (work_at(sample, values) > kUsualWork && std::ranges::max(values) > 4) {
    std::int64_t& largest = *std::ranges::max_element(values);
    largest = dice.between(2, largest / 2);
  }
  return values;
}

// One is long enough to cross the scatter's 512, to block a sum or to split a reduction.
SymbolValues long_values(Dice& dice, const Sample& sample) {
  SymbolValues values(sample.symbols->all().size());
  for (std::int64_t& value : values) value = dice.between(1, 4);
  std::int64_t& chosen = values[dice.between(0, std::ssize(values) - 1)];
  chosen = dice.one_of({512, 513, 1031, 4099, 8192, 20'011, 70'001});
  while (work_at(sample, values) > kLongWork && chosen > 4) chosen = chosen / 2 + 1;
  return values;
}

Trial choose_trial(std::uint32_t seed, const Sample& sample) {
  Dice dice(~seed);
  const bool guarded =
      sample.signature.generic_sizes && !sample.signature.repeated && dice.chance(0.7);
  Trial trial{guarded ? ir::Heuristics::Guarded : ir::Heuristics::Estimated};
  const std::int64_t long_one = dice.chance(0.2) ? dice.between(0, kRunsOfGraph - 1) : -1;
  const ir::Formulas domain = sample.symbols->formulas({});
  for (int i = 0; i < kCandidates; ++i) {
    const bool is_long = i == long_one || (guarded && long_one == 0 && i % 4 == 0);
    SymbolValues values = is_long ? long_values(dice, sample) : usual_values(dice, sample);
    if (dice.chance(0.1)) values[0] = values[1] = std::min(values[0], values[1]);
    // An eager op has other programs for each set of sizes that are 1.
    if (guarded && !trial.sizes.empty() &&
        ir::separate_slots(values) != ir::separate_slots(trial.sizes[0]))
      continue;
    if (domain.evaluate(values)) trial.sizes.push_back(std::move(values));
    if (!guarded && std::ssize(trial.sizes) == kRunsOfGraph) break;
  }
  return trial;
}

struct ResizableProgram {
  ir::SizeMatcher matcher;
  std::shared_ptr<ir::Program> first;
  SymbolValues first_values;

  std::shared_ptr<ir::Program> at(const SymbolValues& values) const {
    const auto match = matcher.match(values);
    return match ? first->resized(match->symbols) : nullptr;
  }
};

// With `shares`, sizes that are equal share a symbol.
ResizableProgram compile_at(ir::Executor& executor, const Sample& sample,
                            const SymbolValues& values, ir::Heuristics heuristics, bool shares) {
  ir::SlotGroups groups = ir::separate_slots(values);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (shares) groups[i] = groups[std::ranges::find(values, values[i]) - values.begin()];
  }
  ir::Graph graph;
  const ir::Generalized general = ir::generalize(
      values, groups, heuristics,
      [&](const ir::Generalized& given) { graph = substituted(sample.graph, given.slots); });
  ir::SizeMatcher matcher = general.matcher();
  general.symbols->clear_guards();
  return {std::move(matcher), executor.compile(graph, sample.signature), values};
}

// Returns the first fault; empty when there is none.
std::string run_trial(ir::Executor& executor, const Sample& sample, const Trial& trial,
                      SizesOutcome& outcome) {
  const bool guarded = trial.heuristics == ir::Heuristics::Guarded;
  std::vector<ResizableProgram> programs;
  std::string step;
  int runs = 0;
  for (const SymbolValues& values : trial.sizes) try {
      std::shared_ptr<ir::Program> program;
      for (const ResizableProgram& known : programs) {
        step = format_text("at {}, resized from {}", Shape(values), Shape(known.first_values));
        program = known.at(values);
        if (program) break;
      }
      const bool resized = program != nullptr;
      if (!guarded && !programs.empty()) {
        ++outcome.asked;
        outcome.served += resized ? 1 : 0;
      }
      if (!resized) {
        if (programs.size() == (guarded ? 1 : kProgramsOfGraph)) continue;
        step = format_text("compiled at {}", Shape(values));
        log_debug(step);
        programs.push_back(
            compile_at(executor, sample, values, trial.heuristics, !guarded && programs.empty()));
        program = programs.back().first;
        ++outcome.programs;
      } else {
        log_debug(step);
      }

      Sample concrete = at_sizes(sample, values);
      concrete.sizes_vary = !guarded;
      const int run_count = sample.signature.repeated && runs % 2 == 0 ? 2 : 1;
      const Verdict verdict = check_program(*program, concrete, run_count);
      if (guarded && resized && runs < 3) {
        const auto fresh = compile_at(executor, sample, values, trial.heuristics, false).first;
        if (check_program(*fresh, concrete, run_count).bits != verdict.bits) {
          fail("the bits differ from those of a program that was compiled at these sizes");
        }
      }
      outcome.tight_share += (verdict.tight_share - outcome.tight_share) / ++outcome.runs;
      if (resized) outcome.launches.insert(verdict.launches.begin(), verdict.launches.end());
      if (++runs == kRunsOfGraph) break;
    } catch (const std::exception& error) {
      return format_text("{}: {}", step, error.what());
    }
  return "";
}

std::string describe(const Sample& sample, const Trial& trial) {
  const ir::Signature& signature = sample.signature;
  std::string text = to_string(sample.graph) + "layouts:";
  for (const std::optional<Layout>& layout : signature.inputs) {
    text += layout ? format_text(" {}", layout->order) : " number";
  }
  for (const auto [input, output] : signature.updates) {
    text += format_text("\noutput {} updates input {}", output, input);
  }
  return text + format_text("\nguarded: {}, generic_sizes: {}, repeated: {}",
                            trial.heuristics == ir::Heuristics::Guarded, signature.generic_sizes,
                            signature.repeated);
}

}  // namespace

Sample at_sizes(const Sample& sample, std::span<const std::int64_t> values) {
  Sample result{graph_at(sample, values), sample.signature, {}, sample.derivatives};
  verify(result.graph);
  for (std::uint32_t i = 0; i < sample.inputs.size(); ++i) {
    reference::Array& input = result.inputs.emplace_back(sample.inputs[i]);
    const ir::TensorType type = result.graph.type(result.graph.inputs()[i]).pinned();
    if (std::exchange(input.type, type) == type) continue;
    Dice dice(i);
    std::visit(
        [&]<typename Elements>(Elements& elements) {
          Elements drawn(type.shape.numel());
          if (!elements.empty()) std::ranges::generate(drawn, [&] { return dice.pick(elements); });
          elements = std::move(drawn);
        },
        input.elements);
  }
  return result;
}

std::string to_string(const SizesOutcome& outcome) {
  return format_text(
      "{} graphs in {} programs at {} sizes (tight share {:.3f}), {:.3f} of new sizes served: {} "
      "failed",
      outcome.graphs, outcome.programs, outcome.runs, outcome.tight_share, outcome.served_share(),
      outcome.failures.size());
}

SizesOutcome check_at_many_sizes(ir::Executor& executor, Device device, Seeds seeds) {
  SizesOutcome outcome;
  for (std::uint32_t i = 0; i < seeds.count && outcome.failures.size() < kMostReported; ++i) {
    const std::uint32_t seed = seeds.first + i;
    Sample sample = random_sample_with_symbols(seed);
    sample.signature.device = device;
    const Trial trial = choose_trial(seed, sample);
    log_debug(format_text("seed {}: {}", seed, describe(sample, trial)));
    ++outcome.graphs;
    std::string fault = run_trial(executor, sample, trial, outcome);
    if (fault.empty()) continue;
    sample = shrink(std::move(sample), [&](const Sample& smaller) {
      SizesOutcome ignored;
      std::string found = run_trial(executor, smaller, trial, ignored);
      if (found.empty()) return false;
      fault = std::move(found);
      return true;
    });
    outcome.failures.push_back(
        format_text("WEFT_TEST_SEEDS={}:1: {}\n{:.6000}", seed, fault, describe(sample, trial)));
  }
  return outcome;
}

}  // namespace weft::test
