#include <weft/data/loader.h>
#include <weft/from_host.h>
#include <weft/random.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "frontend/data/batch_builder.h"
#include "frontend/data/index_check.h"
#include "frontend/data/prefetcher.h"
#include "frontend/nn/state_dicts.h"
#include "frontend/tensor/checks.h"
#include "runtime/base/log.h"
#include "runtime/memory/upload.h"

namespace weft::data {
namespace {

constexpr int kMaxWorkers = 1024;
// With half of all examples bad, this many in a row come once in 10^30.
constexpr int kMaxReplacements = 100;

// A batch as a worker leaves it.
struct MadeBatch {
  std::vector<Column> columns;
  std::int64_t rows = 0;
  std::map<std::int64_t, std::string> bad_examples;
  std::exception_ptr error;
  // One for each column, once they have started.
  std::vector<std::unique_ptr<Upload>> uploads;
};

// All that decides an epoch's batches. Any thread may make any of them.
class EpochPlan {
 public:
  EpochPlan(const Dataset& dataset, const DataLoaderOptions& options, const Epoch& epoch)
      : dataset_(dataset), options_(options), epoch_(epoch), order_(options.sampler(epoch)) {
    std::vector<std::uint32_t> seen(epoch.dataset_size);
    repeats_.reserve(order_.size());
    for (const std::int64_t index : order_) {
      check_index("DataLoader's sampler", index, epoch.dataset_size);
      repeats_.push_back(seen[index]++);
    }
  }

  std::int64_t batches() const {
    const bool has_small_one = !options_.drop_last && std::ssize(order_) % options_.batch_size != 0;
    return std::ssize(order_) / options_.batch_size + (has_small_one ? 1 : 0);
  }

  MadeBatch make(std::int64_t number, const std::stop_token& stop) const {
    const std::int64_t first = number * options_.batch_size;
    const std::int64_t count = std::min(options_.batch_size, std::ssize(order_) - first);
    MadeBatch batch;
    try {
      BatchBuilder builder(count, options_.device);
      for (std::int64_t place = first; place < first + count; ++place) {
        if (stop.stop_requested()) return {};
        read(place, builder, batch);
      }
      batch.rows = builder.rows();
      batch.columns = std::move(builder).finish();
    } catch (...) {
      batch.error = std::current_exception();
    }
    return batch;
  }

 private:
  void read(std::int64_t place, BatchBuilder& builder, MadeBatch& batch) const {
    std::int64_t index = order_[place];
    // The key has the index and not the place, so ranks draw what one process would.
    Random random({epoch_.seed, epoch_.number, index, repeats_[place]});
    for (int tries = 1;; ++tries) {
      try {
        return builder.read(dataset_, index, random);
      } catch (const BadExampleError& error) {
        if (options_.bad_examples == BadExamples::Throw) throw;
        if (tries == kMaxReplacements) {
          fail("DataLoader: {} examples in a row were bad, the last being {}", tries, error.what());
        }
        batch.bad_examples.emplace(index, error.what());
        if (options_.bad_examples == BadExamples::Skip) return;
      }
      index = order_[random.randint(0, std::ssize(order_))];
    }
  }

  const Dataset& dataset_;
  const DataLoaderOptions& options_;
  Epoch epoch_;
  std::vector<std::int64_t> order_;
  // How often each place's index has come before it.
  std::vector<std::uint32_t> repeats_;
};

DataLoaderOptions completed(DataLoaderOptions options) {
  detail::check_at_least("DataLoader", "batch_size", options.batch_size, 1);
  if (options.num_workers < 0 || options.num_workers > kMaxWorkers) {
    fail("DataLoader: num_workers must be from 0 to {}, but is {}", kMaxWorkers,
         options.num_workers);
  }
  detail::check_at_least("DataLoader", "prefetch_factor", options.prefetch_factor, 1);
  if (options.shuffle && options.sampler) {
    fail("DataLoader: the sampler decides the order, so shuffle cannot be set with one");
  }
  memory_of(options.device);  // Throws when the device cannot be used.
  if (options.shuffle) options.sampler = RandomSampler();
  if (!options.sampler) options.sampler = SequentialSampler();
  return options;
}

// A place in an epoch, with the sizes that give it its meaning.
struct Place {
  std::int64_t epoch = 0;
  std::int64_t position = 0;
  std::int64_t dataset_size = 0;
  std::int64_t batches = 0;
};

}  // namespace

struct DataLoader::State {
  // A look is `*loader.begin()` with no loop, and must use up no batch. This holds the loader's
  // state before one, and where a loop would have started instead.
  struct Look {
    std::int64_t epoch;
    std::int64_t position;
    std::optional<std::int64_t> loop_start;
    std::optional<Place> left_at;
    std::int64_t loop_epoch = 0;
    std::int64_t loop_position = 0;
  };

  State(SharedDataset given, DataLoaderOptions chosen)
      : dataset(std::move(given)), options(completed(std::move(chosen))) {
    seek(options.seed.value_or(get_rng_state().seed), 0, 0);
  }

  void seek(std::uint64_t new_seed, std::int64_t new_epoch, std::int64_t new_position) {
    upcoming.reset();
    prefetcher.reset();
    known_plan.reset();
    seed = new_seed;
    epoch = new_epoch;
    position = new_position;
    loop_start = new_position;
    left_at.reset();
  }

  void start_next_epoch() { seek(seed, epoch + 1, 0); }

  Place place() { return {epoch, position, dataset->size(), plan().batches()}; }

  // Goes back over what next() has taken, unless that was all the epoch.
  void go_to_loop_start() {
    if (!loop_start || (position > *loop_start && position == plan().batches())) {
      start_next_epoch();
    } else {
      if (position != *loop_start) seek(seed, epoch, *loop_start);
      left_at.reset();
    }
  }

  // Ends the loop that is under way, and with it the epoch, if it has taken any of that.
  void leave_loop() {
    loop = nullptr;
    if (const auto before = std::exchange(before_look, std::nullopt)) {
      seek(seed, before->epoch, before->position);
      loop_start = before->loop_start;
      left_at = before->left_at;
    } else if (known_plan && position != loop_start) {
      const Place left = place();
      start_next_epoch();
      if (left.position < left.batches) left_at = left;
    }
  }

  // Goes to the batch that a look shows, and remembers the way back.
  void start_look() {
    Look look{epoch, position, loop_start, left_at};
    go_to_loop_start();
    if (position == plan().batches()) start_next_epoch();
    look.loop_epoch = epoch;
    look.loop_position = position;
    // A program that takes each of its batches this way must not get the same one every time.
    if (looks > 0) seek(seed, epoch + looks, 0);
    ++looks;
    before_look = look;
  }

  // A look that goes on is a loop after all, and has had that loop's first batch.
  void end_look() {
    const std::optional<Look> look = std::exchange(before_look, std::nullopt);
    if (look && looks > 1) {
      seek(seed, look->loop_epoch, look->loop_position + 1);
      loop_start = look->loop_position;
    }
    looks = 0;
  }

  std::optional<Batch> next() {
    while (position < plan().batches()) {
      MadeBatch made = take();
      if (made.error) std::rethrow_exception(made.error);
      report(std::move(made.bad_examples));
      if (made.rows == 0) continue;
      Batch batch;
      for (std::size_t i = 0; i < made.columns.size(); ++i) {
        made.columns[i].buffer = made.uploads[i]->take();
        batch.push_back(to_tensor(std::move(made.columns[i]), made.rows));
      }
      last_uploads = std::move(made.uploads);
      return batch;
    }
    start_next_epoch();
    return std::nullopt;
  }

  // Made when it is first needed, so a dataset may change between epochs.
  const EpochPlan& plan() {
    if (!known_plan) known_plan.emplace(*dataset, options, Epoch{dataset->size(), epoch, seed});
    return *known_plan;
  }

  void start_uploads(MadeBatch& batch) const {
    try {
      for (Column& column : batch.columns) {
        batch.uploads.push_back(start_upload(std::move(column.buffer), options.device));
      }
    } catch (...) {
      batch.error = std::current_exception();
    }
  }

  // The batch at `position`, with its copy under way, and that of the next if it has been made.
  MadeBatch take() {
    if (!prefetcher) {
      prefetcher.emplace(position, plan().batches(), options.num_workers,
                         std::int64_t{options.num_workers} * options.prefetch_factor,
                         std::bind_front(&EpochPlan::make, &plan()));
    }
    std::optional<MadeBatch> batch = std::exchange(upcoming, std::nullopt);
    if (!batch) start_uploads(batch.emplace(prefetcher->take()));
    ++position;
    if (options.device.is_cuda()) upcoming = prefetcher->take_if_ready();
    if (upcoming) start_uploads(*upcoming);
    return std::move(*batch);
  }

  void report(std::map<std::int64_t, std::string> found) {
    for (auto& [index, message] : found) {
      if (bad_examples.contains(index)) continue;
      log_warning("DataLoader: leaving out " + message);
      bad_examples.emplace(index, std::move(message));
    }
  }

  const SharedDataset dataset;
  const DataLoaderOptions options;
  std::uint64_t seed = 0;
  std::int64_t epoch = 0;
  std::int64_t position = 0;
  std::map<std::int64_t, std::string> bad_examples;

  // Where a loop starts in this epoch: at 0, or where a checkpoint was saved. There is no such
  // place once a loop has been left in it.
  std::optional<std::int64_t> loop_start;
  // Where the last loop was left early, for a checkpoint or next() to go on from.
  std::optional<Place> left_at;
  // The identity of the loop that is under way.
  const void* loop = nullptr;
  // While that has only looked at its first batch, the place to go back to.
  std::optional<Look> before_look;
  // How many looks there have been since the last loop.
  std::int64_t looks = 0;

  std::optional<EpochPlan> known_plan;
  std::optional<Prefetcher<MadeBatch>> prefetcher;
  std::optional<MadeBatch> upcoming;
  // Those of the last batch. Dropping them waits for the copies, so that is put off until the next.
  std::vector<std::unique_ptr<Upload>> last_uploads;
};

// A loop asks whether it is at its end before it reads a batch, and `*loader.begin()` does not. So
// the first use of an iterator tells a loop from a look, and nothing is read until then.
class DataLoader::Iterator::Loop {
 public:
  explicit Loop(const std::shared_ptr<State>& state) : state_(state) {}
  ~Loop() {
    if (const auto state = state_.lock(); state && state->loop == this) state->leave_loop();
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  const Batch& batch() {
    if (!has_started_) start(/*is_look=*/true);
    if (!batch_) fail("DataLoader: the iterator is at the end of its epoch, and has no batch");
    return *batch_;
  }

  bool is_at_end() {
    if (!has_started_) start(/*is_look=*/false);
    return !batch_;
  }

  void advance() {
    if (!has_started_) start(/*is_look=*/false);
    const std::shared_ptr<State> state = loader();
    if (state->loop != this) {
      fail(
          "DataLoader: another loop over this loader has started within this one; give that loop "
          "a loader of its own");
    }
    state->end_look();
    batch_.reset();
    batch_ = state->next();
  }

 private:
  std::shared_ptr<State> loader() const {
    std::shared_ptr<State> state = state_.lock();
    if (!state) fail("DataLoader: the iterator's loader has been destroyed");
    return state;
  }

  void start(bool is_look) {
    const std::shared_ptr<State> state = loader();
    if (state->loop != nullptr) state->leave_loop();
    if (is_look) {
      state->start_look();
    } else {
      state->go_to_loop_start();
      state->looks = 0;
    }
    state->loop = this;
    has_started_ = true;
    batch_ = state->next();
  }

  std::weak_ptr<State> state_;
  bool has_started_ = false;
  std::optional<Batch> batch_;
};

DataLoader::Iterator::Iterator(DataLoader& loader) : loop_(std::make_shared<Loop>(loader.state_)) {}

const Batch& DataLoader::Iterator::operator*() const { return loop_->batch(); }

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  loop_->advance();
  return *this;
}

bool DataLoader::Iterator::operator==(std::default_sentinel_t /*end*/) const {
  return loop_->is_at_end();
}

DataLoader::DataLoader(SharedDataset dataset, DataLoaderOptions options)
    : state_(std::make_shared<State>(std::move(dataset), std::move(options))) {}

DataLoader::DataLoader(DataLoader&&) noexcept = default;
DataLoader& DataLoader::operator=(DataLoader&&) noexcept = default;
DataLoader::~DataLoader() = default;

std::optional<Batch> DataLoader::next() {
  state_->before_look.reset();
  if (const std::optional<Place> left = state_->left_at) {
    state_->seek(state_->seed, left->epoch, left->position);
    state_->loop_start.reset();
  }
  return state_->next();
}

std::int64_t DataLoader::size() const { return state_->plan().batches(); }
std::int64_t DataLoader::epoch() const { return state_->epoch; }
std::int64_t DataLoader::position() const { return state_->position; }

void DataLoader::set_epoch(std::int64_t epoch) {
  if (epoch < 0) fail("set_epoch: epochs are counted from 0, so there is no epoch {}", epoch);
  state_->before_look.reset();
  state_->seek(state_->seed, epoch, 0);
}

const Dataset& DataLoader::dataset() const { return *state_->dataset; }

const std::map<std::int64_t, std::string>& DataLoader::bad_examples() const {
  return state_->bad_examples;
}

StateDict DataLoader::state_dict() const {
  const Place place = state_->left_at ? *state_->left_at : state_->place();
  return {{"seed", tensor(static_cast<std::int64_t>(state_->seed))},
          {"epoch", tensor(place.epoch)},
          {"position", tensor(place.position)},
          {"dataset_size", tensor(place.dataset_size)},
          {"batch_size", tensor(state_->options.batch_size)},
          {"batches", tensor(place.batches)}};
}

void DataLoader::check_state_dict(const StateDict& state) const {
  detail::check_entries("DataLoader", state, state_dict());
  for (const auto& [name, value] : state) {
    if (value.dtype() != DType::Int64) {
      fail("DataLoader: the state's {} must be int64, but is {}", name, value.dtype());
    }
    if (name != "seed") detail::check_count("DataLoader", state, name);
  }
  const auto saved = [&](const char* name) { return state.at(name).item<std::int64_t>(); };
  if (saved("position") == 0) return;

  const Epoch then{dataset().size(), saved("epoch"), static_cast<std::uint64_t>(saved("seed"))};
  const std::int64_t batches = EpochPlan(dataset(), state_->options, then).batches();
  if (saved("dataset_size") != then.dataset_size || saved("batches") != batches ||
      saved("batch_size") != state_->options.batch_size) {
    fail(
        "DataLoader: the state is from within an epoch of {} batches of {} out of {} examples, but "
        "this loader has {} batches of {} out of {}",
        saved("batches"), saved("batch_size"), saved("dataset_size"), batches,
        state_->options.batch_size, then.dataset_size);
  }
  if (saved("position") > batches) {
    fail("DataLoader: the state's position, {}, is past the epoch's {} batches", saved("position"),
         batches);
  }
}

void DataLoader::load_state_dict(const StateDict& state) {
  check_state_dict(state);
  const auto saved = [&](const char* name) { return state.at(name).item<std::int64_t>(); };
  state_->before_look.reset();
  state_->seek(static_cast<std::uint64_t>(saved("seed")), saved("epoch"), saved("position"));
}

}  // namespace weft::data
