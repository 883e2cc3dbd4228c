#include "frontend/dist/replica.h"

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>

#include "frontend/tensor/dispatch.h"
#include "runtime/base/check.h"
#include "runtime/base/hash.h"
#include "runtime/dist/world.h"
#include "tracer/recording/trace.h"

namespace weft::dist {

NoSyncGuard::NoSyncGuard(std::shared_ptr<detail::Replica> replica) : replica_(std::move(replica)) {
  if (!replica_) fail("no_sync: the DistributedDataParallel has been moved from");
  ++replica_->pauses;
}

NoSyncGuard::~NoSyncGuard() { --replica_->pauses; }

DataParallelBase::DataParallelBase(const nn::Module& module, const DataParallelOptions& options)
    : replica_(detail::Replica::make(module, options)) {}

}  // namespace weft::dist

namespace weft::detail {
namespace {

using dist::Collective;

constexpr const char* kName = "DistributedDataParallel";

struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Replica>> replicas;
};

Registry& registry() {
  // Never destroyed: the destructor of a user's static may still run a backward pass.
  static auto* const instance = new Registry;
  return *instance;
}

std::atomic<int> replicas_made = 0;

dist::Bucketing bucketing(const char* name, Collective::Kind kind,
                          const dist::DataParallelOptions& options) {
  return {name,
          {.kind = kind, .ranks = dist::world_size(), .reduction = dist::Reduction::Mean},
          options.bucket_cap_mb * (1 << 20)};
}

// Overwrites `tensors` with rank 0's.
void broadcast_all(const std::vector<Tensor>& tensors, const std::vector<dist::Bucket>& buckets) {
  const NoGradGuard no_grad;
  for (const dist::Bucket& bucket : buckets) {
    std::vector<Tensor> own;
    for (const std::size_t i : bucket.members) own.push_back(tensors[i]);
    dispatch::as_one_program([&] {
      std::vector<Tensor> results = bucket.exchange.finish(bucket.exchange.start(own));
      for (std::size_t i = 0; i < own.size(); ++i) {
        dispatch::assign(kName, own[i], std::move(results[i]));
      }
    });
  }
}

// What `own` is on rank `root`.
template <typename List>
List list_of_rank(int root, const List& own) {
  Collective collective{.kind = Collective::Kind::Broadcast,
                        .dtype = DType::Int64,
                        .ranks = dist::world_size(),
                        .root = root};
  const auto own_size = static_cast<std::int64_t>(own.size());
  std::int64_t size = 0;
  dist::run_on_host(collective, &own_size, &size, kName);
  List list(static_cast<std::size_t>(size), {});
  collective.dtype = DType::UInt8;
  collective.count = size * static_cast<std::int64_t>(sizeof(list[0]));
  if (size > 0) dist::run_on_host(collective, own.data(), list.data(), kName);
  return list;
}

// A line for each tensor.
std::string structure_of(const nn::Module& module) {
  std::string text;
  for (const nn::NamedTensors& list : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& [name, tensor] : list) {
      text += format_text("{}, {}{} on {}\n", name, tensor.dtype(), tensor.shape(),
                          tensor.device().is_cpu() ? "the CPU" : "a GPU");
    }
  }
  return text + "nothing more\n";
}

std::string_view line_around(std::string_view text, std::size_t position) {
  const std::size_t start = text.substr(0, position).rfind('\n') + 1;
  return text.substr(start, text.find('\n', position) - start);
}

void require_one_structure(const nn::Module& module) {
  const std::string own = structure_of(module);
  const Hash hash = hash_text(own);
  std::vector<Hash> hashes(dist::world_size());
  dist::run_on_host({Collective::Kind::AllGather, DType::UInt8, sizeof(hash), dist::world_size()},
                    &hash, hashes.data(), kName);
  const auto odd = std::ranges::find_if(hashes, [&](Hash other) { return other != hashes[0]; });
  if (odd == hashes.end()) return;
  const auto rank = static_cast<int>(odd - hashes.begin());
  const std::string first = list_of_rank(0, own);
  const std::string other = list_of_rank(rank, own);
  const std::size_t at = std::ranges::mismatch(first, other).in1 - first.begin();
  fail("{}: the ranks' models differ: where rank 0 has {}, rank {} has {}", kName,
       line_around(first, at), rank, line_around(other, at));
}

std::vector<Layout> layouts_on_rank_0(const std::vector<Tensor>& tensors) {
  std::vector<std::int64_t> own;
  for (const Tensor& tensor : tensors) {
    const Layout layout =
        dispatch::layout_of(tensor).value_or(Layout::row_major(tensor.shape().size()));
    own.insert(own.end(), layout.order.begin(), layout.order.end());
  }
  const std::vector<std::int64_t> orders = list_of_rank(0, own);
  std::vector<Layout> layouts(tensors.size());
  auto next = orders.begin();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    while (layouts[i].order.size() < tensors[i].shape().size()) layouts[i].order.push_back(*next++);
  }
  return layouts;
}

}  // namespace

std::shared_ptr<Replica> Replica::make(const nn::Module& module,
                                       const dist::DataParallelOptions& options) {
  if (!(options.bucket_cap_mb > 0)) {
    fail("{}: bucket_cap_mb must be positive, but is {}", kName, options.bucket_cap_mb);
  }
  auto replica = std::make_shared<Replica>(module, options);
  if (dist::world_size() == 1) return replica;
  replica->take_state_of_rank_0();
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().replicas, [](const auto& other) { return other.expired(); });
  registry().replicas.push_back(replica);
  return replica;
}

std::vector<std::shared_ptr<Replica>> Replica::all() {
  std::vector<std::shared_ptr<Replica>> living;
  const std::scoped_lock lock(registry().mutex);
  for (const std::weak_ptr<Replica>& replica : registry().replicas) {
    if (auto held = replica.lock()) living.push_back(std::move(held));
  }
  return living;
}

Replica::Replica(const nn::Module& module, const dist::DataParallelOptions& options)
    : module_(module),
      options_(options),
      number_(++replicas_made),
      parameters_(module.parameters()),
      used_(parameters_.size()),
      failures_at_start_(trace::failures_among_collectives()),
      gradient_buckets_(bucketing("average_gradients", Collective::Kind::AllReduce, options)),
      buffer_buckets_(bucketing("broadcast_buffers", Collective::Kind::Broadcast, options)) {}

void Replica::take_state_of_rank_0() {
  dist::prepare_host_collective(kName);
  require_one_structure(module_);
  layouts_ = layouts_on_rank_0(parameters_);
  dist::Bucketing once = bucketing("broadcast_parameters", Collective::Kind::Broadcast, options_);
  broadcast_all(parameters_, once.of(parameters_, layouts_));
  const std::vector<Tensor> buffers = module_.buffers();
  broadcast_all(buffers, buffer_buckets_.of(buffers));
}

const std::vector<dist::Bucket>& Replica::agree_on_buckets() {
  if (!std::ranges::equal(module_.parameters(), parameters_, &Tensor::is_same)) {
    fail("{}: the model has been moved from, or has other parameters than it had; wrap it again",
         kName);
  }
  dist::prepare_host_collective("a backward pass through DistributedDataParallel");
  // The last word names a rank that has skipped a step.
  std::vector<std::int32_t> own = std::exchange(used_, std::vector<std::int32_t>(used_.size()));
  own.push_back(trace::failures_among_collectives() == failures_at_start_ ? -1 : dist::rank());
  std::vector<std::int32_t> any(own.size());
  dist::run_on_host({Collective::Kind::AllReduce, DType::Int32, std::ssize(own), dist::world_size(),
                     dist::Reduction::Max},
                    own.data(), any.data(),
                    format_text("a backward pass through model {}", number_));
  if (any.back() >= 0) {
    fail(
        "{}: an error made rank {} skip a step that the others took, so the models differ; load a "
        "checkpoint and wrap the model again",
        kName, any.back());
  }
  std::vector<Tensor> used(parameters_.size());
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (any[i] != 0) used[i] = parameters_[i];
  }
  return gradient_buckets_.of(used, layouts_);
}

void Replica::broadcast_buffers() {
  if (!options_.broadcast_buffers) return;
  const std::vector<Tensor> buffers = module_.buffers();
  broadcast_all(buffers, buffer_buckets_.of(buffers));
}

}  // namespace weft::detail
