/// @file
/// Batches of a dataset.
#pragma once

#include <weft/data/dataset.h>
#include <weft/data/samplers.h>
#include <weft/device.h>
#include <weft/state_dict.h>
#include <weft/tensor.h>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::data {

/// A tensor for each field of the dataset, with the examples along a new first dimension.
using Batch = std::vector<Tensor>;

/// What a loader does about a BadExampleError.
enum class BadExamples : std::uint8_t {
  Throw,
  /// Warns, and leaves the example out. Its batch is smaller, or is passed over if it has no other.
  Skip,
  /// Warns, and reads another example of the epoch. Batches keep their size and number, as ranks
  /// that train together need. It gives up after 100 bad examples in a row.
  Replace,
};

/// For DataLoader.
struct DataLoaderOptions {
  /// The examples in a batch.
  std::int64_t batch_size = 1;
  /// Short for a RandomSampler.
  bool shuffle = false;
  /// The order of the examples. By default, from the first to the last.
  Sampler sampler = nullptr;
  /// Threads that make batches ahead of time. With 0, the caller makes each when it asks for it.
  int num_workers = 0;
  /// Leaves out an epoch's last batch if it would be smaller.
  bool drop_last = false;
  /// How many batches each worker may be ahead.
  int prefetch_factor = 2;
  /// Where the batches go. For a GPU they are made in pinned memory, and each is copied while the
  /// one before is in use.
  Device device = Device::cpu();
  /// Decides the order and all that the dataset draws. By default it is that of manual_seed().
  std::optional<std::uint64_t> seed = std::nullopt;
  /// What happens when one cannot be read. Each bad example causes only one warning.
  BadExamples bad_examples = BadExamples::Throw;
};

/// Batches of a dataset, epoch after epoch. A seed gives the same ones with any number of workers.
/// One thread at a time may use a loader.
///
///     data::DataLoader loader(photos, {.batch_size = 32, .shuffle = true, .num_workers = 4});
///     while (loader.epoch() < 90) {
///       for (const data::Batch& batch : loader) step(batch[0], batch[1]);
///     }
class DataLoader {
 public:
  explicit DataLoader(SharedDataset dataset, DataLoaderOptions options = {});
  DataLoader(DataLoader&&) noexcept;
  DataLoader& operator=(DataLoader&&) noexcept;
  /// Waits only for the examples that are being read.
  ~DataLoader();

  /// The next batch; or nothing at the end of an epoch, after which the next epoch starts. An error
  /// is thrown when its batch is due, and the call after that goes on with the batch after it.
  /// After a loop that was left early, it goes on with the batches that the loop did not take.
  std::optional<Batch> next();

  /// One loop over an epoch, which lasts until the last copy of its iterator is destroyed or
  /// another loop starts.
  class Iterator {
   public:
    /// For `std::input_iterator`.
    using value_type = Batch;
    /// For `std::input_iterator`.
    using difference_type = std::ptrdiff_t;

    explicit Iterator(DataLoader& loader);
    const Batch& operator*() const;
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t end) const;

   private:
    class Loop;
    std::shared_ptr<Loop> loop_;
  };

  /// A loop over the whole of epoch(), or over its rest after load_state_dict(). Leaving the loop
  /// ends the epoch. `*loader.begin()` alone only looks at a batch, and uses up nothing.
  ///
  /// After a loop that was left early, epoch() already names the next epoch, but a checkpoint
  /// resumes at the first batch that the loop did not take. If you cut epochs short on purpose,
  /// call `set_epoch(epoch())` before you save. After next() has read part of an epoch, a loop
  /// starts that epoch again. Repeated looks at `*loader.begin()` show the first batches of
  /// successive epochs. A loop throws if another loop over the same loader has started inside it.
  Iterator begin() { return Iterator(*this); }
  /// The end of the epoch.
  std::default_sentinel_t end() const { return {}; }

  /// The number of batches in this epoch.
  std::int64_t size() const;
  /// Counted from 0.
  std::int64_t epoch() const;
  /// How many of this epoch's batches have been taken.
  std::int64_t position() const;
  /// Goes to the start of an epoch.
  void set_epoch(std::int64_t epoch);

  /// What it reads.
  const Dataset& dataset() const;
  /// The errors of the examples that have been skipped or replaced, by index.
  const std::map<std::int64_t, std::string>& bad_examples() const;

  /// The seed, the epoch and the position. Batches that were made ahead of time do not count.
  /// After a loop that was left early, they are those of the first batch that it did not take.
  StateDict state_dict() const;
  /// Throws if load_state_dict() would.
  void check_state_dict(const StateDict& state) const;
  /// Within an epoch, the dataset and the batches must have the sizes and the number that they had.
  /// Between epochs they may change.
  void load_state_dict(const StateDict& state);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace weft::data
#pragma GCC visibility pop
