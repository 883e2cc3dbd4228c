// Threads that make numbered items ahead of time, and hand them over in order.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/base/fork.h"

namespace weft::data {

template <typename Item>
class Prefetcher {
 public:
  // Does not throw. Once a stop is asked for, its result is dropped.
  using Make = std::function<Item(std::int64_t number, const std::stop_token& stop)>;

  // Makes the items from `first` up to `end`, with at most `ahead` of them started and not taken.
  // With no threads, take() makes each.
  Prefetcher(std::int64_t first, std::int64_t end, int threads, std::int64_t ahead, Make make)
      : make_(std::move(make)), end_(end), ahead_(ahead), thread_count_(threads), taken_(first) {
    start();
  }

  // Asks all threads to stop before it waits for any.
  ~Prefetcher() {
    abandon_if_forked();
    for (std::jthread& thread : threads_) thread.request_stop();
  }

  // The next item, which there must be.
  Item take() {
    if (abandon_if_forked()) start();
    if (threads_.empty()) return make_(taken_++, {});
    std::unique_lock lock(mutex_);
    is_ready_.wait(lock, [&] { return ready_.contains(taken_); });
    return pop();
  }

  // The same, if it has been made.
  std::optional<Item> take_if_ready() {
    if (abandon_if_forked()) start();
    const std::scoped_lock lock(mutex_);
    if (!ready_.contains(taken_)) return std::nullopt;
    return pop();
  }

 private:
  void start() {
    started_ = taken_;
    for (std::int64_t i = 0; i < std::min<std::int64_t>(thread_count_, end_ - taken_); ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  // A forked child does not have the threads, and may find what they shared in any state. So that
  // is replaced, without being destroyed.
  bool abandon_if_forked() {
    if (std::exchange(fork_depth_, fork_depth()) == fork_depth()) return false;
    const auto renew = [](auto&... members) { (std::construct_at(&members), ...); };
    renew(mutex_, is_ready_, has_room_, ready_, threads_);
    return true;
  }

  Item pop() {
    Item item = std::move(ready_.extract(taken_++).mapped());
    has_room_.notify_one();
    return item;
  }

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (true) {
      has_room_.wait(lock, stop, [&] { return started_ - taken_ < ahead_; });
      if (stop.stop_requested() || started_ == end_) return;
      const std::int64_t number = started_++;
      lock.unlock();
      Item item = make_(number, stop);
      lock.lock();
      ready_.emplace(number, std::move(item));
      if (number == taken_) is_ready_.notify_one();
    }
  }

  const Make make_;
  const std::int64_t end_;
  const std::int64_t ahead_;
  const int thread_count_;
  std::int64_t fork_depth_ = fork_depth();

  std::mutex mutex_;
  std::condition_variable is_ready_;
  std::condition_variable_any has_room_;
  std::int64_t started_ = 0;
  std::int64_t taken_;
  std::map<std::int64_t, Item> ready_;

  // Last, so that they end first.
  std::vector<std::jthread> threads_;
};

}  // namespace weft::data
