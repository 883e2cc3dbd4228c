// Sorting and selecting by keys, with Highway's vectorised quicksort.
//
// That sorts plain integers, and is not stable. So each entry that it gets has a key in its upper
// bits and the key's index in the rest. Wide keys that differ only in the bits which do not fit are
// sorted again by those.
#pragma once

#include <cstdint>
#include <span>

#include "jit/cpu/products/blocks.h"

namespace weft::cpu {

// Gives the indices of the keys at `places` of their ascending order, in which equal ones keep
// theirs. The result lies in `room`, which is as long as `keys`. It uses at most `threads`.
template <typename Key>
std::span<const std::uint64_t> rank_keys(std::span<const Key> keys, Range places,
                                         std::span<std::uint64_t> room, std::int64_t threads);

}  // namespace weft::cpu
