// How an address moves from one lane of a vector to the next, which decides the instruction that
// reaches it. Lanes run along a nest's innermost axis.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "jit/loop/nest.h"

namespace weft::loop {

// With a longer stride, a vector's elements are spread over too many registers.
inline constexpr std::int64_t kMaxShuffledStride = 8;

// Lanes a constant distance apart, once the clamps on them are dropped.
struct StridedAddress {
  Index address;
  std::int64_t stride = 1;  // -1, or from 1 to kMaxShuffledStride.
  // Those clamps. A lane that one of them would move must be masked off.
  std::vector<Atom> clamps;
};
std::optional<StridedAddress> as_strided(const Nest& nest, const Index& address);

// If the address never falls from one lane to the next: the most that it rises.
std::optional<std::int64_t> ascending_step(const Nest& nest, const Index& address);

// Whether the lanes may well lie close together, as those of a table of neighbours do.
bool may_be_nearby(const Nest& nest, const Index& address);

// A remainder by which lanes take turns between a few distant places.
std::optional<AtomId> interleaving_atom(const Nest& nest, const Index& address);

// Whether lanes are far apart, while the address moves by 1 or -1 along `axis`. A tile of the two
// axes is then read or written along `axis`, and transposed in registers.
bool is_transposed(const Nest& nest, const Index& address, AtomId axis);

// The position among the nest's axes of one that some load or store is transposed along.
std::optional<std::size_t> transposed_axis(const Nest& nest);

// Likewise, of one along which the lanes of a load stay the same, although they take divisions or
// other loads to find. Within a tile, they are then found once.
std::optional<std::size_t> axis_that_shares_lanes(const Nest& nest);

// The terms of an address that differ from lane to lane.
Index lane_terms(const Nest& nest, const Index& address);

// Merges a short innermost axis of a large element-wise nest into the next one, so that its vectors
// are full. An operand that is broadcast along either is then permuted into place.
void merge_short_axis(Nest& nest);

}  // namespace weft::loop
