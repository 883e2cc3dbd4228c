#include "runtime/memory/derived.h"

#include <atomic>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "runtime/base/fork.h"

namespace weft {
namespace {

using Kept = std::shared_ptr<const Buffer>;

bool may_have_forms(const Buffer& source) {
  return source.bytes() >= kSmallestDerivedSource && source.device().is_cpu() && !source.borrowed();
}

// Freeing a form comes back here, as freeing any buffer does, so none is freed under the lock.
class Registry {
 public:
  Kept find(const Buffer& source, Hash form, std::size_t bytes,
            const std::function<void(void*)>& fill) {
    {
      const std::scoped_lock lock(mutex_);
      Source& entry = add(source);
      if (entry.exposed) return nullptr;
      const auto [known, is_new] = entry.forms.try_emplace(form);
      if (is_new || known->second != nullptr) return known->second;
      if (bytes_ + bytes > kMostDerivedBytes) return nullptr;
    }
    const Kept made = make(bytes, fill);
    const std::scoped_lock lock(mutex_);
    Kept& kept = add(source).forms[form];
    if (kept == nullptr) {  // Another thread may have been first.
      kept = made;
      bytes_ += bytes;
    }
    return kept;
  }

  void forget(const Buffer& source) {
    if (empty_.load(std::memory_order_relaxed)) return;
    Sources::node_type dropped;
    const std::scoped_lock lock(mutex_);
    dropped = sources_.extract(source.serial());
    if (dropped) discount(dropped.mapped().forms);
    empty_ = sources_.empty();
  }

  void expose(const Buffer& source) {
    Forms dropped;
    const std::scoped_lock lock(mutex_);
    Source& entry = add(source);
    entry.exposed = true;
    dropped.swap(entry.forms);
    discount(dropped);
  }

  void forget_all() {
    std::multimap<Hash, Kept> dropped;
    const std::scoped_lock lock(mutex_);
    for (auto& [serial, entry] : sources_) dropped.merge(entry.forms);
    bytes_ = 0;
  }

 private:
  using Forms = std::map<Hash, Kept>;  // Null for one that was asked for and not made.
  struct Source {
    Forms forms;
    bool exposed = false;
  };
  using Sources = std::unordered_map<std::uint64_t, Source>;  // By serial number.

  static Kept make(std::size_t bytes, const std::function<void(void*)>& fill) {
    auto buffer = std::make_shared<Buffer>(Device::cpu(), bytes);
    fill(buffer->data());
    return buffer;
  }

  Source& add(const Buffer& source) {
    empty_ = false;
    return sources_[source.serial()];
  }

  void discount(const Forms& forms) {
    for (const auto& [form, kept] : forms) bytes_ -= kept == nullptr ? 0 : kept->bytes();
  }

  ForkSafeMutex mutex_;
  Sources sources_;
  std::size_t bytes_ = 0;
  std::atomic<bool> empty_ = true;
};

Registry& registry() {
  // Never destroyed: tensors with static storage may outlive any other static. Nor is it on the
  // heap, since a destructor may be the first to ask for it.
  static union Holder {
    Holder() : registry() {}
    ~Holder() {}  // NOLINT(modernize-use-equals-default): that would delete it.
    Registry registry;
  } holder;
  return holder.registry;
}

}  // namespace

std::shared_ptr<const Buffer> derived_from(const Buffer& source, Hash form, std::size_t bytes,
                                           const std::function<void(void*)>& fill) try {
  return may_have_forms(source) ? registry().find(source, form, bytes, fill) : nullptr;
} catch (const std::exception&) {
  return nullptr;  // The caller does without, and meets the fault again if it is not one of memory.
}

void forget_derived(const Buffer& source) noexcept {
  if (may_have_forms(source)) registry().forget(source);
}

void never_derive_from(const Buffer& source) {
  if (may_have_forms(source)) registry().expose(source);
}

void forget_all_derived() { registry().forget_all(); }

}  // namespace weft
