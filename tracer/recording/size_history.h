// Which sizes have varied among the recordings of one family. The disk cache keeps it, so that a
// later process goes straight to the program that serves them all. With tuning off it does not,
// since results must then follow from the process's own calls alone.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/hash.h"
#include "tracer/ir/sizes/generalize.h"

namespace weft::trace {

// Groups, and granting, are for one thread at a time. The rest may be asked at any time.
class SizeHistory {
 public:
  using Slots = std::span<const std::int64_t>;

  // Starts from the disk cache's, or else from `slots`.
  SizeHistory(Hash family, Slots slots);

  // Notes that the family has these sizes too. Slots stay in a group while they have always been
  // equal, and fixed while they have never changed.
  void note(Slots slots);
  // For a program at `slots`, which have been noted. A slot below `least` is fixed in that one.
  ir::SlotGroups groups_at(Slots slots, std::int64_t least) const;
  bool has_varied() const;

  // The first sizes get a program of their own, and so do any that have earned one.
  bool has_own_program(Slots slots) const;
  bool is_first(Slots slots) const { return std::ranges::equal(slots, first_); }
  std::size_t own_programs() const;
  void grant_own_program(Slots slots);
  // Whether it came in a cache that was made in another folder, and so should need no compiling.
  bool is_shipped() const { return shipped_; }

 private:
  void restore();
  void store() const;

  Hash family_;
  std::vector<std::int64_t> first_;
  ir::SlotGroups groups_;
  mutable ForkSafeMutex own_mutex_;
  std::vector<Hash> own_;
  bool shipped_ = false;
};

}  // namespace weft::trace
