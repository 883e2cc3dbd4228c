// Lets a worker that finishes early take over the end of another's work.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "jit/cpu/products/blocks.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {

inline constexpr std::int64_t kPiecesEach = 5;

// For work that streams `bytes` from memory. Each piece starts its streams anew: on Zen 5, that
// adds a tenth to a share of 330 KB, and nothing to one of 900 KB.
inline bool is_worth_stealing(std::int64_t bytes, std::int64_t workers) {
  constexpr std::int64_t kShortestShare = 1 << 20;
  return workers > 1 && bytes > workers * kShortestShare;
}

// Cores seldom run equally fast, so the end of a share is cut into ever smaller pieces: 3/4 of it,
// 1/8, 1/16, and twice 1/32. Some may be empty.
inline Range piece_of(Range share, std::int64_t piece, std::int64_t unit = 1) {
  constexpr std::array<std::int64_t, kPiecesEach + 1> kCuts = {0, 24, 28, 30, 31, 32};
  const auto cut = [&](std::int64_t i) {
    return std::min(share.end,
                    share.begin + round_up(share.size() * kCuts[i] / kCuts.back(), unit));
  };
  return {cut(piece), cut(piece + 1)};
}

// Calls `body(worker, owner, piece)` once for each of the kPiecesEach pieces of each worker. A
// worker does its own from the first on, and then what is left of the others' from the last back.
// `flags` is room for a word for each piece.
template <typename Body>
void run_stealing(std::int64_t workers, float* flags, const Body& body) {
  std::fill_n(flags, workers * kPiecesEach, 0.0F);
  const auto take = [&](std::int64_t worker, std::int64_t piece) {
    const bool free = std::atomic_ref(flags[piece]).exchange(1, std::memory_order_relaxed) == 0;
    if (free) body(worker, piece / kPiecesEach, piece % kPiecesEach);
    return free;
  };
  parallel_ranges(workers, [&](std::int64_t worker, std::int64_t end) {
    for (std::int64_t piece = worker * kPiecesEach; piece < end * kPiecesEach; ++piece)
      take(worker, piece);
    for (std::int64_t other = 1; other < workers; ++other) {
      const std::int64_t first = (worker + other) % workers * kPiecesEach;
      std::int64_t left = kPiecesEach;
      while (left > 0 && take(worker, first + left - 1)) --left;
    }
  });
}

}  // namespace weft::cpu
