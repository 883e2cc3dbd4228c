#include "jit/cpu/products/timing.h"

#include <sys/resource.h>
#include <xmmintrin.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>
#include <mutex>
#include <optional>

#include "jit/cpu/products/blocks.h"
#include "runtime/base/fork.h"
#include "runtime/memory/memory.h"

namespace weft::cpu {
namespace {

using Call = std::shared_ptr<const kernels::LibraryCall>;

struct Scratch {
  ForkSafeMutex mutex;
  std::optional<Buffer> buffer;
};

Scratch& scratch() {
  // Never destroyed: another static's destructor may still load a program.
  static auto* const instance = new Scratch;
  return *instance;
}

void free_scratch() {
  if (!scratch().buffer) return;
  scratch().buffer.reset();
  // Nothing else may ever want a block of this size.
  memory_of(Device::cpu()).empty_cache();
}

// Zeros would spare Winograd the checks that it makes of other numbers. These bytes are a small
// positive number in every floating-point type.
void* ordinary_numbers(std::size_t bytes) {
  if (!scratch().buffer || scratch().buffer->bytes() < bytes) {
    free_scratch();
    scratch().buffer.emplace(Device::cpu(), bytes);
  }
  return std::memset(scratch().buffer->data(), 0x3C, bytes);
}

// A non-temporal store takes its line out of every cache.
void write_zeros_past_the_caches(float* first, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += 4) _mm_stream_ps(first + i, _mm_setzero_ps());
  _mm_sfence();
}

// Where the operands lie in the scratch memory. A call reads either `b` or its packing, so those
// share their room.
struct ScratchLayout {
  ScratchLayout(std::span<const Call> calls, const OperandBytes& bytes) {
    std::size_t workspace_bytes = 0;
    std::size_t b_bytes = bytes[1];
    for (const Call& call : calls) {
      workspace_bytes = std::max(workspace_bytes, call->workspace_bytes());
      b_bytes = std::max(b_bytes, call->packing().bytes);
    }
    const auto add = [&](std::size_t size) {
      return all.add(divide_up(static_cast<std::int64_t>(size), kFloatBytes));
    };
    a = add(bytes[0]);
    b = add(b_bytes);
    out = add(bytes[2]);
    workspace = add(workspace_bytes);
  }

  WorkspaceLayout all;
  WorkspaceLayout::Region a;
  WorkspaceLayout::Region b;
  WorkspaceLayout::Region out;
  WorkspaceLayout::Region workspace;
};

// How often the system has taken a processor away from this process.
std::int64_t preemptions() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nivcsw;
}

}  // namespace

std::size_t timing_bytes(std::span<const Call> calls, const OperandBytes& bytes) {
  return ScratchLayout(calls, bytes).all.bytes();
}

std::vector<double> time_calls(std::span<const Call> calls, const OperandBytes& bytes) {
  using Clock = std::chrono::steady_clock;
  // Smaller ones would cost little from memory too.
  constexpr std::size_t kSmallWeights = 512 << 10;
  constexpr int kMostRounds = 8;
  constexpr std::chrono::milliseconds kBudget(20);

  const ScratchLayout layout(calls, bytes);
  const std::scoped_lock lock(scratch().mutex);
  void* memory = ordinary_numbers(layout.all.bytes());
  float* b = layout.b.in(memory);

  std::vector<double> least(calls.size(), std::numeric_limits<double>::infinity());
  const Clock::time_point deadline = Clock::now() + kBudget;
  // Calls that use up the budget in one round are too long for cold caches to matter.
  const auto goes_on = [&](int round) {
    const bool untimed = std::ranges::max(least) == std::numeric_limits<double>::infinity();
    return (round < 2 && untimed) || (round < kMostRounds && Clock::now() < deadline);
  };
  for (int round = 0; goes_on(round); ++round) {
    for (std::size_t i = 0; i < calls.size(); ++i) {
      kernels::LibraryOperands operands{layout.a.in(memory), b, layout.out.in(memory),
                                        layout.workspace.in(memory)};
      if (const std::size_t packed_bytes = calls[i]->packing().bytes; packed_bytes > 0) {
        operands.packed = b;
        const std::int64_t floats = divide_up(static_cast<std::int64_t>(packed_bytes), kFloatBytes);
        if (packed_bytes < kSmallWeights) {
          std::fill_n(b, floats, 0.0F);
        } else {
          write_zeros_past_the_caches(b, floats);
        }
      }
      const std::int64_t before = preemptions();
      const Clock::time_point start = Clock::now();
      calls[i]->run(operands);
      const std::chrono::duration<double> time = Clock::now() - start;
      if (preemptions() == before) least[i] = std::min(least[i], time.count());
    }
  }
  return least;
}

void release_timing_memory() {
  const std::scoped_lock lock(scratch().mutex);
  free_scratch();
}

}  // namespace weft::cpu
