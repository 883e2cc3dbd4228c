#include "jit/planning/side_stream.h"

#include <algorithm>

namespace weft::compiler {
namespace {

// A side launch holds its operands and its workspace until it is joined, so it may lag by only a
// few layers.
constexpr std::size_t kMaxLag = 16;

bool overlap(const std::set<loop::TensorId>& a, const std::set<loop::TensorId>& b) {
  return std::ranges::any_of(a, [&](loop::TensorId tensor) { return b.contains(tensor); });
}

}  // namespace

void mark_side_launches(Launches& launches) {
  std::vector<Launch>& list = launches.list;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const bool collective = std::holds_alternative<CollectiveWork>(list[i].work);
    if (!collective && !std::holds_alternative<CallWork>(list[i].work)) continue;
    const std::size_t limit = collective ? list.size() : std::min(i + kMaxLag, list.size());
    std::size_t join = i + 1;
    while (join < limit && !overlap(list[i].writes, list[join].reads) &&
           !overlap(list[i].reads, list[join].writes)) {
      ++join;
    }
    // Beside a single launch, the fork and the join cost about what the overlap gains.
    if (collective || join > i + 2) list[i].join = join;
  }
}

}  // namespace weft::compiler
