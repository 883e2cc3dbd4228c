// Why an entry was not in the cache, in terms of the ops that it computes rather than of hashes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/cache/entry.h"
#include "runtime/cache/nearest.h"

namespace weft::tools {

// Each once, in the order of first use. A program's are those that the user called. Programs share
// kernels, so a kernel's are the primitives that it computes on reals. Other entries have none.
std::vector<std::string> ops_in(const cache::Entry& entry);

// A kernel's name without its hash.
std::string_view short_kernel_name(const cache::Entry& kernel);

// The entry's key, but a kernel's has its ops and its loop IR in place of their hash.
cache::Key readable_key(const cache::Entry& entry);

struct Miss {
  // The ops that only the earlier entry has, and those that only the later one has.
  std::vector<std::string> removed_ops;
  std::vector<std::string> added_ops;
  // If there are none of those, this has the first place at which the ops differ.
  std::vector<cache::Difference> differences;
};

Miss explain_miss(const cache::Entry& before, const cache::Entry& after);

}  // namespace weft::tools
