#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "jit/plan/plan.h"
#include "jit/plan/sizing.h"

namespace weft::cuda {

// A graph fixes its kernels' grids and its places in the arena. So where a plan's sizes vary, those
// are laid out for bounds, and one graph serves all sizes within them. The bounds grow
// geometrically, and come down again when runs have stayed far below them for a while.
class Bounds {
 public:
  // `plan` must outlive it.
  Bounds(const compiler::Plan& plan, int multiprocessors);

  // Notes a run, and makes the bounds hold it. True if they have changed.
  bool cover(const compiler::Sizing& sizing);
  // Makes them exactly what this run needs, as when there is no memory for more.
  void tighten(const compiler::Sizing& sizing);

  std::size_t arena_bytes() const { return arena_bytes_; }
  // By block of the arena.
  const std::vector<std::size_t>& offsets() const { return offsets_; }
  // By step: the blocks of its grid, if it is a kernel whose number of tasks varies or a
  // RecordedCall whose sizes do. Otherwise 0.
  std::span<const std::size_t> grids() const { return bounds_.grids; }

 private:
  struct Amounts {
    std::vector<std::size_t> bytes;
    std::vector<std::size_t> grids;
  };

  Amounts needs_of(const compiler::Sizing& sizing) const;
  Amounts with_room_to_grow(Amounts needs, std::size_t arena_bytes) const;
  void set(Amounts bounds);

  const compiler::Plan& plan_;
  std::size_t multiprocessors_;
  bool is_set_ = false;
  Amounts bounds_;
  std::vector<std::size_t> offsets_;
  std::size_t arena_bytes_ = 0;
  std::int64_t runs_far_below_ = 0;  // In a row.
  std::int64_t runs_to_shrink_;
};

}  // namespace weft::cuda
