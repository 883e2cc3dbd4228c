// Eight threads serve two models at changing sizes, and one request in a hundred is bad.
// WEFT_TEST_SECONDS makes it run for so long, and also checks that its memory stays flat.
#include <gtest/gtest.h>
#include <unistd.h>
#include <weft/weft.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

namespace weft {
namespace {

constexpr std::int64_t kVocabulary = 100;

struct Models : nn::Module {
  nn::Embedding words{kVocabulary, 32};
  nn::TransformerEncoder encoder{
      32, 4, 1, {.dim_feedforward = 512, .dropout = 0, .batch_first = true}};
  nn::Sequential convolutions{nn::Conv2d(3, 16, 3, {.padding = 1}),
                              nn::ReLU(),
                              nn::Conv2d(16, 96, 1),
                              nn::BatchNorm2d(96),
                              nn::ReLU(),
                              nn::Conv2d(96, 96, 3, {.stride = 2, .padding = 1, .groups = 96}),
                              nn::ReLU(),
                              nn::Conv2d(96, 16, 1)};
  WEFT_MEMBERS(words, encoder, convolutions)

  Tensor operator()(const Tensor& request) const {
    const NoGradGuard no_grad;
    return request.dim() == 2 ? encoder(words(request)) : convolutions(request);
  }
};

std::int64_t between(std::mt19937& random, std::int64_t low, std::int64_t high) {
  return std::uniform_int_distribution(low, high)(random);
}

// Images or ids, of which a request takes the first few.
struct Batch {
  Tensor items;
  Tensor answers;
};

// Eager code answers them beforehand, so that its caches are no part of the server's memory.
std::vector<Batch> draw_batches(const Models& models, int count) {
  std::mt19937 random;
  std::vector<Batch> batches;
  for (int i = 0; i < count; ++i) {
    const Tensor items = i % 2 == 0 ? randn({4, 3, between(random, 8, 64), between(random, 8, 64)})
                                    : randint(0, kVocabulary, {8, between(random, 1, 200)});
    batches.push_back({items, models(items)});
  }
  empty_cache(Device::cpu());
  return batches;
}

// With an id that is out of range, or a channel too many.
Tensor spoiled(const Tensor& request) {
  return request.dim() == 2 ? request + kVocabulary : cat({request, request.narrow(1, 0, 1)}, 1);
}

std::int64_t resident_mebibytes() {
  std::int64_t total = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident * sysconf(_SC_PAGESIZE) >> 20;
}

TEST(Server, AnswersEveryGoodRequestAsEagerCodeDoesAndRefusesEveryBadOne) {
  constexpr int kThreads = 8;
  constexpr int kFewestRequests = 13;
  constexpr int kSamples = 600;
  const char* asked = std::getenv("WEFT_TEST_SECONDS");
  const std::chrono::duration<double> duration(asked == nullptr ? 0 : std::stod(asked));
  Models models;
  models.eval();
  const std::vector<Batch> batches = draw_batches(models, asked == nullptr ? 12 : 600);
  const auto serve = jit([&](const Tensor& request) { return models(request); });

  std::atomic<std::int64_t> requests = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i](const std::stop_token& stop) {
      std::mt19937 random(i);
      for (int own = 0; (own < kFewestRequests || !stop.stop_requested()) && !HasFailure(); ++own) {
        const Batch& batch = batches[between(random, 0, std::ssize(batches) - 1)];
        const std::int64_t count = between(random, 1, batch.items.size(0));
        const Tensor request = batch.items.narrow(0, 0, count).clone();
        if (++requests % 100 == 0) {
          EXPECT_THROW(serve(spoiled(request)), Error);
        } else {
          EXPECT_TRUE(allclose(serve(request), batch.answers.narrow(0, 0, count),
                               {.rtol = 1e-3, .atol = 1e-4}))
              << to_string(request.shape());
        }
      }
    });
  }
  std::vector<std::int64_t> sizes;
  while (asked != nullptr && sizes.size() < kSamples) {
    std::this_thread::sleep_for(duration / kSamples);
    sizes.push_back(resident_mebibytes());
    if (sizes.size() % 30 != 0) continue;
    std::cout << requests << " requests, " << serve.stats().programs << " programs, "
              << sizes.back() << " MiB\n"
              << std::flush;
  }
  threads.clear();
  if (sizes.empty()) return;
  // Each sample catches the block cache somewhere between empty and full, so means are compared.
  // The first quarter fills the caches.
  const auto mean_of = [&](std::size_t first, std::size_t end) {
    return std::accumulate(&sizes[first], sizes.data() + end, 0.0) /
           static_cast<double>(end - first);
  };
  EXPECT_LE(mean_of(kSamples * 3 / 4, kSamples), 1.05 * mean_of(kSamples / 4, kSamples / 2));
}

}  // namespace
}  // namespace weft
