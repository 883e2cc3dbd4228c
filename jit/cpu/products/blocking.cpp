#include "jit/cpu/products/blocking.h"

#include <array>
#include <limits>
#include <numeric>

#include "jit/cpu/products/cursor.h"
#include "jit/cpu/products/tile.h"

namespace weft::cpu {
namespace {

// The times beside the constants are from one core of a Zen 5, in float32 unless they say
// otherwise.

// With up to 17 strips, fetching B sets the pace. Small blocks of a B that comes from memory take
// 0.8 to 0.9 of the time of large ones with 24 to 96 rows, and 0.93 to 1.0 with 144.
constexpr std::int64_t kFewRows = 17 * kTileRows;

// A tile sums one block of k in registers, and then adds that to the result. The error grows with
// the number of those additions, so no result takes more than this many in a row,
constexpr std::int64_t kMostAdditions = 128;
// unless they cover fewer terms than this. The partial results are then small beside the operands.
constexpr std::int64_t kShortestSegment = 16'384;

// Only a result that starts from 0 can be made in parts.
bool may_split_sums(const Product& product) { return !product.accumulate; }

// Cuts the batch, m, n and k into the numbers of parts that leave the least to the busiest worker.
void share_out(const Product& product, std::int64_t threads, std::int64_t width, Blocking& plan) {
  const std::int64_t batch = product.batch.size();
  const std::int64_t strips = divide_up(product.m, kTileRows);
  const std::int64_t panels = divide_up(product.n, width);
  const std::int64_t slices = may_split_sums(product) ? divide_up(product.k, kLineFloats) : 1;
  const auto words = static_cast<double>(bytes_of(product.format->sum)) / kFloatBytes;
  const auto cost_of = [&](std::int64_t pb, std::int64_t pm, std::int64_t pn, std::int64_t pk) {
    const auto rows = static_cast<double>(divide_up(strips, pm) * kTileRows);
    const auto columns = static_cast<double>(divide_up(panels, pn) * width);
    const auto depth = static_cast<double>(divide_up(product.k, pk));
    // A partial result is written, read, and written again.
    const double results = rows * columns * (pk > 1 ? 3 : 1);
    const double each =
        rows * columns * depth + kElementCost * ((rows + columns) * depth + results);
    return words * each * static_cast<double>(divide_up(batch, pb)) +
           kWakeCost * ((pb * pm * pn * pk > 1) + (pk > 1));
  };
  std::array<std::int64_t, 4> best{};
  double least = std::numeric_limits<double>::infinity();
  for (std::int64_t pb = std::min(threads, batch); pb > 0; pb = threads / (threads / pb + 1)) {
    const std::int64_t team = threads / pb;
    for (std::int64_t pk = 1; pk <= std::min(team, slices); ++pk) {
      for (std::int64_t pn = 1; pn <= std::min(team / pk, panels); ++pn) {
        for (const std::int64_t pm : {std::int64_t{1}, std::min(team / pk / pn, strips)}) {
          const double cost = cost_of(pb, pm, pn, pk);
          if (cost < least) least = cost, best = {pb, pm, pn, pk};
        }
      }
    }
  }
  const auto [pb, pm, pn, pk] = best;
  plan.k_parts = pk;
  plan.shares.reserve(pb * pm * pn * pk);
  for (std::int64_t i = 0; i < pb * pm * pn * pk; ++i) {
    plan.shares.push_back({Range{0, batch}.part(i / pn / pm % pb, pb),
                           Range{0, product.m}.part(i / pn % pm, pm, kTileRows),
                           Range{0, product.n}.part(i % pn, pn, width),
                           Range{0, product.k}.part(i / pn / pm / pb, pk, kLineFloats)});
  }
}

// The most that a block may have.
struct Limits {
  std::int64_t rows;
  std::int64_t steps;
  std::int64_t panel_bytes;  // Of all its panels. It has at least one.
};

// `columns` is the most that a block could have.
Limits choose_limits(const Product& product, std::int64_t columns, const Processor& processor,
                     Blocking& plan) {
  const Format& format = *product.format;
  const std::int64_t width = panel_width(processor, format);
  const std::int64_t step_bytes = width * bytes_of(format.sum);
  // A panel of this depth leaves a third of L1 to A and C.
  const std::int64_t l1_steps = processor.l1_bytes * 2 / 3 / step_bytes;
  const std::int64_t l2 = processor.l2_bytes;
  if (product.a.transposed) {
    // Columns of A that lie far apart share cache sets, and a narrow panel has little work to hide
    // the misses behind. Copying A gains up to 50% when enough panels use the copy, and loses up to
    // 30% when one or two do. Pairs and wider elements have to be made by a copy.
    const bool copies = format.step > 1 || format.widens_a() ||
                        (product.a.stride >= 8 * width && columns >= 4 * width);
    plan.packs_a = copies && !format.widens_a();
    // 48 rows are the fewest that make both whole strips and whole lines. A depth of 512 is 5 to
    // 14% slower.
    if (copies) return {std::lcm(kTileRows, kLineFloats), 256, l2 * 2 / 5};
    // Otherwise the panel is held in L1, while 264 rows go past it. 24 rows are up to 29% slower
    // and 66 up to 15%; 528 are 37% slower when the columns of A lie 16 KiB apart.
    plan.panel_outer = plan.most_rows >= kTileRows;
    if (plan.panel_outer) return {44 * kTileRows, l1_steps, l2 / 5};
  }
  // Packed panels cost nothing to start, so a tile goes as deep as it can. The rows matter little:
  // 18 to 288 are within 3% of 72, and a single strip is 3 to 5% slower.
  if (product.constant_b || (product.has_panel_source && plan.most_rows > kFewRows)) {
    return plan.most_rows > kFewRows ? Limits{12 * kTileRows, kLongestBlock, l2 / 4}
                                     : Limits{kFewRows, kLongestBlock, l2 / 8};
  }
  // Rows of A stay in L1 and B streams from L2. One strip is 4 to 8% slower than 3 to 24.
  // Depth matters most: 512 is 20% faster than 128 on an Ice Lake Xeon.
  if (plan.most_rows > kFewRows) return {6 * kTileRows, 512, l2 / 4};
  // Blocks are small, and long in the direction of B's memory. 32 rows of B are within 10% of 64,
  // and 16 are up to 26% slower.
  return product.b.transposed ? Limits{kFewRows, l1_steps, 0} : Limits{kFewRows, 64, l2 / 8};
}

void choose_blocks(const Product& product, const Processor& processor, Blocking& plan) {
  std::int64_t most_columns = 0;
  std::int64_t most_terms = 0;
  for (const Block& share : plan.shares) {
    plan.most_rows = std::max(plan.most_rows, share.m.size());
    most_columns = std::max(most_columns, share.n.size());
    most_terms = std::max(most_terms, share.k.size());
  }
  const Format& format = *product.format;
  const std::int64_t depth = std::min(most_terms, product.a.run_length(product.k));
  const std::int64_t columns = std::min(most_columns, product.b.run_length(product.n));
  const Limits limits = choose_limits(product, columns, processor, plan);
  plan.m = even_block(plan.most_rows, limits.rows, kTileRows);
  plan.k = even_block(depth, std::min(kLongestBlock, limits.steps * format.step),
                      kLineFloats * format.step);
  const std::int64_t fitting = limits.panel_bytes / bytes_of(format.panel) / plan.k;
  plan.n = even_block(columns, std::min(kLongestBlock, fitting), panel_width(processor, format));
  if (may_split_sums(product))
    plan.segments = divide_up(most_terms, std::max(kShortestSegment, kMostAdditions * plan.k));
}

}  // namespace

Blocking choose_blocking(const Product& product, int threads, const Processor& processor) {
  const std::int64_t width = panel_width(processor, *product.format);
  Blocking plan;
  share_out(product, threads, width, plan);
  choose_blocks(product, processor, plan);
  plan.steals = product.constant_b && plan.partial_results() == 1 && plan.shares.size() > 1;
  return plan;
}

}  // namespace weft::cpu
