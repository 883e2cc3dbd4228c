#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "kernels/cuda/cudnn_descriptor.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// cuDNN's state for one GPU.
class CudnnSession {
 public:
  static CudnnSession& of(Context& context);

  Context& context() const { return context_; }

  // Held while planning, since a handle serves one thread at a time.
  std::mutex& planning_mutex() { return planning_mutex_; }

  // Tells an unfinished operation graph, heuristic or execution plan which GPU it is for.
  void aim_graph(Descriptor& graph) const;
  void aim_heuristic(Descriptor& heuristic) const;
  void aim_plan(Descriptor& plan) const;

  // The GPU that plans are made for, in the JSON with which cuDNN plans for it in its absence.
  std::string device_json();

  // `stream` is one of the context's. Thread-safe.
  void execute(const Descriptor& plan, const Descriptor& operands, CUstream stream);

 private:
  explicit CudnnSession(Context& context);

  Context& context_;

  std::mutex planning_mutex_;
  // Plans are made for one of these: the real GPU, or a description of one.
  cudnnHandle_t planning_handle_ = nullptr;
  std::optional<Descriptor> described_device_;

  std::mutex execution_mutex_;
  // A handle has scratch memory of its own, which two parallel branches must not share.
  std::map<CUstream, cudnnHandle_t> handles_;
};

}  // namespace weft::cuda
