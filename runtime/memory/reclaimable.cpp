#include "runtime/memory/reclaimable.h"

#include <atomic>
#include <utility>

namespace weft {
namespace {

// A list that only grows, so that reading it takes no lock.
struct Holder {
  std::function<std::size_t()> bytes;
  std::function<void()> clear;
  const Holder* next;
};

constinit std::atomic<const Holder*> first_holder = nullptr;

}  // namespace

void add_reclaimable(std::function<std::size_t()> bytes, std::function<void()> clear) {
  auto* const added = new Holder{std::move(bytes), std::move(clear), first_holder};
  while (!first_holder.compare_exchange_weak(added->next, added)) {
  }
}

std::size_t reclaimable_bytes() {
  std::size_t total = 0;
  for (const Holder* holder = first_holder; holder != nullptr; holder = holder->next)
    total += holder->bytes();
  return total;
}

void clear_reclaimable() {
  for (const Holder* holder = first_holder; holder != nullptr; holder = holder->next)
    holder->clear();
}

}  // namespace weft
