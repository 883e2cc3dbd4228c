// Averages the gradients of one backward pass over the ranks.
#pragma once

#include <weft/tensor.h>

#include <cstddef>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "autograd/engine.h"

namespace weft::detail {
class Replica;
}

namespace weft::dist {

struct Bucket;

// Each bucket starts as soon as the pass has stored its gradients, and is unpacked only after the
// pass. A program keeps that order, so on a GPU the transfers run beside the rest of the pass.
// Buckets start in an order that all ranks share, whatever the order of their own gradients.
class GradientSync {
 public:
  // If `roots` lead to a DistributedDataParallel model, agrees with the other ranks on what will
  // travel. Otherwise all of this does nothing.
  explicit GradientSync(std::span<const autograd::Edge> roots);

  // `options`, with what lets this follow the pass.
  autograd::AutogradEngine::Options watching(autograd::AutogradEngine::Options options);
  // Call after the pass.
  void finish();

 private:
  struct EndPass {
    void operator()(detail::Replica* replica) const;
    std::shared_ptr<detail::Replica> owner;
  };
  struct Transfer {
    const detail::Replica* replica;
    const Bucket* bucket;
    std::size_t missing = 0;  // Gradients that the pass has yet to store.
    Tensor packed = {};
  };

  void start_next();

  std::vector<std::unique_ptr<detail::Replica, EndPass>> replicas_;
  std::vector<Transfer> transfers_;
  std::size_t started_ = 0;
  // For each leaf's node, the transfers that wait for it.
  std::unordered_multimap<const autograd::Node*, std::size_t> awaited_;
};

}  // namespace weft::dist
