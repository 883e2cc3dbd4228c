// Memory for the small objects that each recorded op makes.
//
// A step makes thousands of them and frees them together, which is far more than malloc's own
// per-thread cache holds. Without these lists, a third of the time to record an op is malloc's.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace weft {

// The calling thread's spare blocks of one size. A block may go back on any thread.
template <std::size_t Bytes>
class SpareBlocks {
 public:
  static void* take() {
    List& spare = list_;
    if (spare.first == nullptr) return take_new();
    ++spare.room;
    Link* const block = std::exchange(spare.first, spare.first->next);
    // The program that ran since they were given back has pushed them out of the caches.
    const auto* const next = reinterpret_cast<const std::byte*>(spare.first);
    for (std::size_t at = 0; next != nullptr && at < Bytes; at += 64)
      __builtin_prefetch(next + at, 1);
    return block;
  }

  static void give(void* block) noexcept {
    List& spare = list_;
    if (spare.room == 0) return ::operator delete(block);
    --spare.room;
    spare.first = new (block) Link{spare.first};
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr std::size_t kRoom = 0;  // They would hide a use after free.
#else
  static constexpr std::size_t kRoom = (std::size_t{1} << 20) / Bytes;
#endif

  struct Link {
    Link* next;
  };
  // It has no destructor, since statics are destroyed after the thread's objects and still use it.
  struct List {
    Link* first;
    std::size_t room;
  };
  // The list has room only while this lives.
  struct Owner {
    Owner() { list_.room = kRoom; }
    ~Owner() {
      while (list_.first != nullptr) ::operator delete(take());
      list_.room = 0;
    }
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;
  };

  static void* take_new() {
    thread_local const Owner owner;
    return ::operator new(Bytes);
  }

  static constinit inline thread_local List list_{};
};

// Recycles the memory of up to `Most` objects.
template <typename T, std::size_t Most = 1>
struct RecyclingAllocator {
  using value_type = T;
  template <typename Other>
  struct rebind {  // NOLINT(readability-identifier-naming): the standard's name.
    using other = RecyclingAllocator<Other, Most>;
  };

  RecyclingAllocator() = default;
  template <typename Other>
  RecyclingAllocator(const RecyclingAllocator<Other, Most>& /*other*/) {}

  T* allocate(std::size_t count) {
    if (count > Most) return std::allocator<T>().allocate(count);
    return static_cast<T*>(SpareBlocks<Most * sizeof(T)>::take());
  }
  void deallocate(T* objects, std::size_t count) noexcept {
    if (count > Most) return std::allocator<T>().deallocate(objects, count);
    SpareBlocks<Most * sizeof(T)>::give(objects);
  }
  friend bool operator==(RecyclingAllocator, RecyclingAllocator) = default;
};

// For an op's operands or results, which are seldom more than this.
template <typename T>
using ShortVector = std::vector<T, RecyclingAllocator<T, 4>>;

// As std::make_shared.
template <typename T, typename... Args>
std::shared_ptr<T> make_recycled(Args&&... args) {
  return std::allocate_shared<T>(RecyclingAllocator<T>(), std::forward<Args>(args)...);
}

}  // namespace weft
