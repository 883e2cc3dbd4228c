// From cuDNN's suggestions for a graph to plans that run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/cuda/cudnn_engine.h"
#include "kernels/cuda/cudnn_operations.h"
#include "kernels/cuda/cudnn_session.h"

namespace weft::cuda {

class CudnnPlan {
 public:
  CudnnPlan(CudnnSession& session, std::shared_ptr<const CudnnGraph> graph, std::size_t suggestion,
            Engine engine, Descriptor configuration, Descriptor plan);
  // Waits for the GPU's queued work.
  ~CudnnPlan();
  CudnnPlan(const CudnnPlan&) = delete;
  CudnnPlan& operator=(const CudnnPlan&) = delete;

  // Its place among the heuristics' suggestions.
  std::size_t suggestion() const { return suggestion_; }
  const Engine& engine() const { return engine_; }
  // For reports.
  std::string name(bool deterministic) const;
  std::size_t workspace_bytes() const { return workspace_bytes_; }

  // `addresses` are those of the graph's tensors that have these `ids`.
  void run(std::span<const std::int64_t> ids, std::span<const void* const> addresses,
           void* workspace, CUstream stream) const;

 private:
  CudnnSession& session_;
  std::shared_ptr<const CudnnGraph> graph_;
  std::size_t suggestion_;
  Engine engine_;
  Descriptor configuration_;
  Descriptor plan_;
  std::size_t workspace_bytes_;
};

using CudnnPlanRef = std::shared_ptr<const CudnnPlan>;

struct PlansWanted {
  std::size_t max_workspace_bytes = 0;
  bool strict_float32 = false;  // See keeps_precision().
  // When an engine may be one that compiles a kernel, which takes about a second.
  enum class Compiling : std::uint8_t { Freely, AsALastResort, Never };
  Compiling compiling = Compiling::Freely;
  // All suggestions are read at once.
  bool many = false;
  // No other suggestion is looked at.
  std::optional<std::size_t> only;
  // Asked after each plan that is found.
  std::function<bool(const std::vector<CudnnPlanRef>&)> suffice;
};

struct PlansFound {
  std::vector<CudnnPlanRef> plans;  // In the order of the heuristics.
  // The error of the last engine that failed for another reason than lack of support.
  std::exception_ptr failure;
};

// Of the engines that keep precision and have no erratum. The caller holds the session's planning
// mutex, and its context is current.
PlansFound find_plans(CudnnSession& session, const std::shared_ptr<const CudnnGraph>& graph,
                      const PlansWanted& wanted);

}  // namespace weft::cuda
