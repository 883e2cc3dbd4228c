// A plan's steps, ready to queue on a stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "jit/cuda/kernel_cache.h"
#include "jit/plan/backend.h"
#include "jit/plan/frame.h"
#include "kernels/cuda/recorded_call.h"
#include "runtime/cuda/launch.h"
#include "runtime/memory/memory.h"

namespace weft::cuda {

struct Frame : compiler::Frame {
  CUdeviceptr parameter_block = 0;
  // If not empty, Bounds::grids(). Otherwise each grid has as many blocks as it has tasks.
  std::span<const std::size_t> grids;
  // By step: where in the parameter block a RecordedCall's record is, in bytes. If empty, those
  // calls take their arguments by value.
  std::span<const std::size_t> call_records;
};

// Whether the plan becomes a CUDA Graph. One of a single step would save no launch, and could cost
// staging copies.
inline bool is_replayed(const compiler::Plan& plan) {
  return plan.repeated && plan.steps.size() > 1;
}

// The step's call at these sizes, or null unless that is a RecordedCall.
const RecordedCall* recorded_call(const compiler::Step& step, const compiler::Sizing& sizing);

// Whether a graph can hold the step, which is no RecordedCall. A kernel reads what changes from the
// parameter block. A library's call cannot, so its sizes, and the places of its tensors in their
// buffers, must be the same in each run. MovingViews tells whether its operands' shifts are.
bool is_capturable(const compiler::Step& step, const compiler::Plan& plan);

// How a launch gets its arguments. One in the body of a loop is never `replayed`.
Convention convention_of(const compiler::KernelLaunch& launch, bool replayed);

// Immutable, and so thread-safe.
class Launcher {
 public:
  // Compiles the kernels that `cache` lacks.
  Launcher(const Context& context, KernelCache& cache, compiler::Plan plan);

  // Without its kernels.
  const compiler::Plan& plan() const { return plan_; }
  const std::vector<compiler::Step>& steps() const { return plan_.steps; }
  const std::vector<compiler::External>& externals() const { return plan_.externals; }

  // The parameter block holds the records of the launches that do not take arguments by value.
  std::size_t parameter_bytes() const { return recorded_.size() * sizeof(std::uint64_t); }
  void fill_parameters(const Frame& frame, std::vector<std::uint64_t>& words) const;
  // Appends the records of the RecordedCalls to `words`, and fills `offsets` for
  // Frame::call_records.
  void append_call_records(const Frame& frame, std::vector<std::uint64_t>& words,
                           std::vector<std::size_t>& offsets) const;

  bool is_collective(std::size_t step) const;

  // Only queues work, so it may be captured, unless it is a collective. The context is current.
  void queue(std::size_t step, const Frame& frame, CUstream stream, EarlyStart early) const;
  // Every step, in line, and through `wrapper` if there is one.
  void queue_all(const Frame& frame, CUstream stream, const compiler::StepWrapper* wrapper) const;

 private:
  // How the step with the same position is launched, if it is a kernel.
  struct Grid {
    Function function;
    Convention convention = Convention::ByValue;
    bool may_start_early = false;
    compiler::Operand blocks;
    unsigned threads = 0;
    std::size_t record_offset = 0;      // In bytes, in the parameter block.
    std::size_t assignment_offset = 0;  // In bytes, in assignments_.
  };

  Grid lay_out(const compiler::KernelLaunch& launch, std::vector<std::int32_t>& assignments);
  void queue_call(std::size_t step, const Frame& frame, CUstream stream, EarlyStart early) const;
  void queue_loop(std::size_t step, const Frame& frame, CUstream stream) const;
  std::vector<std::uint64_t> arguments(const compiler::KernelLaunch& launch, const Grid& grid,
                                       const Frame& frame) const;

  Device device_;
  bool early_start_;
  compiler::Plan plan_;
  std::vector<Grid> grids_;
  std::map<std::size_t, std::unique_ptr<const Launcher>> bodies_;  // By step.
  // What each word of the parameter block is.
  std::vector<compiler::Operand> recorded_;
  // The instance and the task of each block, for the launches with several instances.
  std::optional<Buffer> assignments_;
};

}  // namespace weft::cuda
