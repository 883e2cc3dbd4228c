// This rank's copy of a model that DistributedDataParallel keeps the same on all.
#pragma once

#include <weft/dist.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "frontend/dist/exchange.h"

namespace weft::dist {

// Some tensors of a list, of one dtype and on one device, that travel together.
struct Bucket {
  std::vector<std::size_t> members;
  Exchange exchange;
};

// Sorts a list of tensors into buckets, and keeps those while the list stays alike.
class Bucketing {
 public:
  Bucketing(const char* name, const Collective& collective, double cap_bytes)
      : name_(name), collective_(collective), cap_bytes_(cap_bytes) {}

  // From the end of the list to its start, which is about the order that gradients come in. An
  // undefined or empty tensor is left out. Without `layouts`, all travel row-major.
  const std::vector<Bucket>& of(const std::vector<Tensor>& tensors,
                                const std::vector<Layout>& layouts = {});

 private:
  struct Kind {
    Shape shape;
    DType dtype = DType::Bool;
    Device device;
    bool travels = false;

    bool operator==(const Kind&) const = default;
  };

  std::vector<std::vector<std::size_t>> group() const;

  const char* name_;
  Collective collective_;
  double cap_bytes_;
  std::vector<Kind> kinds_;
  std::vector<Bucket> buckets_;
};

}  // namespace weft::dist

namespace weft::detail {

class Replica {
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
