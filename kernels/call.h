// A call: one problem, planned and ready to run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "kernels/block_kernel.h"

namespace weft::kernels {

// The form in which a call works on its problem's constant operand, and in which its caller may
// keep that. The results have the same bits whether it does or not.
struct Packing {
  std::string name;  // Equal for calls that can use each other's.
  std::size_t bytes = 0;
};

// The memory of one run. Each pointer is to the first element. On a GPU it is aligned as the call's
// kind asks; on the CPU, only to that element.
struct Arguments {
  std::span<const void* const> operands;
  std::span<void* const> results;
  void* workspace = nullptr;
  void* stream = nullptr;  // The CUstream, on a GPU.
  BlockKernels blocks;
  const void* packed = nullptr;  // When set, it takes the place of the constant operand.
  std::span<std::byte> spare;    // For a call that has outgrown its workspace.
};

// Consecutive elements of a dense tensor.
struct Band {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

// A CPU call that can compute its result a band at a time, with the same bits, each on one thread.
class Banded {
 public:
  struct Form {
    std::int64_t elements = 0;
    // A band starts at a multiple of this, and ends at one or with the result.
    std::int64_t unit = 1;
    // A shorter band takes longer for each element.
    std::int64_t shortest = 1;
    // How many may run at once, in the call's one workspace.
    std::int64_t workers = 1;
    // Whether operand_band() may be asked.
    bool reads_bands = false;
  };

  virtual Form form() const = 0;
  // All that a band reads of the first operand. Neither end falls as the band moves on.
  virtual Band operand_band(Band result) const = 0;
  // It runs the epilogue too, which has no sums, and no prologue.
  virtual void run_band(const Arguments& arguments, Band result, std::int64_t worker) const = 0;

 protected:
  ~Banded() = default;
};

// May be run from any thread. On a GPU, run() only queues work, so it may be captured.
class Call {
 public:
  virtual ~Call() = default;

  // The library and its choice of algorithm, for reports.
  virtual std::string name() const = 0;
  virtual std::size_t workspace_bytes() const = 0;
  // The size of the spare that it wants: 0, unless the number of threads has changed since it was
  // planned and its workspace no longer does. Given too little, it allocates as it runs.
  virtual std::size_t spare_bytes() const { return 0; }
  virtual BlockSupport block_support() const { return {}; }
  // Null unless it can work so.
  virtual const Banded* banded() const { return nullptr; }
  virtual void run(const Arguments& arguments) const = 0;

  // A call may drop its machine code between runs, and make it again, except while what this
  // returns is held.
  virtual std::shared_ptr<const void> retain() const { return nullptr; }

  // Of 0 bytes if it has no constant operand, or works on that as it lies.
  virtual Packing packing() const { return {}; }
  // Writes the constant operand to `packed`, in that form. It uses no other operand or result.
  virtual void pack(const Arguments& /*arguments*/, void* /*packed*/) const {}
};

using CallRef = std::shared_ptr<const Call>;

}  // namespace weft::kernels
