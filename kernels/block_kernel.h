// A generated kernel that a CPU call runs piece by piece, on what it has in the core's cache.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace weft::kernels {

// Part of a dense tensor, in elements as they lie in memory: `rows` runs of `columns` elements,
// which start at `first` and are `stride` apart.
struct Rectangle {
  std::int64_t first = 0;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t stride = 0;
};

// As an epilogue, it runs once on each element of the call's first result, as soon as that is
// final. As a prologue, it makes an operand, and runs once on each element before the first read.
class BlockKernel {
 public:
  // A tensor that it reads or writes, with its elements in the same order.
  struct Stream {
    const void* data;
    std::int64_t element_bytes;
  };

  // Each `worker` has sums of its own, so for those the call must share out its work alike on every
  // run. Other kernels ignore it.
  void run(const Rectangle& part, std::int64_t worker) const { run_on(nullptr, part, worker); }
  // If it `consumes`: takes the call's result to start at `result`, unless that is null.
  virtual void run_on(const void* result, const Rectangle& part, std::int64_t worker) const = 0;

  std::span<const Stream> prefetched;
  bool has_sums = false;
  // Nothing else uses the call's result, which therefore need never be in its own memory.
  bool consumes = false;

 protected:
  ~BlockKernel() = default;
};

// Which block kernels a call can run.
struct BlockSupport {
  bool epilogue = false;
  // If the epilogue may have sums, how many workers run it. Otherwise 0.
  std::int64_t summing_workers = 0;
  // Whether it leaves its result's memory untouched when the epilogue consumes that.
  bool spares_result = false;
  std::array<bool, 2> prologue = {};  // For each of the first two operands.
};

struct BlockKernels {
  const BlockKernel* epilogue = nullptr;
  std::array<const BlockKernel*, 2> prologue = {};
};

}  // namespace weft::kernels
