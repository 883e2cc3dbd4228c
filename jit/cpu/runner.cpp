#include "jit/cpu/runner.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "jit/cpu/block_run.h"
#include "jit/cpu/chain_run.h"
#include "jit/plan/frame.h"
#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/dist/world.h"
#include "runtime/memory/derived.h"
#include "runtime/memory/memory.h"

namespace weft::cpu {
namespace {

using compiler::CallLaunch;
using compiler::KernelLaunch;

// A program that needs more words than this for one step keeps them after the arena instead of on
// the stack.
constexpr std::size_t kStackWords = 64;

std::size_t words_of(const KernelLaunch& launch) {
  return launch.instances.size() * (launch.instances.at(0).arguments.size() + 1);
}

std::size_t pointers_of(const CallLaunch& call) {
  return call.operands.size() + call.results.size();
}

template <typename T>
[[gnu::always_inline]] inline void prefetch_all(std::span<const T> items) {
  const std::span bytes = std::as_bytes(items);
  for (std::size_t at = 0; at < bytes.size(); at += 64) __builtin_prefetch(&bytes[at]);
}

// Kernels push the plan out of the caches, and all threads would wait while one reads it back:
// 0.2 us a step in a decoder. GCC drops a call to a function that only prefetches.
[[gnu::always_inline]] inline void prefetch_operands(const compiler::Step& step) {
  prefetch_all(std::span(&step + 1, 1));
  if (const auto* call = std::get_if<CallLaunch>(&step.launch)) {
    prefetch_all(std::span(call->operands));
    prefetch_all(std::span(call->results));
  } else if (const auto* kernel = std::get_if<KernelLaunch>(&step.launch)) {
    prefetch_all(std::span(kernel->instances).first(1));
  }
}

// What a run needs beside its frame.
struct RunRoom {
  std::span<const Code> functions;
  std::span<const std::vector<compiler::Step>> bodies;
  std::uint64_t* words;         // Room for any launch's arguments and tasks.
  void** pointers;              // Room for any call's.
  compiler::Binding* bindings;  // Room for those of all loops.
  std::span<std::byte> spare;
  std::size_t scratch_pitch;  // In words, from one copy of the first three to the next.
  std::size_t blocks;         // Of the plan.

  // Parts of a loop that run at once each have one.
  RunRoom copy(std::size_t number) const {
    RunRoom room = *this;
    room.words += number * scratch_pitch;
    room.pointers += number * scratch_pitch;
    room.bindings = reinterpret_cast<compiler::Binding*>(
        reinterpret_cast<std::uint64_t*>(bindings) + number * scratch_pitch);
    room.spare = {spare.data() + number * spare.size(), spare.size()};
    return room;
  }
};

// One run, or one step of a loop.
class Run : RunRoom {
 public:
  Run(const compiler::Frame& frame, const RunRoom& room, bool is_first_step = false)
      : RunRoom(room), frame_(frame), is_first_step_(is_first_step) {}

  void operator()(const compiler::LoopLaunch& loop) const { run_loops(std::array{&loop}); }

  // Runs the loops side by side. Their parts are numbered in one sequence, and a thread uses the
  // copy of the room that has the number of its first part.
  void run_loops(std::span<const compiler::LoopLaunch* const> loops) const {
    std::int64_t parts = 0;
    for (const compiler::LoopLaunch* loop : loops) {
      parts += loop->parts;
      for (std::size_t i = 0; i < loop->carries.size(); ++i) {
        std::memcpy(pointer(loop->bindings[i].start), pointer(loop->carries[i].initial),
                    frame_.word(loop->carries[i].bytes));
      }
    }
    std::mutex mutex;
    std::exception_ptr failure;
    parallel_ranges(parts, [&](std::int64_t begin, std::int64_t end) {
      const RunRoom room = copy(begin);
      try {
        for (const compiler::LoopLaunch* loop : loops) {
          run_parts(*loop, room, std::max<std::int64_t>(begin, 0), std::min(end, loop->parts));
          begin -= loop->parts;
          end -= loop->parts;
        }
      } catch (...) {
        const std::scoped_lock lock(mutex);
        failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

  // The tasks of all instances are numbered in one sequence.
  void operator()(const KernelLaunch& launch) const {
    const std::size_t count = launch.instances.size();
    const std::size_t parameters = launch.instances[0].arguments.size();
    const std::span ends(words + count * parameters, count);
    bind(launch, words);
    std::uint64_t tasks = 0;
    for (std::size_t i = 0; i < count; ++i)
      ends[i] = tasks += frame_.word(launch.instances[i].tasks);
    const KernelFunction function = *functions[launch.kernel];
    const auto run_tasks = [&](std::uint64_t begin, std::uint64_t end) {
      auto instance =
          static_cast<std::size_t>(std::ranges::upper_bound(ends, begin) - ends.begin());
      for (; begin < end; begin = ends[instance++]) {
        const std::uint64_t first = instance == 0 ? 0 : ends[instance - 1];
        function(words + instance * parameters, static_cast<std::int32_t>(begin - first),
                 static_cast<std::int32_t>(std::min(end, ends[instance]) - first));
      }
    };
    if (launch.is_light) return run_tasks(0, tasks);
    parallel_ranges(static_cast<std::int64_t>(tasks), run_tasks);
  }

  void operator()(const compiler::CollectiveLaunch& launch) const {
    dist::run_on_host(launch.collective, pointer(launch.in), pointer(launch.out));
  }

  void operator()(const CallLaunch& launch) const {
    std::shared_ptr<const Buffer> kept;
    run_with_blocks(launch, prepare(launch, pointers, kept));
  }

  // Runs the calls band by band if they allow that at these sizes, and otherwise one after another.
  void run_calls(std::span<const compiler::Step> chain) const {
    std::array<ChainLink, compiler::kLongestChain> room;
    const std::span links = std::span(room).first(chain.size());
    for (std::size_t i = 0; i < links.size(); ++i) {
      const auto& launch = std::get<CallLaunch>(chain[i].launch);
      links[i] = {&launch, frame_.sizing.calls[launch.problem].call.get(),
                  launch.epilogue ? *functions[launch.epilogue->kernel.kernel] : nullptr};
    }
    constexpr std::size_t kPointers = 3;  // Of a product.
    std::array<void*, compiler::kLongestChain * kPointers> addresses{};
    std::array<std::shared_ptr<const Buffer>, compiler::kLongestChain> kept;
    const auto prepare_links = [&] {
      for (std::size_t i = 0; i < links.size(); ++i) {
        auto& [launch, call, epilogue, arguments] = links[i];
        WEFT_ASSERT(pointers_of(*launch) == kPointers);
        arguments = prepare(*launch, &addresses[i * kPointers], kept[i]);
        if (frame_.sizing.calls[launch->problem].packed_bytes == 0 || arguments.packed != nullptr)
          continue;
        call->pack(arguments, pointer(launch->packing_room.value()));
        arguments.packed = pointer(launch->packing_room.value());
      }
    };
    if (try_run_together(links, frame_, std::ref(prepare_links))) return;
    for (const ChainLink& link : links) (*this)(*link.launch);
  }

 private:
  // Runs the call's preparation, or finds what that has made, which `kept` then holds.
  kernels::Arguments prepare(const CallLaunch& launch, void** room,
                             std::shared_ptr<const Buffer>& kept) const {
    const compiler::SizedCall& sized = frame_.sizing.calls[launch.problem];
    const std::span operands(room, launch.operands.size());
    const std::span results(std::to_address(operands.end()), launch.results.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      operands[i] = std::bit_cast<void*>(frame_.address(launch.operands[i]));
    }
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = pointer(launch.results[i]);
    kernels::Arguments arguments{.operands = operands,
                                 .results = results,
                                 .workspace = pointer(launch.workspace),
                                 .spare = spare};

    const std::optional<compiler::Preparation>& preparation = launch.preparation;
    if (preparation && preparation->packed) {
      void* packed = sized.packed_bytes > 0 ? pointer(*preparation->packed) : nullptr;
      if (is_first_step_) {
        std::ranges::for_each(preparation->kernels, *this);
        if (packed != nullptr) sized.call->pack(arguments, packed);
      }
      arguments.packed = packed;
    } else if (preparation) {
      const std::size_t constant = preparation->operand;
      kept = prepared(*preparation, launch.operands[constant], sized, arguments);
      if (kept == nullptr) {
        std::ranges::for_each(preparation->kernels, *this);
      } else if (sized.packed_bytes > 0) {
        arguments.packed = kept->data();
      } else {
        operands[constant] =
            static_cast<std::byte*>(kept->data()) + frame_.distance(launch.operands[constant]);
      }
    }
    return arguments;
  }

  void run_with_blocks(const CallLaunch& launch, kernels::Arguments arguments) const {
    const kernels::Call& call = *frame_.sizing.calls[launch.problem].call;
    if (!launch.prologue && !launch.epilogue) return call.run(arguments);
    std::uint64_t* next_word = words;
    const auto start = [&](std::optional<BlockRun>& run, const compiler::BlockLaunch& block) {
      const std::span bound = bind(block.kernel, next_word);
      next_word += bound.size();
      return &run.emplace(block, frame_, *functions[block.kernel.kernel], bound);
    };
    const kernels::BlockSupport support = call.block_support();
    std::optional<BlockRun> prologue;
    std::optional<BlockRun> epilogue;
    if (launch.prologue) {
      const BlockRun* made = start(prologue, *launch.prologue);
      if (support.prologue.at(launch.prologue_operand)) {
        arguments.blocks.prologue.at(launch.prologue_operand) = made;
      } else {
        made->run_alone();
      }
    }
    if (launch.epilogue && start(epilogue, *launch.epilogue)->suits_as_epilogue(support))
      arguments.blocks.epilogue = &*epilogue;
    call.run(arguments);
    if (epilogue && arguments.blocks.epilogue == nullptr) epilogue->run_alone();
  }

  // The parts run one after another in one copy of the body's blocks, so weights are packed once.
  void run_parts(const compiler::LoopLaunch& loop, RunRoom room, std::int64_t begin,
                 std::int64_t end) const {
    const std::span own(room.bindings, loop.bindings.size());
    const compiler::Frame frame{own, frame_.sizing, frame_.arena,
                                frame_.first_offset + begin * blocks};
    room.bindings += own.size();
    for (std::int64_t part = begin; part < end; ++part) {
      const auto run_step = [&](bool is_first) {
        const Run run(frame, room, is_first && part == begin);
        for (const compiler::Step& step : bodies[loop.body]) std::visit(run, step.launch);
      };
      frame_.for_each_step(loop, own, run_step, part);
    }
  }

  void* pointer(const compiler::Operand& operand) const {
    return std::bit_cast<void*>(frame_.word(operand));
  }

  // Writes its arguments from `first` on.
  std::span<std::uint64_t> bind(const KernelLaunch& launch, std::uint64_t* first) const {
    std::uint64_t* next = first;
    for (const KernelLaunch::Instance& instance : launch.instances) {
      for (const compiler::Operand& argument : instance.arguments) *next++ = frame_.word(argument);
    }
    return {first, next};
  }

  // The constant operand in the call's packing, or its buffer if the call has none. Null if that is
  // not kept, or would be a plain copy of the source.
  std::shared_ptr<const Buffer> prepared(const compiler::Preparation& preparation,
                                         const compiler::CallOperand& operand,
                                         const compiler::SizedCall& sized,
                                         const kernels::Arguments& arguments) const {
    const std::size_t bytes = sized.packed_bytes > 0 ? sized.packed_bytes : preparation.bytes;
    if (bytes == 0) return nullptr;
    Hash form = mix(preparation.recipe, sized.packing);
    for (const std::size_t source : std::span(preparation.sources).subspan(1)) {
      const compiler::Binding& binding = frame_.bindings[source];
      const std::optional<Hash> state =
          binding.buffer ? state_of(*binding.buffer) : Hash{binding.word};
      if (!state) return nullptr;
      form = mix(form, *state);
    }
    const auto fill = [&](void* kept) {
      std::ranges::for_each(preparation.kernels, *this);
      if (sized.packed_bytes > 0) return sized.call->pack(arguments, kept);
      std::memcpy(kept, pointer(operand.buffer), bytes);
    };
    return derived_from(*frame_.bindings[preparation.sources[0]].buffer, form, bytes,
                        std::ref(fill));
  }

  static Hash mix(Hash a, Hash b) {
    const std::array both = {a, b};
    return hash_bytes(both.data(), sizeof(both));
  }

  const compiler::Frame& frame_;
  bool is_first_step_;
};

// Gives the arenas of a plan whose sizes vary one size, so that each run gets the block of the last
// one, whose pages are mapped and in the cache. A block of another size costs 4 to 12 ms of page
// faults in a step of 1 ms. The part of a block that no run touches takes no memory.
class HighWaterMark {
 public:
  void take(std::optional<Buffer>& buffer, std::size_t bytes) {
    std::size_t mark = mark_.load(std::memory_order_relaxed);
    if (bytes > mark) {
      mark = mark == 0 ? bytes : bytes + bytes / 2;
      mark_.store(mark, std::memory_order_relaxed);
    }
    try {
      buffer.emplace(Device::cpu(), bytes < mark / kFarBelow ? bytes : mark);
    } catch (const OutOfMemoryError&) {
      mark_.store(0, std::memory_order_relaxed);
      buffer.emplace(Device::cpu(), bytes);
    }
  }

 private:
  // A run this much smaller than the largest does not hold the large block.
  static constexpr std::size_t kFarBelow = 32;

  std::atomic<std::size_t> mark_ = 0;
};

// A loop that is a side step runs beside the loop after it. Every other step has all the threads.
class StepRunner final : public compiler::Runner {
 public:
  StepRunner(compiler::Plan plan, std::vector<Code> functions)
      : functions_(std::move(functions)),
        externals_(plan.externals.size()),
        blocks_(plan.sizes.blocks.size()),
        keeps_mark_(plan.repeated && plan.sizes.vary) {
    for (const compiler::Step* step : all_steps(plan)) {
      std::size_t words = 0;
      for (const KernelLaunch* launch : kernel_launches_of(*step)) words += words_of(*launch);
      words_ = std::max(words_, words);
      if (const auto* call = std::get_if<CallLaunch>(&step->launch))
        pointers_ = std::max(pointers_, pointers_of(*call));
      if (const auto* loop = std::get_if<compiler::LoopLaunch>(&step->launch)) {
        binding_words_ += loop->bindings.size() * sizeof(compiler::Binding) / sizeof(std::uint64_t);
        const std::int64_t others = step->join ? loop_of(*(step + 1)).parts : 0;
        copies_ = std::max<std::size_t>(copies_, loop->parts + others);
      }
    }
    steps_ = std::move(plan.steps);
    bodies_ = std::move(plan.bodies);
  }

  void run(std::span<const compiler::Binding> bindings, const compiler::Sizing& sizing,
           const compiler::StepWrapper* wrapper) override {
    WEFT_ASSERT(bindings.size() == externals_);
    // All memory is taken before the first step, so that a lack of it changes nothing.
    std::size_t spare_bytes = 0;
    for (const compiler::SizedCall& sized : sizing.calls)
      spare_bytes = std::max(spare_bytes, sized.call->spare_bytes());
    // Threads keep off one another's cache lines.
    const std::size_t pitch =
        round_up(words_ + pointers_ + binding_words_, std::size_t{copies_ > 1 ? 16U : 1U});
    const std::size_t scratch_words = pitch * copies_;
    spare_bytes = round_up(spare_bytes, kBufferAlignment);
    const bool on_stack = scratch_words <= kStackWords;
    std::optional<Buffer> for_arena;
    std::optional<Buffer> for_spare;
    const std::size_t arena_bytes =
        sizing.arena_bytes + (on_stack ? 0 : scratch_words * sizeof(std::uint64_t));
    if (keeps_mark_ && arena_bytes > 0) {
      mark_.take(for_arena, arena_bytes);
    } else {
      take(for_arena, arena_bytes);
    }
    std::byte* arena = for_arena ? static_cast<std::byte*>(for_arena->data()) : nullptr;
    alignas(std::uint64_t) std::array<std::byte, kStackWords * sizeof(std::uint64_t)> stack;
    std::byte* scratch = on_stack ? stack.data() : arena + sizing.arena_bytes;

    const compiler::Frame frame{bindings, sizing, std::bit_cast<std::uint64_t>(arena)};
    auto* const words = reinterpret_cast<std::uint64_t*>(scratch);
    const Run run(frame,
                  {functions_, bodies_, words, reinterpret_cast<void**>(words + words_),
                   reinterpret_cast<compiler::Binding*>(words + words_ + pointers_),
                   take(for_spare, spare_bytes * copies_).first(spare_bytes), pitch, blocks_});
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      if (step + 2 < steps_.size()) prefetch_operands(steps_[step + 1]);
      // A profile has each call's time apart.
      if (wrapper == nullptr && starts_chain(step)) {
        const std::size_t end = steps_[step].join.value();
        run.run_calls(std::span(steps_).subspan(step, end - step));
        step = end - 1;
        continue;
      }
      const auto launch = [&] {
        if (starts_pair(step)) {
          run.run_loops(std::array{&loop_of(steps_[step]), &loop_of(steps_[step + 1])});
        } else if (step == 0 || !starts_pair(step - 1)) {
          std::visit(run, steps_[step].launch);
        }
      };
      wrapper == nullptr ? launch() : (*wrapper)(step, launch);
    }
  }

 private:
  static const compiler::LoopLaunch& loop_of(const compiler::Step& step) {
    return std::get<compiler::LoopLaunch>(step.launch);
  }

  bool starts_pair(std::size_t step) const {
    return steps_[step].join && std::holds_alternative<compiler::LoopLaunch>(steps_[step].launch);
  }

  bool starts_chain(std::size_t step) const {
    const auto* call = std::get_if<CallLaunch>(&steps_[step].launch);
    return call != nullptr && call->feed;
  }

  static std::span<std::byte> take(std::optional<Buffer>& buffer, std::size_t bytes) {
    if (bytes == 0) return {};
    return {static_cast<std::byte*>(buffer.emplace(Device::cpu(), bytes).data()), bytes};
  }

  std::vector<compiler::Step> steps_;
  std::vector<std::vector<compiler::Step>> bodies_;
  std::vector<Code> functions_;
  std::size_t externals_;
  std::size_t blocks_;
  bool keeps_mark_;
  HighWaterMark mark_;
  std::size_t words_ = 0;
  std::size_t pointers_ = 0;
  std::size_t binding_words_ = 0;
  std::size_t copies_ = 1;
};

}  // namespace

std::unique_ptr<compiler::Runner> make_runner(compiler::Plan plan, std::vector<Code> functions) {
  return std::make_unique<StepRunner>(std::move(plan), std::move(functions));
}

}  // namespace weft::cpu
