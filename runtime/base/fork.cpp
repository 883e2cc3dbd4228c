#include "runtime/base/fork.h"

#include <pthread.h>

#include <chrono>
#include <thread>

namespace weft {
namespace {

constinit std::mutex list_mutex;
constinit ForkSafeMutex* first_listed = nullptr;
constinit std::atomic<std::int64_t> depth = 0;

}  // namespace

class ForkHandlers {
 public:
  // The mutexes nest in no one order, so waiting for one while holding others could deadlock.
  static void lock_all() {
    while (true) {
      list_mutex.lock();
      ForkSafeMutex* busy = first_listed;
      while (busy != nullptr && busy->mutex_.try_lock()) busy = busy->next_;
      if (busy == nullptr) return;
      unlock_before(busy);
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  static void resume_parent() { unlock_before(nullptr); }

  static void start_child() {
    ++depth;
    unlock_before(nullptr);
  }

 private:
  static void unlock_before(const ForkSafeMutex* end) {
    for (ForkSafeMutex* held = first_listed; held != end; held = held->next_) held->mutex_.unlock();
    list_mutex.unlock();
  }
};

namespace {

[[maybe_unused]] const int kRegistered =
    pthread_atfork(ForkHandlers::lock_all, ForkHandlers::resume_parent, ForkHandlers::start_child);

}  // namespace

void ForkSafeMutex::enlist() {
  const std::scoped_lock lock(list_mutex);
  if (listed_) return;
  previous_ = nullptr;
  next_ = first_listed;
  if (next_ != nullptr) next_->previous_ = this;
  first_listed = this;
  listed_ = true;
}

ForkSafeMutex::~ForkSafeMutex() {
  if (!listed_) return;
  const std::scoped_lock lock(list_mutex);
  (previous_ == nullptr ? first_listed : previous_->next_) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
  // The destructor of a user's static may still run an op, which locks a static one again.
  listed_ = false;
}

std::int64_t fork_depth() { return depth.load(std::memory_order_relaxed); }

}  // namespace weft
