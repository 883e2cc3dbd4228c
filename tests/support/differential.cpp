#include "tests/support/differential.h"

#include <sys/mman.h>
#include <unistd.h>
#include <weft/settings.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "jit/reference/loops.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/log.h"
#include "tests/support/expectation.h"
#include "tracer/text/saved_ir.h"

namespace weft::test {
namespace {

using reference::Array;

constexpr std::size_t kMaxFailures = 5;
// A GPU runs a repeated program directly, then captures it, then replays it.
constexpr int kRepeatedRuns = 4;

// One call of a program. It owns all that the call read and wrote.
struct Run {
  std::vector<Array> inputs;
  std::vector<std::shared_ptr<Buffer>> buffers;
  std::vector<ir::Storage> results;
};

// Other data for a later run: tensors are rotated, and scalars move on.
Array varied(const Array& array, int run) {
  if (run == 0) return array;
  return std::visit(
      [&](auto elements) {
        using Element = reference::ElementOf<decltype(elements)>;
        if (elements.size() == 1) {
          elements[0] = reference::add(elements[0], static_cast<Element>(run));
        } else if (!elements.empty()) {
          std::ranges::rotate(elements, elements.begin() + run % std::ssize(elements));
        }
        return reference::make_array(array.type, elements);
      },
      array.elements);
}

// A copy as a user might lend it: read-only, aligned only to its element, and with nothing readable
// after its last byte.
std::shared_ptr<Buffer> fenced_copy(const Buffer& from) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t usable = (from.bytes() + page - 1) / page * page;
  void* pages = mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  WEFT_ASSERT(pages != MAP_FAILED);
  std::shared_ptr<void> owner(pages, [=](void* first) { munmap(first, usable + page); });
  std::byte* data = static_cast<std::byte*>(pages) + usable - from.bytes();
  WEFT_ASSERT(mprotect(pages, usable, PROT_WRITE) == 0);
  std::copy_n(static_cast<const std::byte*>(from.data()), from.bytes(), data);
  WEFT_ASSERT(mprotect(pages, usable, PROT_READ) == 0);
  return std::make_shared<Buffer>(Device::cpu(), data, from.bytes(), std::move(owner));
}

bool is_updated(const Sample& sample, std::size_t input) {
  return std::ranges::count(sample.signature.updates, input, &ir::Update::input) > 0;
}

Run start(ir::Program& program, const Sample& sample, int number) {
  Run run;
  std::vector<ir::Argument> arguments;
  for (std::size_t i = 0; i < sample.inputs.size(); ++i) {
    const Array& input = run.inputs.emplace_back(varied(sample.inputs[i], number));
    std::shared_ptr<Buffer>& buffer = run.buffers.emplace_back();
    if (const std::optional<Layout>& layout = sample.signature.inputs[i]) {
      const Device device = sample.signature.device;
      buffer = reference::store(input, *layout);
      buffer = device.is_cpu() && !is_updated(sample, i) ? fenced_copy(*buffer)
                                                         : copy_buffer(*buffer, device);
      arguments.emplace_back(buffer.get());
    } else {
      arguments.emplace_back(
          std::visit([](const auto& held) { return Number(held[0]); }, input.elements));
    }
  }
  run.results = program.run(arguments);
  return run;
}

bool agrees(std::int64_t actual, std::int64_t expected, double tolerance) {
  return actual == expected || std::isinf(tolerance);
}

bool agrees(double actual, double expected, double tolerance) {
  if (std::isinf(tolerance)) return true;
  if (std::isnan(expected)) return std::isnan(actual);
  if (tolerance > 0) return actual == expected || std::abs(actual - expected) <= tolerance;
  return actual == expected && std::signbit(actual) == std::signbit(expected);
}

void require_agreement(const std::string& what, const Array& actual, const Expectation& expected) {
  std::visit(
      [&]<typename Elements>(const Elements& got) {
        const auto& wanted = std::get<Elements>(expected.value.elements);
        std::size_t wrong = 0;
        std::size_t first = 0;
        for (std::size_t i = 0; i < got.size(); ++i) {
          if (!agrees(got[i], wanted[i], expected.tolerance[i]) && wrong++ == 0) first = i;
        }
        if (wrong == 0) return;
        fail("{} is wrong in {} of {} elements: element {} is {}, not {} within {:.3}", what, wrong,
             got.size(), first, got[first], wanted[first], expected.tolerance[first]);
      },
      actual.elements);
}

double tight_share(const Expectation& expected) {
  if (expected.tolerance.empty()) return 1;
  double tight = 0;
  std::visit(
      [&](const auto& values) {
        for (std::size_t i = 0; i < values.size(); ++i) {
          const double size = std::max(1.0, std::abs(static_cast<double>(values[i])));
          if (expected.tolerance[i] < 0.05 * size) ++tight;
        }
      },
      expected.value.elements);
  return tight / static_cast<double>(expected.tolerance.size());
}

// Where the run left an output.
ir::Storage storage_of(const Sample& sample, const Run& run, std::size_t output) {
  const ir::Storage& result = run.results[output];
  for (const ir::Update& update : sample.signature.updates) {
    if (update.output != output) continue;
    if (result.buffer) fail("output {} is an update, but has a buffer", output);
    return {run.buffers[update.input], *sample.signature.inputs[update.input]};
  }
  if (!result.buffer || result.buffer->device() != sample.signature.device) {
    fail("output {} has no buffer on {}", output, sample.signature.device);
  }
  const ir::ValueId value = sample.graph.outputs()[output];
  const ir::Node* producer = sample.graph.producer(value);
  if (producer != nullptr && producer->is(ir::Primitive::WithLayout) &&
      !same_bytes(sample.graph.type(value).shape.pinned(), result.layout,
                  {producer->attribute<Dims>("order")})) {
    fail("output {} has the layout {}, not the one asked for", output, result.layout.order);
  }
  return result;
}

Hash with_elements(Hash earlier, Array array) {
  if (auto* reals = std::get_if<reference::Reals>(&array.elements)) {
    std::ranges::replace_if(*reals, [](double x) { return std::isnan(x); }, NAN);
  }
  const Hash own = std::visit(
      [](const auto& held) { return hash_bytes(held.data(), std::span(held).size_bytes()); },
      array.elements);
  const std::array both = {earlier, own};
  return hash_bytes(both.data(), sizeof both);
}

// Throws Error at the first fault, and otherwise returns the run's tight share.
double check_run(const Sample& sample, const Run& run, int number, Hash& bits) {
  const ir::Graph& graph = sample.graph;
  const std::vector<Expectation> expected = expectations(graph, run.inputs, sample.sizes_vary);
  WEFT_ASSERT(run.results.size() == graph.outputs().size());
  double share = 0;
  for (std::size_t i = 0; i < run.results.size(); ++i) {
    const Expectation& wanted = expected[graph.outputs()[i]];
    const ir::Storage storage = storage_of(sample, run, i);
    Array actual = reference::load(wanted.value.type, *storage.buffer, storage.layout);
    require_agreement(format_text("in run {}, output {}", number, i), actual, wanted);
    bits = with_elements(bits, std::move(actual));
    share += tight_share(wanted) / static_cast<double>(run.results.size());
  }
  for (std::size_t i = 0; i < run.inputs.size(); ++i) {
    if (!run.buffers[i] || is_updated(sample, i)) continue;
    require_agreement(
        format_text("after run {}, input {}", number, i),
        reference::load(run.inputs[i].type, *run.buffers[i], *sample.signature.inputs[i]),
        expected[graph.inputs()[i]]);
  }
  return share;
}

std::string read_text(const std::filesystem::path& path) {
  const InputFile file(path);
  std::string text(file.size(), '\0');
  file.read(0, text.data(), text.size());
  return text;
}

Failure shrink_to_file(ir::Executor& executor, Sample sample, Failure failure) {
  sample = shrink(std::move(sample), [&](const Sample& smaller) {
    Verdict verdict = check_sample(executor, smaller);
    if (verdict.fault.empty()) return false;
    failure.fault = std::move(verdict.fault);
    return true;
  });
  const std::string text = to_string(sample);
  ReplacementFile file(failure.file);
  file.append(text.data(), text.size());
  file.commit();
  return failure;
}

}  // namespace

Verdict check_program(ir::Program& program, const Sample& sample, int run_count) {
  // All runs come before any check, so that one which overwrites another's results is caught.
  std::vector<Run> runs;
  for (int number = 0; number < run_count; ++number) runs.push_back(start(program, sample, number));
  Verdict verdict{.tight_share = 0};
  for (int number = 0; number < run_count; ++number) {
    verdict.tight_share += check_run(sample, runs[number], number, verdict.bits) / run_count;
  }
  for (const ir::LaunchReport& launch : program.report().launches) {
    verdict.launches.push_back(launch.name);
  }
  return verdict;
}

Verdict check_sample(ir::Executor& executor, const Sample& sample) {
  try {
    return check_program(*executor.compile(sample.graph, sample.signature), sample,
                         sample.signature.repeated ? kRepeatedRuns : 1);
  } catch (const std::exception& error) {
    return {.fault = error.what()};
  }
}

Seeds chosen_seeds(Seeds otherwise) {
  const char* text = std::getenv("WEFT_TEST_SEEDS");
  if (text == nullptr) return otherwise;
  Seeds seeds;
  if (std::sscanf(text, "%u:%u", &seeds.first, &seeds.count) != 2 || seeds.count == 0) {
    fail("WEFT_TEST_SEEDS: expected FIRST:COUNT, but got '{}'", text);
  }
  return seeds;
}

std::string to_string(const Failure& failure) {
  return format_text(
      "seed {}: {}\n{:.4000}\nTo run it again: WEFT_CPU_TARGET={} WEFT_NUM_THREADS={} "
      "WEFT_TEST_REPLAY={}",
      failure.seed, failure.fault, read_text(failure.file), cpu_target(), get_num_threads(),
      failure.file.string());
}

std::string to_string(const Outcome& outcome) {
  return format_text(
      "{} forward graphs (tight share {:.3f}), {} with a backward pass ({:.3f}): {} failed",
      outcome.forward.graphs, outcome.forward.tight_share, outcome.backward.graphs,
      outcome.backward.tight_share, outcome.failures.size());
}

Outcome check_random_graphs(ir::Executor& executor, Device device, Seeds seeds,
                            const std::filesystem::path& folder) {
  Outcome outcome;
  for (std::uint32_t i = 0; i < seeds.count && outcome.failures.size() < kMaxFailures; ++i) {
    const std::uint32_t seed = seeds.first + i;
    Sample sample = random_sample(seed);
    sample.signature.device = device;
    log_debug(format_text("seed {}: {}", seed, to_string(sample.graph, sample.signature)));
    const Verdict verdict = check_sample(executor, sample);
    Tally& tally = sample.derivatives == 0 ? outcome.forward : outcome.backward;
    ++tally.graphs;
    tally.tight_share += (verdict.tight_share - tally.tight_share) / tally.graphs;
    outcome.launches.insert(verdict.launches.begin(), verdict.launches.end());
    if (verdict.fault.empty()) continue;
    const std::filesystem::path file = folder / format_text("random-graph-{}.weft", seed);
    outcome.failures.push_back(
        shrink_to_file(executor, std::move(sample), {seed, verdict.fault, file}));
  }
  return outcome;
}

Verdict replay(ir::Executor& executor, Device device, const std::filesystem::path& file) {
  Sample sample = naming_errors("replay", file, [&] { return parse_sample(read_text(file)); });
  sample.signature.device = device;
  return check_sample(executor, sample);
}

}  // namespace weft::test
