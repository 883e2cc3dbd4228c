/// @file
/// Training on several processes, called ranks, which `mpirun` or Slurm starts. See
/// docs/guide/distributed.md.
///
/// There is nothing to set up or tear down: the first call of anything here joins the other ranks,
/// so make one early on every rank. A process that was started alone is a world of one. It needs
/// neither MPI nor NCCL, and everything here works in it.
#pragma once

#include <weft/device.h>
#include <weft/module.h>
#include <weft/tensor.h>

#include <concepts>
#include <cstdint>
#include <memory>
#include <utility>

#pragma GCC visibility push(default)
/// Training on several processes.
namespace weft::dist {

/// This process's number, from 0.
int rank();
/// How many ranks there are.
int world_size();
/// This process's number among the ranks on its host.
int local_rank();
/// Where this rank should compute: best_device(), except that the ranks of a host take its GPUs in
/// turn.
Device device();

/// The seconds that a rank waits for the others before it ends the job with a message
/// (`WEFT_DIST_TIMEOUT`). 600 at first. Time for which the job was suspended does not count, and a
/// rank that has finished waits for the others without limit.
double timeout();
void set_timeout(double seconds);

/// How all_reduce() combines elements. `Avg` takes floating-point tensors only. On bool, `Sum` is
/// "or" and `Product` is "and".
enum class ReduceOp : std::uint8_t { Sum, Avg, Product, Min, Max };

/// @name Collectives
/// Every rank must make the same calls in the same order, on tensors of the same shape and dtype.
/// MPI carries those on the CPU, and NCCL those on a GPU. The result is a new tensor with no
/// history, the same on every rank. Under `jit` they are part of the program, and run even if
/// nothing uses their result. All dtypes are supported, and a rank's GPU collectives must all use
/// one GPU. They cannot be called under vmap().
/// @{

/// The ranks' tensors, combined element by element. Half types are reduced in float32 and rounded
/// once. A NaN on any rank wins `Min` and `Max`, which send twice the bytes of a floating-point
/// tensor to ensure that.
[[nodiscard]] Tensor all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::Sum);
/// The tensor of rank `src`.
[[nodiscard]] Tensor broadcast(const Tensor& tensor, int src = 0);
/// The ranks' tensors, stacked: `[world_size(), ...]`. Each must be under 2 GiB.
[[nodiscard]] Tensor all_gather(const Tensor& tensor);
/// @}

/// Returns once every rank has called it. It does not wait for work that is queued on a GPU.
void barrier();

/// For DistributedDataParallel.
struct DataParallelOptions {
  /// Whether each backward pass that averages gradients also gives every rank the buffers of rank
  /// 0, such as batch norm's running statistics.
  bool broadcast_buffers = true;
  /// About how many MiB of gradients travel together.
  double bucket_cap_mb = 25;
};

}  // namespace weft::dist

namespace weft::detail {

class Replica;

}  // namespace weft::detail

namespace weft::dist {

/// See DataParallelBase::no_sync().
class NoSyncGuard {
 public:
  ~NoSyncGuard();
  NoSyncGuard(const NoSyncGuard&) = delete;
  NoSyncGuard& operator=(const NoSyncGuard&) = delete;

 private:
  friend class DataParallelBase;
  explicit NoSyncGuard(std::shared_ptr<detail::Replica> replica);

  std::shared_ptr<detail::Replica> replica_;
};

/// The part of DistributedDataParallel that does not depend on the model's type.
class DataParallelBase {
 public:
  /// While the guard lives, backward passes only add to this rank's gradients. The first pass after
  /// it averages the sums.
  [[nodiscard]] NoSyncGuard no_sync() const { return NoSyncGuard(replica_); }

 protected:
  DataParallelBase(const nn::Module& module, const DataParallelOptions& options);

 private:
  std::shared_ptr<detail::Replica> replica_;
};

/// Keeps a model the same on every rank, for as long as this object lives. Making one copies rank
/// 0's parameters and buffers to the others. From then on, each `backward()` that reaches the model
/// leaves in its parameters the mean of all the ranks' gradients.
///
///     model.to(dist::device());
///     dist::DistributedDataParallel ddp(model);
///     auto step = jit([&](Tensor x, Tensor y) {
///       optimizer.zero_grad();
///       cross_entropy(ddp(x), y).backward();
///       optimizer.step();
///     });
///
/// It refers to the model and does not own it, so the model is saved, evaluated and given to an
/// optimizer as ever, and calling it directly is the same as calling this. Ranks may use different
/// parameters in a pass; one that no rank used gets no gradient.
///
/// A parameter that only some ranks used is averaged with zeros from the others. Replacing a
/// parameter is an error until you make a new wrapper. autograd::grad() and grad() return this
/// rank's own gradients.
template <std::derived_from<nn::Module> Model>
class DistributedDataParallel : public DataParallelBase {
 public:
  /// Every rank must do this, with a model of the same structure.
  explicit DistributedDataParallel(Model& module, const DataParallelOptions& options = {})
      : DataParallelBase(module, options), module_(&module) {}

  /// The model.
  Model& module() const { return *module_; }

  /// Calls the model.
  template <typename... Args>
  decltype(auto) operator()(Args&&... args) const {
    return (*module_)(std::forward<Args>(args)...);
  }

 private:
  Model* module_;
};

}  // namespace weft::dist
#pragma GCC visibility pop
