#include "frontend/tensor/working_set.h"

#include <cstddef>
#include <cstdint>

#include "frontend/tensor/tensor_impl.h"

namespace weft::detail {
namespace {

// A few ops ahead. Prefetching them all at the start of a call gained nothing.
constexpr std::size_t kPrefetchDistance = 6;
// Bounds a function's list to 320 KiB.
constexpr std::size_t kMostNotedTensors = 8192;

thread_local WorkingSet* current_working_set = nullptr;

// With the counts that std::make_shared puts before it.
template <typename T>
[[gnu::always_inline]] inline void prefetch_shared(const void* object) {
  constexpr std::uintptr_t kLine = 64;
  const auto start = reinterpret_cast<std::uintptr_t>(object);
  for (std::uintptr_t at = (start - 16) / kLine * kLine; at < start + sizeof(T); at += kLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(at));  // NOLINT(*-no-int-to-ptr)
  }
}

}  // namespace

WorkingSet::Call::Call(WorkingSet& set) {
  if (current_working_set != nullptr || set.in_use_.exchange(true)) return;
  set_ = current_working_set = &set;
  set.next_ = 0;
}

WorkingSet::Call::~Call() {
  if (set_ == nullptr) return;
  current_working_set = nullptr;
  set_->in_use_ = false;
}

void WorkingSet::note(const Tensor& tensor) {
  const TensorImpl& impl = *TensorAccess::pointer(tensor);
  const trace::Array& array = *impl.cell->value;
  if (!array.computed()) return;
  WorkingSet* const set = current_working_set;
  if (set == nullptr || set->next_ == kMostNotedTensors) return;
  std::vector<Addresses>& tensors = set->tensors_;
  if (set->next_ + kPrefetchDistance < tensors.size()) {
    const Addresses& later = tensors[set->next_ + kPrefetchDistance];
    __builtin_prefetch(later.handle);
    prefetch_shared<TensorImpl>(later.impl);
    prefetch_shared<trace::Cell>(later.cell);
    prefetch_shared<trace::Array>(later.array);
    prefetch_shared<Buffer>(later.buffer);
  }
  if (set->next_ == tensors.size()) tensors.emplace_back();
  tensors[set->next_++] = {&tensor, &impl, impl.cell.get(), &array, array.storage().buffer.get()};
}

}  // namespace weft::detail
