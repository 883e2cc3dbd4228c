#include "runtime/memory/derived.h"

#include <algorithm>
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

// Forms are named after numbers and other buffers too, which may change without end. So those of
// one source are bounded: by a multiple of its size that leaves room for a packed and a Winograd
// form, or else by a size that is negligible, and in number, counting those that were only asked
// for.
constexpr std::size_t kMostTimesSource = 12;
constexpr std::size_t kNegligibleBytes = std::size_t{1} << 20;
constexpr std::size_t kMostForms = 1024;

bool may_have_forms(const Buffer& source) {
  return source.bytes() >= kSmallestDerivedSource && source.device().is_cpu() && !source.borrowed();
}

// Freeing a form comes back here, as freeing any buffer does, so none is freed under the lock.
class Registry {
 public:
  Kept find(const Buffer& source, Hash form, std::size_t bytes,
            const std::function<void(void*)>& fill) {
    {
      Forms dropped;
      const std::scoped_lock lock(mutex_);
      Source& entry = add(source);
      if (entry.exposed) return nullptr;
      const auto [known, is_new] = entry.forms.try_emplace(form);
      known->second.used = ++clock_;
      if (known->second.kept != nullptr) return known->second.kept;
      const std::size_t most = std::max(kMostTimesSource * source.bytes(), kNegligibleBytes);
      make_room(entry.forms, is_new ? SIZE_MAX : most - std::min(bytes, most), dropped);
      if (is_new || bytes_ + bytes > kMostDerivedBytes) return nullptr;
    }
    const Kept made = make(bytes, fill);
    const std::scoped_lock lock(mutex_);
    Kept& kept = add(source).forms[form].kept;
    if (kept == nullptr) {  // Another thread may have been first.
      kept = made;
      bytes_ += bytes;
    }
    return kept;
  }

  std::optional<Hash> state(const Buffer& source) {
    const std::scoped_lock lock(mutex_);
    const Source& entry = add(source);
    return entry.exposed ? std::nullopt : std::optional(Hash{entry.since});
  }

  void forget(const Buffer& source) {
    if (empty_.load(std::memory_order_relaxed)) return;
    Sources::node_type dropped;
    const std::scoped_lock lock(mutex_);
    dropped = sources_.extract(source.serial());
    if (dropped) bytes_ -= bytes_of(dropped.mapped().forms);
    empty_ = sources_.empty();
  }

  void expose(const Buffer& source) {
    Forms dropped;
    const std::scoped_lock lock(mutex_);
    Source& entry = add(source);
    entry.exposed = true;
    dropped.swap(entry.forms);
    bytes_ -= bytes_of(dropped);
  }

  void forget_all() {
    std::multimap<Hash, Form> dropped;
    const std::scoped_lock lock(mutex_);
    for (auto& [serial, entry] : sources_) dropped.merge(entry.forms);
    bytes_ = 0;
  }

 private:
  struct Form {
    Kept kept;  // Null for one that was asked for and not made.
    std::uint64_t used = 0;
  };
  using Forms = std::map<Hash, Form>;
  struct Source {
    Forms forms;
    bool exposed = false;
    std::uint64_t since = 0;  // When it was first seen with these contents.
  };
  using Sources = std::unordered_map<std::uint64_t, Source>;  // By serial number.

  static Kept make(std::size_t bytes, const std::function<void(void*)>& fill) {
    auto buffer = std::make_shared<Buffer>(Device::cpu(), bytes);
    fill(buffer->data());
    return buffer;
  }

  Source& add(const Buffer& source) {
    empty_ = false;
    const auto [entry, is_new] = sources_.try_emplace(source.serial());
    if (is_new) entry->second.since = ++clock_;
    return entry->second;
  }

  static std::size_t bytes_of(const Forms& forms) {
    std::size_t bytes = 0;
    for (const auto& [name, form] : forms) bytes += form.kept == nullptr ? 0 : form.kept->bytes();
    return bytes;
  }

  void make_room(Forms& forms, std::size_t most_bytes, Forms& dropped) {
    while (forms.size() > kMostForms || (most_bytes != SIZE_MAX && bytes_of(forms) > most_bytes)) {
      dropped.insert(forms.extract(std::ranges::min_element(
          forms, {}, [](const auto& entry) { return entry.second.used; })));
    }
    bytes_ -= bytes_of(dropped);
  }

  ForkSafeMutex mutex_;
  Sources sources_;
  std::size_t bytes_ = 0;
  std::uint64_t clock_ = 0;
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

std::optional<Hash> state_of(const Buffer& buffer) try {
  if (buffer.bytes() < kSmallestDerivedSource) return hash_bytes(buffer.data(), buffer.bytes());
  return may_have_forms(buffer) ? registry().state(buffer) : std::nullopt;
} catch (const std::bad_alloc&) {
  return std::nullopt;
}

void forget_derived(const Buffer& source) noexcept {
  if (may_have_forms(source)) registry().forget(source);
}

void never_derive_from(const Buffer& source) {
  if (may_have_forms(source)) registry().expose(source);
}

void forget_all_derived() { registry().forget_all(); }

}  // namespace weft
