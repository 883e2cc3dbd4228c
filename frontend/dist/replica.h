// This rank's copy of a model that DistributedDataParallel keeps the same on all.
#pragma once

#include <weft/dist.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "frontend/dist/bucketing.h"
#include "runtime/base/visibility.h"

namespace weft::detail {

class WEFT_INTERNAL Replica {
 public:
  // Gives `module` the state of rank 0's. In a world of one it does nothing, then or later.
  static std::shared_ptr<Replica> make(const nn::Module& module,
                                       const dist::DataParallelOptions& options);
  // Those that live, oldest first.
  static std::vector<std::shared_ptr<Replica>> all();

  Replica(const nn::Module& module, const dist::DataParallelOptions& options);

  const std::vector<Tensor>& parameters() const { return parameters_; }

  // Notes that a backward pass adds to a parameter's gradient.
  void note_use(std::size_t parameter) { used_[parameter] = 1; }
  // Finds out which parameters any rank has used since the last time, and returns their buckets.
  const std::vector<dist::Bucket>& agree_on_buckets();
  void broadcast_buffers();

  // How many no_sync() guards live.
  std::atomic<int> pauses = 0;
  std::atomic<bool> in_pass = false;

 private:
  void take_state_of_rank_0();

  const nn::Module& module_;
  dist::DataParallelOptions options_;
  int number_;  // Among all that this process has made.
  std::vector<Tensor> parameters_;
  std::vector<Layout> layouts_;  // Of rank 0's parameters.
  std::vector<std::int32_t> used_;
  std::int64_t failures_at_start_;
  dist::Bucketing gradient_buckets_;
  dist::Bucketing buffer_buckets_;
};

}  // namespace weft::detail
