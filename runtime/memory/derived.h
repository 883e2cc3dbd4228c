// Other forms of a host buffer's contents, such as weights that are cast and packed for a product,
// kept for as long as the buffer stays as it is. Programs that want the same form share it.
// Thread-safe.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "runtime/base/hash.h"
#include "runtime/memory/memory.h"

namespace weft {

// Nothing is kept for a smaller buffer, so that freeing one costs no look-up.
inline constexpr std::size_t kSmallestDerivedSource = 4096;
// All the forms of a process together. It bounds what a large model can lose to them.
inline constexpr std::size_t kMostDerivedBytes = std::size_t{1} << 30;

// The form of `source` that `fill` writes into `bytes` of memory, or null if it is not kept. It is
// made when it is asked for the second time, so a buffer that keeps changing costs nothing. Null
// too for a borrowed source, and when memory is short. A source with many forms loses those that
// were used least recently.
std::shared_ptr<const Buffer> derived_from(const Buffer& source, Hash form, std::size_t bytes,
                                           const std::function<void(void*)>& fill);

// Stands for the contents of a host buffer, so that a form which also depends on them can have them
// in its name. None for a large one that code outside Weft might write.
std::optional<Hash> state_of(const Buffer& buffer);

// Must be called before `source` is written over.
void forget_derived(const Buffer& source) noexcept;
// For a buffer that code outside Weft can reach, and might write.
void never_derive_from(const Buffer& source);
void forget_all_derived();

}  // namespace weft
