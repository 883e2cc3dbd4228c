#include "runtime/base/once_cache.h"

#include <gtest/gtest.h>

#include <atomic>
#include <stdexcept>
#include <thread>

namespace weft {
namespace {

TEST(OnceCache, DropsTheLeastRecentlyUsed) {
  OnceCache<int, int> cache(2);
  int made = 0;
  const auto get = [&](int key) { return cache.get(key, [&] { return 10 * key + ++made; }); };
  get(1);
  get(2);
  EXPECT_EQ(get(1), 11);
  get(3);
  EXPECT_EQ(cache.values(), (std::vector{33, 11}));
  EXPECT_EQ(get(2), 24);
}

TEST(OnceCache, AFailureIsNotKeptAndDropsNothing) {
  OnceCache<int, int> cache(1);
  cache.get(1, [] { return 1; });
  EXPECT_THROW(cache.get(2, []() -> int { throw std::runtime_error("no"); }), std::runtime_error);
  EXPECT_EQ(cache.values(), std::vector{1});
  EXPECT_EQ(cache.get(2, [] { return 2; }), 2);
}

TEST(OnceCache, ThreadsShareOneMaking) {
  OnceCache<int, int> cache(100);
  std::atomic<int> made = 0;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int key = 0; key < 100; ++key) {
        EXPECT_EQ(cache.get(key, [&] { return ++made, key; }), key);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(made, 100);
}

}  // namespace
}  // namespace weft
