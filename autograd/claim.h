#pragma once

#include <atomic>
#include <thread>

namespace weft::autograd {

// A recursive lock of which one thread may hold thousands, one for each parameter of a model.
// ThreadSanitizer ends a program that holds more than 64 mutexes.
class Claim {
 public:
  void lock() {
    const std::thread::id me = std::this_thread::get_id();
    std::thread::id holder;
    while (!holder_.compare_exchange_strong(holder, me) && holder != me) {
      holder_.wait(holder);
      holder = {};
    }
    ++depth_;
  }

  void unlock() {
    if (--depth_ > 0) return;
    holder_ = std::thread::id();
    holder_.notify_all();
  }

 private:
  std::atomic<std::thread::id> holder_;
  int depth_ = 0;
};

}  // namespace weft::autograd
