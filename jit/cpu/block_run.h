// A call's prologue or epilogue, bound to the tensors of one run.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "jit/cpu/toolchain.h"
#include "jit/loop/lower_block.h"
#include "jit/plan/frame.h"
#include "kernels/block_kernel.h"

namespace weft::cpu {

class BlockRun final : public kernels::BlockKernel {
 public:
  // It clears the launch's sums. `arguments` are the kernel's, and must outlive it.
  BlockRun(const compiler::BlockLaunch& launch, const compiler::Frame& frame,
           KernelFunction function, std::span<const std::uint64_t> arguments);
  BlockRun(const BlockRun&) = delete;
  BlockRun& operator=(const BlockRun&) = delete;
  ~BlockRun() = default;

  bool suits_as_epilogue(const kernels::BlockSupport& support) const;

  void run_on(const void* result, const kernels::Rectangle& part,
              std::int64_t worker) const override;
  // Runs the kernel apart from its call, on all elements and with all threads.
  void run_alone() const;

 private:
  // A product has no time to fetch more tensors than this.
  static constexpr std::size_t kMostPrefetched = 4;

  class Caller;

  KernelFunction function_;
  std::span<const std::uint64_t> arguments_;
  std::int64_t elements_;
  std::int64_t row_length_;  // 0 if the kernel has only one axis.
  std::size_t consumed_ = 0;
  std::int64_t workers_ = 0;
  std::int64_t rounds_ = 1;
  std::array<Stream, kMostPrefetched> streams_{};
};

}  // namespace weft::cpu
