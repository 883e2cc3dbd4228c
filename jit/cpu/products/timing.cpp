#include "jit/cpu/products/timing.h"

#include <sys/resource.h>
#include <xmmintrin.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <mutex>
#include <optional>

#include "jit/cpu/products/blocks.h"
#include "jit/cpu/products/onednn.h"
#include "runtime/base/check.h"
#include "runtime/base/fork.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/memory/memory.h"

namespace weft::cpu {
namespace {

struct Scratch {
  ForkSafeMutex mutex;
  std::optional<Buffer> buffer;
};

Scratch& shared_scratch() {
  // Never destroyed: another static's destructor may still load a program.
  static auto* const instance = new Scratch;
  return *instance;
}

void free_scratch() {
  if (!shared_scratch().buffer) return;
  shared_scratch().buffer.reset();
  // Nothing else may ever want a block of this size.
  memory_of(Device::cpu()).empty_cache();
}

// A non-temporal store takes its line out of every cache.
void write_zeros_past_the_caches(float* first, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += 4) _mm_stream_ps(first + i, _mm_setzero_ps());
  _mm_sfence();
}

// Leaves zeros for packed weights, in memory and not in a cache, as in a model whose other layers
// have run meanwhile.
void prepare_packing(const void* packed, std::size_t bytes) {
  // Smaller ones would cost little from memory too.
  constexpr std::size_t kSmallWeights = 512 << 10;
  auto* first = static_cast<float*>(const_cast<void*>(packed));
  const std::int64_t floats = divide_up(static_cast<std::int64_t>(bytes), kFloatBytes);
  if (bytes < kSmallWeights) {
    std::fill_n(first, floats, 0.0F);
  } else {
    write_zeros_past_the_caches(first, floats);
  }
}

// How often the system has taken a processor away from this process.
std::int64_t preemptions() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nivcsw;
}

class Cpu final : public kernels::TuningDevice {
 public:
  explicit Cpu(const KernelCache& cache) : cache_(cache) {}

  Device device() const override { return Device::cpu(); }
  int threads() const override { return team_size(); }
  double noise() const override { return 0.05; }

  cache::Fields environment() const override {
    const Processor& processor = cache_.processor();
    cache::Fields fields = cache_.environment();
    fields.insert(fields.end(),
                  {{"cpu caches", format_text("{}, {} and {}", processor.l1_bytes,
                                              processor.l2_bytes, processor.l3_bytes)},
                   {"threads", std::to_string(team_size())},
                   {"onednn", onednn_version()},
                   {"onednn instructions", format_text("{:#x}", onednn_instructions())}});
    return fields;
  }

  // Its holder has the lock, so that trials take turns.
  std::shared_ptr<std::byte> scratch(std::size_t bytes) override {
    const auto lock = std::make_shared<std::scoped_lock<ForkSafeMutex>>(shared_scratch().mutex);
    std::optional<Buffer>& buffer = shared_scratch().buffer;
    if (!buffer || buffer->bytes() < bytes) {
      free_scratch();
      buffer.emplace(Device::cpu(), bytes);
    }
    return {lock, static_cast<std::byte*>(buffer->data())};
  }

  bool run(const kernels::Call& call, const kernels::Arguments& arguments) override {
    call.run(arguments);
    return true;
  }

  // The least time that each call takes when it is not preempted. They take turns, so that other
  // disturbances fall on all of them.
  std::vector<double> time(std::span<const kernels::CallRef> calls,
                           const kernels::Arguments& arguments) override {
    constexpr int kMostRounds = 8;
    constexpr std::chrono::milliseconds kBudget(20);

    std::vector<double> least(calls.size(), kUntimed);
    const Clock::time_point deadline = Clock::now() + kBudget;
    // Calls that use up the budget in one round are too long for cold caches to matter.
    const auto goes_on = [&](int round) {
      return (round < 2 && std::ranges::max(least) == kUntimed) ||
             (round < kMostRounds && Clock::now() < deadline);
    };
    for (int round = 0; goes_on(round); ++round) {
      for (std::size_t i = 0; i < calls.size(); ++i) {
        least[i] = std::min(least[i], time_once(*calls[i], arguments));
      }
    }
    // Nothing can be said to beat the model's choice if that has no time.
    if (least.front() == kUntimed) least.clear();
    return least;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double kUntimed = std::numeric_limits<double>::infinity();

  static double time_once(const kernels::Call& call, kernels::Arguments arguments) {
    if (const std::size_t bytes = call.packing().bytes; bytes > 0 && arguments.packed != nullptr) {
      prepare_packing(arguments.packed, bytes);
    } else {
      arguments.packed = nullptr;
    }
    const std::int64_t before = preemptions();
    const Clock::time_point start = Clock::now();
    call.run(arguments);
    const std::chrono::duration<double> taken = Clock::now() - start;
    return preemptions() == before ? taken.count() : kUntimed;
  }

  const KernelCache& cache_;
};

}  // namespace

std::unique_ptr<kernels::TuningDevice> tuning_device(const KernelCache& cache) {
  return std::make_unique<Cpu>(cache);
}

void release_timing_memory() {
  const std::scoped_lock lock(shared_scratch().mutex);
  free_scratch();
}

}  // namespace weft::cpu
