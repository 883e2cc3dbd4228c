#include "frontend/dist/gradient_sync.h"

#include <weft/ops.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "frontend/dist/replica.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/tensor_impl.h"

namespace weft::dist {
namespace {

using Leaves = std::unordered_set<const autograd::Node*>;

Leaves leaves_of(std::span<const autograd::Edge> roots) {
  Leaves leaves;
  autograd::for_each_node(roots, [&](const autograd::Node& node) {
    if (node.next().empty()) leaves.insert(&node);
    return true;
  });
  return leaves;
}

// Null for a parameter that is frozen.
const autograd::Node* node_of(const Tensor& parameter) {
  return detail::impl_of(parameter, "backward").edge.node.get();
}

void replace_gradient(const Tensor& parameter, Tensor mean) {
  // In place if there is one, as a backward pass adds to it, so that handles to it follow.
  if (const Tensor old = parameter.grad(); old.defined() && !old.requires_grad()) {
    dispatch::assign("backward", old, std::move(mean));
  } else {
    parameter.set_grad(mean);
  }
}

}  // namespace

void GradientSync::EndPass::operator()(detail::Replica* replica) const { replica->in_pass = false; }

GradientSync::GradientSync(std::span<const autograd::Edge> roots) {
  const std::vector<std::shared_ptr<detail::Replica>> replicas = detail::Replica::all();
  if (replicas.empty()) return;
  const Leaves leaves = leaves_of(roots);
  const auto is_reached = [&](const Tensor& tensor) { return leaves.contains(node_of(tensor)); };

  for (const std::shared_ptr<detail::Replica>& replica : std::views::reverse(replicas)) {
    const std::vector<Tensor>& parameters = replica->parameters();
    if (std::ranges::none_of(parameters, is_reached)) continue;
    if (replica->in_pass.exchange(true)) {
      fail("backward: another pass through this DistributedDataParallel model has not ended");
    }
    std::unique_ptr<detail::Replica, EndPass> held(replica.get(), {replica});
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (is_reached(parameters[i])) replica->note_use(i);
    }
    if (replica->pauses > 0) continue;
    replicas_.push_back(std::move(held));
    for (const Bucket& bucket : replica->agree_on_buckets()) {
      Transfer transfer{replica.get(), &bucket};
      for (const std::size_t i : bucket.members) {
        if (!is_reached(parameters[i])) continue;
        awaited_.emplace(node_of(parameters[i]), transfers_.size());
        ++transfer.missing;
      }
      transfers_.push_back(std::move(transfer));
    }
  }
}

autograd::AutogradEngine::Options GradientSync::watching(
    autograd::AutogradEngine::Options options) {
  if (transfers_.empty()) return options;
  options.inspect = [this, also = std::move(options.inspect)](
                        const autograd::Node& node, std::span<const autograd::Variable> given) {
    if (also) also(node, given);
    for (auto [entry, end] = awaited_.equal_range(&node); entry != end; ++entry) {
      --transfers_[entry->second].missing;
    }
    while (started_ < transfers_.size() && transfers_[started_].missing == 0) start_next();
  };
  return options;
}

void GradientSync::start_next() {
  Transfer& transfer = transfers_[started_++];
  dispatch::as_one_program([&] {
    std::vector<Tensor> gradients;
    for (const std::size_t i : transfer.bucket->members) {
      const Tensor& parameter = transfer.replica->parameters()[i];
      gradients.push_back(parameter.grad().defined() ? parameter.grad() : zeros_like(parameter));
    }
    transfer.packed = transfer.bucket->exchange.start(gradients);
  });
}

void GradientSync::finish() {
  const NoGradGuard no_grad;
  while (started_ < transfers_.size()) start_next();
  for (const auto& replica : replicas_) replica->broadcast_buffers();
  for (Transfer& transfer : transfers_) {
    dispatch::as_one_program([&] {
      std::vector<Tensor> means =
          transfer.bucket->exchange.finish(std::exchange(transfer.packed, {}));
      for (std::size_t i = 0; i < means.size(); ++i) {
        replace_gradient(transfer.replica->parameters()[transfer.bucket->members[i]],
                         std::move(means[i]));
      }
    });
  }
}

}  // namespace weft::dist
