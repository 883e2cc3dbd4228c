// Eight threads serve two models at changing sizes, and one request in a hundred is bad.
// WEFT_TEST_SECONDS makes it run for so long, and also checks that its memory stays flat.
#include <gtest/gtest.h>
#include <unistd.h>
#include <weft/weft.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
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

Tensor draw_request(std::mt19937& random, bool is_bad) {
  const auto between = [&](std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  if (between(0, 1) == 0)
    return randn({between(1, 4), is_bad ? 4 : 3, between(8, 64), between(8, 64)});
  const Tensor ids = randint(0, kVocabulary, {between(1, 8), between(1, 200)});
  if (is_bad) ids.select(1, -1).fill_(between(0, 1) == 0 ? kVocabulary : -1);
  return ids;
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
  constexpr int kSamples = 20;
  const char* asked = std::getenv("WEFT_TEST_SECONDS");
  const std::chrono::duration<double> duration(asked == nullptr ? 0 : std::stod(asked));
  Models models;
  models.eval();
  const auto serve = jit([&](const Tensor& request) { return models(request); });

  std::atomic<std::int64_t> requests = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i](const std::stop_token& stop) {
      std::mt19937 random(i);
      for (int own = 0; (own < kFewestRequests || !stop.stop_requested()) && !HasFailure(); ++own) {
        const bool is_bad = ++requests % 100 == 0;
        const Tensor request = draw_request(random, is_bad);
        if (is_bad) {
          EXPECT_THROW(serve(request), Error);
        } else {
          EXPECT_TRUE(allclose(serve(request), models(request), {.rtol = 1e-3, .atol = 1e-4}))
              << to_string(request.shape());
        }
      }
    });
  }
  std::vector<std::int64_t> sizes;
  while (asked != nullptr && sizes.size() < kSamples) {
    std::this_thread::sleep_for(duration / kSamples);
    sizes.push_back(resident_mebibytes());
    std::cout << requests << " requests, " << serve.stats().programs << " programs, "
              << sizes.back() << " MiB\n"
              << std::flush;
  }
  threads.clear();
  if (sizes.empty()) return;
  // The caches fill in the first half.
  const auto half = sizes.begin() + kSamples / 2;
  EXPECT_LE(*std::max_element(half, sizes.end()), *std::max_element(sizes.begin(), half) * 21 / 20);
}

}  // namespace
}  // namespace weft
