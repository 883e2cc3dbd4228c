#include <weft/data.h>
#include <weft/io.h>
#include <weft/jit.h>
#include <weft/ops.h>
#include <weft/random.h>

#include <atomic>
#include <chrono>
#include <set>
#include <thread>

#include "tests/frontend/io/files.h"
#include "tests/support/errors.h"

#if WEFT_WITH_CUDA
#include "tests/sim/sim.h"
#endif

namespace weft::data {
namespace {

using ::testing::ElementsAre;
using Indices = std::vector<std::int64_t>;
using Loader = FileTest;

// A dataset that is a function.
struct Made : Dataset {
  using Read = std::function<void(std::int64_t, Random&, Example&)>;
  Made(std::int64_t count, Read body) : count_(count), body_(std::move(body)) {}

  std::int64_t size() const override { return count_; }
  void read(std::int64_t index, Random& random, Example& example) const override {
    body_(index, random, example);
  }

  std::int64_t count_;
  Read body_;
};

// Each example is its index and a draw. Those in `bad` are bad, after their first field.
Made draws(std::int64_t count, const std::set<std::int64_t>& bad = {}) {
  return {count, [=](std::int64_t index, Random& random, Example& example) {
            example.add(index);
            if (bad.contains(index)) throw BadExampleError("it is spoilt");
            example.add(static_cast<std::int64_t>(random()));
          }};
}

// A field of each of the remaining batches of an epoch.
std::vector<Indices> rest_of(DataLoader& loader, int field = 0) {
  std::vector<Indices> batches;
  while (const auto batch = loader.next()) {
    batches.push_back(batch->at(field).to_vector<std::int64_t>());
  }
  return batches;
}

// The draws in each batch of a loop that breaks after `most` of them.
std::vector<Indices> loop_over(DataLoader& loader, std::size_t most = SIZE_MAX) {
  std::vector<Indices> batches;
  for (const Batch& batch : loader) {
    batches.push_back(batch[1].to_vector<std::int64_t>());
    if (batches.size() == most) break;
  }
  return batches;
}

// Of three batches.
DataLoader shuffling(int workers = 0) {
  return DataLoader(draws(6),
                    {.batch_size = 2, .shuffle = true, .num_workers = workers, .seed = 1});
}

// The batches from `first` up to `end` of one of its epochs.
std::vector<Indices> batches_of(std::int64_t epoch, int first = 0, int end = 3) {
  DataLoader loader = shuffling();
  loader.set_epoch(epoch);
  const std::vector<Indices> all = rest_of(loader, 1);
  return {all.begin() + first, all.begin() + end};
}

Indices joined(const std::vector<Indices>& batches) {
  Indices all;
  for (const Indices& batch : batches) all.insert(all.end(), batch.begin(), batch.end());
  return all;
}

Indices sorted(Indices indices) {
  std::ranges::sort(indices);
  return indices;
}

Indices up_to(std::int64_t end) { return SequentialSampler()({.dataset_size = end}); }

TEST_F(Loader, StacksTheRowsOfTensors) {
  const Tensor x = tensor({{1.F, 2.F, 3.F}, {4.F, 5.F, 6.F}});
  const Tensor y = tensor({7, 8, 9});
  DataLoader loader(TensorDataset({x.t(), y}), {.batch_size = 2});
  y.add_(1);  // The dataset keeps the values that it was made with.
  EXPECT_EQ(loader.size(), 2);
  const Batch first = *loader.next();
  EXPECT_EQ(first[0].shape(), (Shape{2, 2}));
  EXPECT_THAT(first[0].to_vector<float>(), ElementsAre(1, 4, 2, 5));
  EXPECT_THAT(rest_of(loader, 1), ElementsAre(Indices{9}));
  EXPECT_THAT(first[1].to_vector<std::int64_t>(), ElementsAre(7, 8));
  EXPECT_EQ(loader.epoch(), 1);
  EXPECT_EQ(Subset(TensorDataset({y}), {2, 0}).get(0)[0].item<int>(), 10);
}

TEST_F(Loader, DropsOrKeepsTheLastBatch) {
  for (const int workers : {0, 3}) {
    DataLoader dropping(draws(5), {.batch_size = 2, .num_workers = workers, .drop_last = true});
    EXPECT_THAT(rest_of(dropping), ElementsAre(Indices{0, 1}, Indices{2, 3}));
    DataLoader large(draws(3), {.batch_size = INT64_MAX, .num_workers = workers});
    EXPECT_THAT(rest_of(large), ElementsAre(Indices{0, 1, 2}));
    DataLoader empty(draws(0), {.shuffle = true, .num_workers = workers});
    EXPECT_THAT(rest_of(empty), ElementsAre());
  }
}

TEST_F(Loader, NoDrawRepeatsAndASeedGivesOneRunAtAnyNumberOfWorkers) {
  const auto two_epochs = [](int workers, std::optional<std::uint64_t> seed, int field) {
    DataLoader loader(draws(50),
                      {.batch_size = 4, .shuffle = true, .num_workers = workers, .seed = seed});
    const Indices first = joined(rest_of(loader, field));
    return std::pair(first, joined(rest_of(loader, field)));
  };
  const auto order = two_epochs(4, 7, 0);
  EXPECT_EQ(sorted(order.first), up_to(50));
  EXPECT_EQ(sorted(order.second), up_to(50));
  EXPECT_NE(order.first, order.second);
  const auto drawn = two_epochs(4, 7, 1);
  const Indices all = joined({drawn.first, drawn.second, two_epochs(4, 8, 1).first});
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), 150U);
  for (const int workers : {0, 1, 4, 9}) {
    EXPECT_EQ(two_epochs(workers, 7, 0), order);
    EXPECT_EQ(two_epochs(workers, 7, 1), drawn);
  }
  manual_seed(7);
  EXPECT_EQ(two_epochs(2, std::nullopt, 1), drawn);
}

TEST_F(Loader, AnIndexThatComesTwiceDrawsAfresh) {
  DataLoader loader(draws(2), {.sampler = [](const Epoch&) { return Indices{1, 1}; }});
  const Indices drawn = joined(rest_of(loader, 1));
  EXPECT_NE(drawn[0], drawn[1]);
}

TEST_F(Loader, RandomOpsInADatasetFollowTheExample) {
  const Made dataset(
      12, [](std::int64_t, Random&, Example& example) { example.add(randint(0, 1 << 30, {2})); });
  const RngState before = get_rng_state();
  DataLoader alone(dataset, {.batch_size = 2});
  DataLoader shared(dataset, {.batch_size = 2, .num_workers = 3});
  const Indices drawn = joined(rest_of(alone));
  EXPECT_EQ(joined(rest_of(shared)), drawn);
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()).size(), 24U);
  EXPECT_EQ(get_rng_state(), before);
}

TEST_F(Loader, WorkersRunAheadButNoFurtherThanTheyMay) {
  std::atomic<int> reads = 0;
  const Made dataset(1000, [&](std::int64_t index, Random&, Example& example) {
    example.add(index);
    ++reads;
  });
  DataLoader loader(dataset, {.batch_size = 5, .num_workers = 3, .prefetch_factor = 2});
  for (int taken = 1; taken <= 3; ++taken) {
    loader.next();
    while (reads < 5 * (taken + 6)) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    EXPECT_EQ(reads, 5 * (taken + 6));
  }
}

TEST_F(Loader, ACheckpointResumesAtTheNextBatch) {
  const auto make = [](int workers, std::uint64_t seed) {
    return DataLoader(draws(10),
                      {.batch_size = 3, .shuffle = true, .num_workers = workers, .seed = seed});
  };
  for (int taken = 0; taken <= 4; ++taken) {
    DataLoader loader = make(4, UINT64_MAX);
    loader.set_epoch(3);
    for (int i = 0; i < taken; ++i) loader.next();
    io::save_checkpoint(folder_ / "run", {{"loader", loader}});
    DataLoader resumed = make(1, 0);
    resumed.next();
    io::load_checkpoint(folder_ / "run", {{"loader", resumed}});
    EXPECT_EQ(resumed.epoch(), 3);
    EXPECT_EQ(resumed.position(), taken);
    for (int epoch = 0; epoch < 2; ++epoch) EXPECT_EQ(rest_of(resumed, 1), rest_of(loader, 1));
  }
}

TEST_F(Loader, LeavingALoopEndsItsEpoch) {
  for (const int workers : {0, 2}) {
    for (const int taken : {3, 2, 1}) {
      DataLoader loader = shuffling(workers);
      for (int epoch = 0; epoch < 4; ++epoch) {
        ASSERT_EQ(loader.epoch(), epoch);
        EXPECT_EQ(loop_over(loader, taken), batches_of(epoch, 0, taken));
      }
      loader.set_epoch(1);
      EXPECT_EQ(loop_over(loader), batches_of(1));
    }
  }
}

TEST_F(Loader, ALookAtABatchTakesNothingFromTheNextLoop) {
  DataLoader loader = shuffling(2);
  const auto look = [&] { return (*loader.begin())[1].to_vector<std::int64_t>(); };
  EXPECT_EQ(look(), batches_of(0)[0]);
  EXPECT_NE(look(), batches_of(0)[0]);
  EXPECT_EQ(loader.state_dict().at("position").item<int>(), 0);
  EXPECT_EQ(loop_over(loader), batches_of(0));
  loader.next();
  EXPECT_EQ(loop_over(loader), batches_of(1));
  const DataLoader::Iterator kept = loader.begin();
  EXPECT_EQ((*kept)[1].to_vector<std::int64_t>(), batches_of(2)[0]);
  EXPECT_EQ(loop_over(loader), batches_of(2));
  for (int i = 0; i < 3; ++i) loader.next();
  EXPECT_EQ(loop_over(loader), batches_of(4));
}

TEST_F(Loader, ALookMovesNothing) {
  DataLoader loader = shuffling();
  const auto look = [&] { return (*loader.begin())[1].to_vector<std::int64_t>(); };
  const auto saved = [&](const char* name) { return loader.state_dict().at(name).item<int>(); };
  for (int i = 0; i < 3; ++i) look();
  for (int epoch = 0; epoch < 2; ++epoch) {
    ASSERT_EQ(loader.epoch(), epoch);
    auto batch = loader.begin();
    for (int n = 0; n < 3; ++n, ++batch) {
      const auto seen = (*batch)[1].to_vector<std::int64_t>();
      EXPECT_TRUE(seen == batches_of(epoch)[n] || (epoch == 0 && n == 0));
    }
  }
  loader.next();
  loader.next();
  look();
  EXPECT_EQ(loader.next().value()[1].to_vector<std::int64_t>(), batches_of(2)[2]);
  loader.load_state_dict(loader.state_dict());
  EXPECT_NO_THROW(look());

  loader.set_epoch(0);
  for ([[maybe_unused]] const Batch& batch : loader) break;
  look();
  EXPECT_EQ(std::pair(saved("epoch"), saved("position")), std::pair(0, 1));
}

TEST_F(Loader, OnlyALoadedCheckpointResumesALoop) {
  for (const int taken : {1, 2, 3}) {
    DataLoader loader = shuffling();
    StateDict within;
    for ([[maybe_unused]] const Batch& batch : loader) {
      within = loader.state_dict();
      if (loader.position() == taken) break;
    }
    DataLoader resumed = shuffling(2);
    resumed.load_state_dict(within);
    EXPECT_EQ(loop_over(resumed), batches_of(0, taken));
    EXPECT_EQ(loop_over(resumed), batches_of(1));

    // One that is saved after the break has what the loop left, if it left anything.
    resumed.load_state_dict(loader.state_dict());
    EXPECT_EQ((*resumed.begin()).size(), 2U);
    EXPECT_EQ(loop_over(resumed), taken < 3 ? batches_of(0, taken) : batches_of(1));
  }
}

TEST_F(Loader, NextGoesOnAfterALoopThatAnErrorEnded) {
  DataLoader loader(draws(4, {1}));
  for (int epoch = 0; epoch < 2; ++epoch) {
    EXPECT_THROW(loop_over(loader), BadExampleError);
    EXPECT_EQ(loader.next()->front().item<int>(), 2);
    EXPECT_EQ(loader.epoch(), epoch);
  }
}

TEST_F(Loader, ALoopWithinALoopIsAnErrorAndAnIteratorMayOutliveItsLoader) {
  DataLoader loader = shuffling();
  DataLoader::Iterator outer = loader.begin();
  ++outer;
  EXPECT_EQ(loop_over(loader), batches_of(1));
  EXPECT_ERROR(++outer, "another loop over this loader");
  loader = shuffling();
  EXPECT_ERROR(++outer, "has been destroyed");
}

TEST_F(Loader, OnlyAnEpochsStartFitsOtherBatches) {
  DataLoader loader(draws(10), {.batch_size = 3});
  DataLoader other(draws(10), {.batch_size = 5});
  loader.next();
  EXPECT_ERROR(other.load_state_dict(loader.state_dict()),
               "4 batches of 3 out of 10 examples, but this loader has 2 batches of 5");
  StateDict state = loader.state_dict();
  state["position"] = tensor(5);
  EXPECT_ERROR(loader.load_state_dict(state), "past the epoch's 4 batches");
  state["position"] = tensor(-1);
  EXPECT_ERROR(loader.load_state_dict(state), "must be a count");
  EXPECT_EQ(rest_of(loader).size(), 3U);
  other.load_state_dict(loader.state_dict());
  EXPECT_EQ(other.epoch(), 1);
}

TEST_F(Loader, BadExamplesAreThrownSkippedOrReplaced) {
  const auto make = [](BadExamples policy, int workers) {
    return DataLoader(draws(8, {1, 4, 5}),
                      {.batch_size = 2, .num_workers = workers, .bad_examples = policy});
  };
  for (const int workers : {0, 3}) {
    DataLoader strict = make(BadExamples::Throw, workers);
    EXPECT_TRUE(test::throws<BadExampleError>([&] { strict.next(); }, "example 1: it is spoilt"));
    EXPECT_THAT(strict.next()->front().to_vector<std::int64_t>(), ElementsAre(2, 3));

    DataLoader skipping = make(BadExamples::Skip, workers);
    EXPECT_THAT(rest_of(skipping), ElementsAre(Indices{0}, Indices{2, 3}, Indices{6, 7}));
    EXPECT_EQ(skipping.bad_examples().size(), 3U);
    EXPECT_EQ(skipping.bad_examples().at(4), "example 4: it is spoilt");

    DataLoader replacing = make(BadExamples::Replace, workers);
    const auto good = testing::AnyOf(0, 2, 3, 6, 7);
    EXPECT_THAT(joined(rest_of(replacing)), ElementsAre(0, good, 2, 3, good, good, 6, 7));
  }
  DataLoader hopeless(draws(2, {0, 1}), {.bad_examples = BadExamples::Replace});
  EXPECT_ERROR(hopeless.next(), "100 examples in a row were bad");
}

TEST_F(Loader, OtherErrorsAreNeverSkipped) {
  const auto first_of = [](const Made::Read& body) {
    DataLoader(Made(2, body),
               {.batch_size = 2, .num_workers = 1, .bad_examples = BadExamples::Skip})
        .next();
  };
  EXPECT_ERROR(first_of([](auto&&...) {}), "it has no fields");
  EXPECT_THROW(first_of([](auto, auto&, auto&) { throw std::domain_error("own"); }),
               std::domain_error);
  EXPECT_ERROR(first_of([](std::int64_t i, Random&, Example& e) { e.allocate<float>({i}); }),
               "example 1: its field 0 is float32[1], but in the batch's first example it is");
  for (const std::int64_t longer : {0, 1}) {
    const auto ragged = [=](std::int64_t i, Random&, Example& example) {
      example.add(i);
      if (i == longer) example.add(i);
    };
    EXPECT_ERROR(first_of(ragged), longer == 0 ? "it has 1 field, but" : "it has more fields");
  }
}

TEST_F(Loader, RefusesWrongArguments) {
  EXPECT_ERROR(DataLoader(draws(1), {.batch_size = 0}), "batch_size must be at least 1");
  EXPECT_ERROR(DataLoader(draws(1), {.num_workers = -1}), "num_workers must be from 0");
  EXPECT_ERROR(DataLoader(draws(1), {.prefetch_factor = 0}), "prefetch_factor");
  EXPECT_ERROR(DataLoader(draws(1), {.shuffle = true, .sampler = RandomSampler()}), "shuffle");
  EXPECT_ERROR(DataLoader(draws(1), {.sampler = [](const Epoch&) { return Indices{1}; }}).next(),
               "the index 1 is out of range");
  EXPECT_ERROR(DataLoader(std::shared_ptr<Dataset>()).size(), "null");
  EXPECT_ERROR(TensorDataset({tensor({1, 2}), tensor({1})}), "the first has 2 rows");
  EXPECT_ERROR(TensorDataset({tensor(1)}), "no dimensions");
  EXPECT_ERROR(Subset(draws(2), {2}), "out of range");
  EXPECT_ERROR(draws(2).get(-1), "out of range");
  EXPECT_ERROR((DistributedSampler{.rank = 2, .world_size = 2}({5})), "no rank 2");
}

TEST(Datasets, RandomSplitGivesEachExampleOnce) {
  const TensorDataset numbers({tensor(Indices{0, 1, 2, 3, 4, 5, 6})});
  const auto split = [&](std::uint64_t seed) {
    Indices sizes;
    Indices all;
    for (const Subset& part : random_split(numbers, {5, 0, 2}, seed)) {
      sizes.push_back(part.size());
      for (std::int64_t i = 0; i < part.size(); ++i) all.push_back(part.get(i)[0].item<int>());
    }
    EXPECT_THAT(sizes, ElementsAre(5, 0, 2));
    return all;
  };
  EXPECT_THAT(split(1), testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6));
  EXPECT_EQ(split(1), split(1));
  EXPECT_NE(split(1), split(2));
  for (const Indices& lengths : {Indices{5}, Indices{5, 3}, Indices{7, -1}, Indices{8, -1}}) {
    EXPECT_ERROR(random_split(numbers, lengths), "do not divide up 7 examples");
  }
}

TEST(Samplers, RanksShareOneOrder) {
  for (const std::int64_t size : {0, 1, 10, 12}) {
    const auto shares = [&](Remainder remainder) {
      std::vector<Indices> all;
      for (int rank = 0; rank < 3; ++rank) {
        // The loaders' seeds differ, as after manual_seed(rank).
        all.push_back(DistributedSampler{rank, 3, true, 5, remainder}({size, 1, 1U + rank}));
      }
      return all;
    };
    EXPECT_EQ(sorted(joined(shares(Remainder::Keep))), up_to(size));
    EXPECT_THAT(shares(Remainder::Drop), testing::Each(testing::SizeIs(size / 3)));
    EXPECT_THAT(shares(Remainder::Pad), testing::Each(testing::SizeIs((size + 2) / 3)));
    EXPECT_THAT(joined(shares(Remainder::Pad)), testing::IsSupersetOf(up_to(size)));
  }
}

TEST(Samplers, RanksDrawWhatOneProcessWould) {
  const auto drawn = [](int rank, int world_size) {
    DataLoader loader(
        draws(12),
        {.batch_size = 6 / world_size, .sampler = DistributedSampler{rank, world_size}, .seed = 0});
    return loader.next()->at(1).to_vector<std::int64_t>();
  };
  EXPECT_EQ(sorted(joined({drawn(0, 2), drawn(1, 2)})), sorted(drawn(0, 1)));
}

TEST(Samplers, EveryOrderIsEquallyLikely) {
  std::map<Indices, int> counts;
  for (int epoch = 0; epoch < 6000; ++epoch) ++counts[RandomSampler()({3, epoch, 0})];
  EXPECT_EQ(counts.size(), 6U);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 1000, 120);  // 4 deviations.
}

#if WEFT_WITH_CUDA
// The simulated device fails a test in which two streams use a block without an order between
// them, or pinned memory is rewritten during its copy. It runs work only when the host waits.
TEST_F(Loader, CopiesToAGpuBehindQueuedSteps) {
  if (cuda_device_count() == 0) GTEST_SKIP();
  const Device gpu = Device::cuda();
  const Made dataset(203, [](std::int64_t index, Random&, Example& example) {
    std::ranges::fill(example.allocate<float>({3, 4, 5}, {.channels_last = true}), index);
    example.allocate<float>({0});
  });
  Tensor total = zeros({}, {.device = gpu});
  auto step = jit([&](const Tensor& x) { total.add_(x.sum()); });
  for (const int workers : {0, 3}) {
    total.zero_();
    DataLoader loader(dataset,
                      {.batch_size = 7, .shuffle = true, .num_workers = workers, .device = gpu});
    // Batches that are under way are dropped.
    for (int i = 0; i < 5; ++i) {
      loader.next();
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    loader.set_epoch(0);
    for (const Batch& batch : loader) {
      EXPECT_EQ(batch[0].device(), gpu);
      EXPECT_EQ(batch[1].shape(), (Shape{7, 0}));
      step(batch[0]);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));  // Lets workers get ahead.
    }
    const sim::Counters before = sim::counters();
    for (const Batch& batch : loader) step(batch[0]);
    EXPECT_LE((sim::counters() - before).allocations, 2);
    EXPECT_EQ(total.item<float>(), 2 * 60 * (203 * 202 / 2));
  }
}
#endif

}  // namespace
}  // namespace weft::data
