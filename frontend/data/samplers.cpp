#include <weft/data/random.h>
#include <weft/data/samplers.h>

#include <numeric>
#include <utility>

#include "runtime/base/check.h"

namespace weft::data {

std::vector<std::int64_t> SequentialSampler::operator()(const Epoch& epoch) const {
  if (epoch.dataset_size < 0) fail("a dataset cannot have {} examples", epoch.dataset_size);
  std::vector<std::int64_t> order(epoch.dataset_size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// Not std::shuffle, whose order depends on the standard library: a checkpoint must resume anywhere.
std::vector<std::int64_t> RandomSampler::operator()(const Epoch& epoch) const {
  std::vector<std::int64_t> order = SequentialSampler()(epoch);
  Random random({epoch.seed, epoch.number});
  for (std::int64_t i = 1; i < epoch.dataset_size; ++i) {
    std::swap(order[i], order[random.randint(0, i + 1)]);
  }
  return order;
}

std::vector<std::int64_t> DistributedSampler::operator()(const Epoch& epoch) const {
  if (rank < 0 || rank >= world_size) {
    fail("DistributedSampler: there is no rank {} in a world of size {}", rank, world_size);
  }
  const Epoch common{epoch.dataset_size, epoch.number, seed};
  const std::vector<std::int64_t> order =
      shuffle ? RandomSampler()(common) : SequentialSampler()(common);
  std::int64_t total = epoch.dataset_size;
  if (remainder == Remainder::Pad) total += world_size - 1;
  if (remainder != Remainder::Keep) total -= total % world_size;

  std::vector<std::int64_t> share;
  for (std::int64_t i = rank; i < total; i += world_size) {
    share.push_back(order[i % epoch.dataset_size]);
  }
  return share;
}

}  // namespace weft::data
