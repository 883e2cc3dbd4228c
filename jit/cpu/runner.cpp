#include "jit/cpu/runner.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <variant>
#include <vector>

#include "jit/plan/operand_word.h"
#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/memory/derived.h"
#include "runtime/memory/memory.h"

namespace weft::cpu {
namespace {

using compiler::Binding;
using compiler::LibraryLaunch;
using compiler::Operand;

// A launch with more arguments than this keeps them after the arena instead of on the stack.
constexpr std::size_t kStackWords = 64;
// A product has no time to fetch more than this many of its epilogue's tensors.
constexpr std::size_t kMaxCompanions = 4;

// The instances of a KernelLaunch, with their tasks numbered through.
struct Launch {
  Code function;
  std::size_t parameters;
  std::vector<Operand> arguments;       // Instance after instance.
  std::vector<std::int64_t> task_ends;  // For each instance.
};

Launch flatten(const compiler::KernelLaunch& launch, const Code& function, std::size_t parameters) {
  WEFT_ASSERT(!launch.instances.empty());
  Launch flat{function, parameters};
  std::int64_t tasks = 0;
  for (const auto& instance : launch.instances) {
    WEFT_ASSERT(instance.arguments.size() == parameters && instance.tasks >= 1);
    flat.arguments.insert(flat.arguments.end(), instance.arguments.begin(),
                          instance.arguments.end());
    flat.task_ends.push_back(tasks += instance.tasks);
  }
  return flat;
}

// What is kept of steady weights: `b` in the call's packing, or as it is if the call has none.
struct KeptForm {
  Hash name;
  std::size_t bytes;
  bool packed;
};

// None if it would be a plain copy of the source.
std::optional<KeptForm> kept_form(const LibraryLaunch& launch, const compiler::Plan& plan) {
  if (!launch.steady) return std::nullopt;
  const auto& [source, preparation, bytes] = *launch.steady;
  auto [name, packed_bytes] = launch.call->packing();
  if (packed_bytes == 0 && !preparation) return std::nullopt;
  if (preparation) {
    name += to_string(hash_of(plan.kernels.at(preparation->kernel)));
    name += format_text(" {}", preparation->instances.at(0).tasks);
    for (const Operand& argument : preparation->instances[0].arguments) {
      if (argument.source == Operand::Source::Immediate) name += format_text(" {}", argument.value);
    }
  }
  return KeptForm{hash_text(name), packed_bytes > 0 ? packed_bytes : bytes, packed_bytes > 0};
}

struct Call {
  LibraryLaunch launch;
  std::optional<Launch> epilogue;
  std::optional<Launch> preparation;
  std::optional<KeptForm> form;
  std::shared_ptr<const void> retained;
};

void run_tasks(const Launch& launch, const std::uint64_t* words, std::int64_t begin,
               std::int64_t end) {
  const std::vector<std::int64_t>& ends = launch.task_ends;
  auto instance = static_cast<std::size_t>(std::ranges::upper_bound(ends, begin) - ends.begin());
  for (; begin < end; begin = ends[instance++]) {
    const std::int64_t first = instance == 0 ? 0 : ends[instance - 1];
    (*launch.function)(words + instance * launch.parameters,
                       static_cast<std::int32_t>(begin - first),
                       static_cast<std::int32_t>(std::min(end, ends[instance]) - first));
  }
}

// What one run works on.
struct Frame {
  std::span<const Binding> bindings;
  std::byte* arena;
  std::uint64_t* words;  // Room for any launch's arguments.
  std::span<std::byte> spare;

  std::uint64_t word(const Operand& operand) const {
    return compiler::word_of(operand, bindings, std::bit_cast<std::uint64_t>(arena));
  }
  void* pointer(const Operand& operand) const { return std::bit_cast<void*>(word(operand)); }

  void bind(const Launch& launch) const {
    for (std::size_t i = 0; i < launch.arguments.size(); ++i) words[i] = word(launch.arguments[i]);
  }

  void operator()(const Launch& launch) const {
    bind(launch);
    parallel_ranges(launch.task_ends.back(), [&](std::int64_t begin, std::int64_t end) {
      run_tasks(launch, words, begin, end);
    });
  }

  // Null if the call has no such form, or if it is not kept.
  std::shared_ptr<const Buffer> kept_weights(const Call& call) const {
    const LibraryLaunch& launch = call.launch;
    if (!call.form || !launch.steady) return nullptr;
    const auto fill = [&](void* kept) {
      if (call.preparation) (*this)(*call.preparation);
      if (call.form->packed) {
        launch.call->pack({.b = pointer(launch.b),
                           .out = kept,
                           .workspace = pointer(launch.workspace),
                           .spare = spare});
      } else {
        std::memcpy(kept, pointer(launch.b), call.form->bytes);
      }
    };
    return derived_from(*bindings[launch.steady->source].buffer, call.form->name, call.form->bytes,
                        std::ref(fill));
  }

  void operator()(const Call& call) const {
    const LibraryLaunch& launch = call.launch;
    kernels::LibraryOperands operands{pointer(launch.a), pointer(launch.b), pointer(launch.out),
                                      pointer(launch.workspace)};
    operands.spare = spare;
    const std::shared_ptr<const Buffer> kept = kept_weights(call);
    if (kept && call.form) {
      (call.form->packed ? operands.packed : operands.b) = kept->data();
    } else if (call.preparation) {
      (*this)(*call.preparation);
    }
    if (!call.epilogue) return launch.call->run(operands);

    bind(*call.epilogue);
    std::array<const void*, kMaxCompanions> companions{};
    const std::size_t count = std::min(companions.size(), launch.companions.size());
    for (std::size_t i = 0; i < count; ++i) companions[i] = pointer(launch.companions[i]);
    const kernels::Epilogue epilogue{*call.epilogue->function, words, launch.call->epilogue_lanes(),
                                     std::span(companions).first(count)};
    operands.epilogue = &epilogue;
    launch.call->run(operands);
  }
};

// Every step has all the threads, so side steps run in line.
class StepRunner final : public compiler::Runner {
 public:
  StepRunner(const compiler::Plan& plan, std::span<const Code> functions)
      : externals_(plan.externals.size()), arena_bytes_(plan.arena_bytes) {
    std::size_t words = 0;
    const auto prepare = [&](const compiler::KernelLaunch& launch) {
      const std::size_t parameters = plan.kernels.at(launch.kernel).parameters.size();
      words = std::max(words, parameters * launch.instances.size());
      return flatten(launch, functions[launch.kernel], parameters);
    };
    for (const compiler::Step& step : plan.steps) {
      if (const auto* call = std::get_if<LibraryLaunch>(&step.launch)) {
        Call prepared{.launch = *call, .form = kept_form(*call, plan)};
        if (plan.repeated) prepared.retained = call->call->retain();
        if (call->epilogue) prepared.epilogue = prepare(*call->epilogue);
        if (call->steady && call->steady->preparation)
          prepared.preparation = prepare(*call->steady->preparation);
        steps_.emplace_back(std::move(prepared));
      } else {
        steps_.emplace_back(prepare(std::get<compiler::KernelLaunch>(step.launch)));
      }
    }
    if (words > kStackWords) {
      words_offset_ = round_up(arena_bytes_, kBufferAlignment);
      arena_bytes_ = *words_offset_ + words * sizeof(std::uint64_t);
    }
  }

  void run(std::span<const Binding> bindings, const compiler::StepWrapper* wrapper) override {
    WEFT_ASSERT(bindings.size() == externals_);
    // All memory is taken before the first step, so that a lack of it changes nothing.
    std::array<std::optional<Buffer>, 2> buffers;
    std::byte* arena = take(buffers[0], arena_bytes_).data();
    const std::span<std::byte> spare = take(buffers[1], spare_bytes());
    std::array<std::uint64_t, kStackWords> stack_words;
    const Frame frame{bindings, arena,
                      words_offset_ ? reinterpret_cast<std::uint64_t*>(arena + *words_offset_)
                                    : stack_words.data(),
                      spare};
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      const auto launch = [&] { std::visit(frame, steps_[step]); };
      wrapper == nullptr ? launch() : (*wrapper)(step, launch);
    }
  }

 private:
  static std::span<std::byte> take(std::optional<Buffer>& buffer, std::size_t bytes) {
    if (bytes == 0) return {};
    return {static_cast<std::byte*>(buffer.emplace(Device::cpu(), bytes).data()), bytes};
  }

  std::size_t spare_bytes() const {
    std::size_t most = 0;
    for (const auto& step : steps_) {
      if (const auto* call = std::get_if<Call>(&step))
        most = std::max(most, call->launch.call->spare_bytes());
    }
    return most;
  }

  std::vector<std::variant<Launch, Call>> steps_;
  std::size_t externals_;
  std::size_t arena_bytes_;
  std::optional<std::size_t> words_offset_;
};

}  // namespace

std::unique_ptr<compiler::Runner> make_runner(const compiler::Plan& plan,
                                              std::span<const Code> functions) {
  return std::make_unique<StepRunner>(plan, functions);
}

}  // namespace weft::cpu
