// What lets the child of a fork() go on using Weft. Only the forking thread lives on in the child,
// so whatever another thread had locked at that moment would stay locked, and half written.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace weft {

// A mutex that no thread holds during a fork(), which waits for a moment when all of these are
// free. So it must not be held while the user's code runs, or while waiting for another process.
class ForkSafeMutex {
 public:
  constexpr ForkSafeMutex() = default;
  ~ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;

  void lock() {
    if (!listed_.load(std::memory_order_acquire)) enlist();
    mutex_.lock();
  }
  void unlock() { mutex_.unlock(); }

 private:
  friend class ForkHandlers;

  void enlist();

  std::mutex mutex_;
  // It joins the list of them all when it is first locked.
  std::atomic<bool> listed_ = false;
  ForkSafeMutex* previous_ = nullptr;
  ForkSafeMutex* next_ = nullptr;
};

// How many forks lie between this process and the one that loaded Weft.
std::int64_t fork_depth();

}  // namespace weft
