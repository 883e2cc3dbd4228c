#include <algorithm>
#include <vector>

#include "jit/cpu/products/partial_sums.h"
#include "jit/cpu/products/winograd.h"
#include "jit/cpu/products/winograd_gradient_guard.h"
#include "jit/cpu/products/winograd_transform.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu::winograd {
namespace {

constexpr std::int64_t kTileSide = kSmallestTile;
constexpr std::int64_t kPositions = positions_of(kTileSide);

using kernels::ConvolutionProblem;

// Blocks with no more tiles than this are so short that fetching their operands would crowd out
// the fetching of the result.
constexpr std::int64_t kFewTiles = 32;

// A tensor in the transformed domain: [group of channels][position][tile][channel in group], with a
// line between positions so that they do not share cache sets.
struct Transformed {
  float* data;
  std::int64_t first_tile;
  std::int64_t tiles;
  std::int64_t group;

  std::int64_t position_stride() const { return tiles * group + kLineFloats; }
  std::int64_t size(std::int64_t channels) const {
    return divide_up(channels, group) * kPositions * position_stride();
  }
  // `channel` is the first of its group.
  float* at(std::int64_t channel, std::int64_t position, std::int64_t tile) const {
    return data + (channel / group * kPositions + position) * position_stride() +
           (tile - first_tile) * group;
  }
};

// dw = G' [the sum over tiles of (A dy A') * (B' x B)] G. The sums are [filter][position][channel].
class WeightGradient final : public kernels::ProductCall {
 public:
  WeightGradient(const ConvolutionProblem& problem, Split split, KernelCache& cache);

  std::string name() const override { return name_of({split_}); }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }
  void run(const kernels::ProductOperands& operands) const override;

 private:
  class Worker;

  struct Block {
    Range filters;
    Range channels;
    Range tiles;
    bool starts_sums;
    bool ends_sums;
  };

  void choose_blocks();
  void list_blocks();
  void add_blocks(std::vector<Block>& blocks, Range filters, Range channels, Range tiles);
  bool has_partial_results() const { return split_ == Split::Tiles && blocks_.size() > 1; }
  std::int64_t sum_stride() const { return block_channels_ + kLineFloats; }
  std::int64_t sum_row() const { return kPositions * sum_stride() + kLineFloats; }
  std::int64_t weights() const { return dy_.channels() * kTaps * x_.channels(); }

  Split split_;
  TiledImages x_;
  TiledImages dy_;
  Transform transform_x_;
  Transform transform_dy_;
  Transform transform_sums_;
  Tiles tiles_;
  PartialSums add_parts_;

  std::int64_t block_filters_ = 0;
  std::int64_t block_channels_ = 0;
  std::int64_t block_tiles_ = 0;
  std::vector<std::vector<Block>> blocks_;  // For each worker.
  Transformed x_layout_{};
  Transformed dy_layout_{};

  WorkspaceLayout workspace_;
  GradientGuard guard_;
  WorkspaceLayout::Region x_region_;
  WorkspaceLayout::Region dy_region_;
  WorkspaceLayout::Region sums_;
  WorkspaceLayout::Region zeros_;
  WorkspaceLayout::Region partial_results_;
};

class WeightGradient::Worker {
 public:
  Worker(const WeightGradient& plan, const kernels::ProductOperands& operands,
         GradientGuard::Boosts boosts, std::int64_t index)
      : plan_(plan),
        boosts_(boosts),
        index_(index),
        by_tiles_(plan.split_ == Split::Tiles),
        dy_(static_cast<const float*>(operands.a)),
        x_(static_cast<const float*>(operands.b)),
        dw_(plan.has_partial_results() ? plan.partial_results_.in(operands.workspace, index)
                                       : static_cast<float*>(operands.out)),
        sums_(plan.sums_.in(operands.workspace, index)),
        zeros_(plan.zeros_.in(operands.workspace, index)),
        x_sizes_(plan.guard_.x_sizes(operands.workspace)),
        dy_sizes_(plan.guard_.dy_sizes(operands.workspace)),
        transformed_x_(plan.x_layout_),
        transformed_dy_(plan.dy_layout_) {
    transformed_x_.data = plan.x_region_.in(operands.workspace, by_tiles_ ? index : 0);
    transformed_dy_.data = plan.dy_region_.in(operands.workspace, by_tiles_ ? index : 0);
    std::fill_n(zeros_, plan.zeros_.stride, 0.0F);
  }

  // This worker's part of what all of them need.
  void transform_shared() {
    transform_tiles(Range{0, plan_.x_.tiles()}.part(index_, std::ssize(plan_.blocks_)));
  }

  void sum() {
    const std::vector<Block>& blocks = plan_.blocks_[index_];
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      const Block& block = blocks[i];
      if (by_tiles_) {
        transformed_x_.first_tile = transformed_dy_.first_tile = block.tiles.begin;
        transform_tiles(block.tiles);
      }
      for (std::int64_t position = 0; position < kPositions; ++position) {
        look_ahead(block, i + 1 < blocks.size() ? &blocks[i + 1] : nullptr, position);
        multiply(block, position);
      }
      if (block.ends_sums) transform_sums(block);
    }
  }

 private:
  void transform_tiles(Range tiles) {
    transform(plan_.transform_x_, plan_.x_, x_, tiles, transformed_x_, x_sizes_, boosts_.x);
    transform(plan_.transform_dy_, plan_.dy_, dy_, tiles, transformed_dy_, dy_sizes_, boosts_.dy);
  }

  void transform(const Transform& kernel, const TiledImages& images, const float* from, Range tiles,
                 const Transformed& to, float* sizes, float boost) {
    Offsets positions = evenly_spaced(to.position_stride());
    for (std::int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const Offsets pixels = images.pixels(tile, offset_to(from, zeros_));
      for (std::int64_t channel = 0; channel < images.channels(); channel += to.group) {
        float* first = to.at(channel, 0, tile);
        positions[kPositions] = offset_to(first, sizes + tile * images.channels() + channel);
        kernel(from + channel, pixels, first, positions,
               std::min(to.group, images.channels() - channel), {}, boost);
      }
    }
  }

  void transform_sums(const Block& block) {
    const std::int64_t tap = plan_.x_.channels();
    const Offsets positions = evenly_spaced(plan_.sum_stride());
    const Offsets taps = evenly_spaced(tap);
    const float* from = sums_;
    for (std::int64_t filter = block.filters.begin; filter < block.filters.end; ++filter) {
      plan_.transform_sums_(from, positions, dw_ + filter * kTaps * tap + block.channels.begin,
                            taps, block.channels.size());
      from += plan_.sum_row();
    }
  }

  void prefetch_transformed(const Transformed& tensor, Range channels, Range tiles,
                            std::int64_t position) {
    for (std::int64_t channel = channels.begin; channel < channels.end; channel += tensor.group) {
      prefetches_.add(tensor.at(channel, position, tiles.begin), tiles.size() * tensor.group);
    }
  }

  // Each position fetches the operands of the next, and a part of what the transforms after the
  // block will read and write.
  void look_ahead(const Block& block, const Block* next, std::int64_t position) {
    prefetches_.clear();
    const std::int64_t ahead = (position + 1) % kPositions;
    const Block* soon = ahead == 0 ? next : &block;
    if (soon != nullptr && block.tiles.size() > kFewTiles) {
      prefetch_transformed(transformed_x_, soon->channels, soon->tiles, ahead);
      prefetch_transformed(transformed_dy_, soon->filters, soon->tiles, ahead);
    }
    for (std::int64_t i = 0; by_tiles_ && i < block.filters.size(); ++i) {
      prefetches_.add(sums_ + i * plan_.sum_row() + ahead * plan_.sum_stride(),
                      block.channels.size());
    }
    if (by_tiles_ && next != nullptr) {
      const Range tiles = next->tiles.part(position, kPositions);
      plan_.x_.prefetch(x_, tiles, next->channels, prefetches_);
      plan_.dy_.prefetch(dy_, tiles, next->filters, prefetches_);
    }
    if (block.ends_sums) {
      const Range rows =
          Range{block.filters.begin * kTaps, block.filters.end * kTaps}.part(position, kPositions);
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        prefetches_.add(dw_ + row * plan_.x_.channels() + block.channels.begin,
                        block.channels.size());
      }
    }
    prefetches_.spread_over(divide_up(block.filters.size(), kTileRows) *
                            divide_up(block.channels.size(), plan_.tiles_.width()) *
                            block.tiles.size());
  }

  void multiply(const Block& block, std::int64_t position) {
    const std::int64_t width = plan_.tiles_.width();
    const float* dy = transformed_dy_.at(block.filters.begin, position, block.tiles.begin);
    for (std::int64_t column = 0; column < block.channels.size(); column += width) {
      float* c = sums_ + position * plan_.sum_stride() + column;
      TileOperands tile{
          .a_stride = transformed_dy_.group,
          .panel = transformed_x_.at(block.channels.begin + column, position, block.tiles.begin),
          .c = c,
          .c_rows = sum_rows_.data(),
          .columns = std::min(width, block.channels.size() - column),
          .depth = block.tiles.size(),
          .accumulates = !block.starts_sums};
      for (std::int64_t left = block.filters.size(); left > 0; left -= kTileRows) {
        tile.a = dy + block.filters.size() - left;
        tile.rows = std::min(left, kTileRows);
        plan_.tiles_.run(tile, prefetches_);
        tile.c = c += sum_rows_[kTileRows];
      }
    }
  }

  const WeightGradient& plan_;
  GradientGuard::Boosts boosts_;
  std::int64_t index_;
  bool by_tiles_;
  const float* dy_;
  const float* x_;
  float* dw_;
  float* sums_;
  float* zeros_;
  float* x_sizes_;
  float* dy_sizes_;
  Transformed transformed_x_;
  Transformed transformed_dy_;
  Offsets sum_rows_ = evenly_spaced(plan_.sum_row());
  Prefetches prefetches_;
};

WeightGradient::WeightGradient(const ConvolutionProblem& problem, Split split, KernelCache& cache)
    : split_(split),
      x_(problem.x, grid_over(problem.y, kTileSide), patch_side(kTileSide),
         {problem.padding[0], problem.padding[1]}),
      dy_(problem.y, grid_over(problem.y, kTileSide), kTileSide, {0, 0}),
      transform_x_(Transform::Kind::GradientInput, kTileSide, cache),
      transform_dy_(Transform::Kind::OutputGradient, kTileSide, cache),
      transform_sums_(Transform::Kind::FilterGradient, kTileSide, cache),
      tiles_(cache, /*a_transposed=*/true),
      add_parts_(DType::Float32, DType::Float32, cache),
      guard_(problem, x_.tiles(), cache, workspace_) {
  if (problem.sizes_vary) tiles_.expect_any_size();
  choose_blocks();
  list_blocks();
  const std::int64_t workers = std::ssize(blocks_);
  const bool by_tiles = split == Split::Tiles;
  const std::int64_t held = by_tiles ? block_tiles_ : x_.tiles();
  x_layout_ = {.tiles = held, .group = tiles_.width()};
  dy_layout_ = {.tiles = held, .group = block_filters_};
  x_region_ = workspace_.add(x_layout_.size(x_.channels()), by_tiles ? workers : 1);
  dy_region_ = workspace_.add(dy_layout_.size(dy_.channels()), by_tiles ? workers : 1);
  sums_ = workspace_.add(block_filters_ * sum_row(), workers);
  zeros_ = workspace_.add(std::max(x_.channels(), dy_.channels()), workers);
  partial_results_ = workspace_.add(weights(), has_partial_results() ? workers : 0);
}

void WeightGradient::choose_blocks() {
  if (split_ == Split::Tiles) {
    // Each block adds to all the sums, so the larger they are, the more tiles it should bring.
    block_filters_ = dy_.channels();
    block_channels_ = x_.channels();
    block_tiles_ = even_block(x_.tiles(), std::min<std::int64_t>(block_channels_, 128), kDepthUnit);
    return;
  }
  // Fewer filters keep the sums in L2; more of them hide the fetching of many tiles.
  block_filters_ = even_block(dy_.channels(), x_.tiles() <= 64 ? 48 : 96, kLineFloats);
  block_channels_ = std::min(x_.channels(), tiles_.width());
  block_tiles_ = even_block(x_.tiles(), 128, kDepthUnit);
}

void WeightGradient::list_blocks() {
  const Range filters{0, dy_.channels()};
  const Range channels{0, x_.channels()};
  const Range tiles{0, x_.tiles()};
  const std::int64_t filter_blocks = divide_up(filters.end, block_filters_);
  const Range pieces{0, split_ == Split::Tiles
                            ? divide_up(tiles.end, block_tiles_)
                            : filter_blocks * divide_up(channels.end, block_channels_)};
  const std::int64_t workers = std::min<std::int64_t>(team_size(), pieces.end);
  for (std::int64_t worker = 0; worker < workers; ++worker) {
    std::vector<Block>& blocks = blocks_.emplace_back();
    if (split_ == Split::Tiles) {
      add_blocks(blocks, filters, channels, tiles.part(worker, workers));
      continue;
    }
    const Range own = pieces.part(worker, workers);
    for (std::int64_t piece = own.begin; piece < own.end; ++piece) {
      add_blocks(blocks, filters.block(piece % filter_blocks * block_filters_, block_filters_),
                 channels.block(piece / filter_blocks * block_channels_, block_channels_), tiles);
    }
  }
}

void WeightGradient::add_blocks(std::vector<Block>& blocks, Range filters, Range channels,
                                Range tiles) {
  tiles_.prepare(filters.size(), channels.size());
  const std::int64_t step = even_block(tiles.size(), block_tiles_, kDepthUnit);
  for (std::int64_t tile = tiles.begin; tile < tiles.end; tile += step) {
    blocks.push_back({filters, channels, tiles.block(tile, step), tile == tiles.begin,
                      tile + step >= tiles.end});
  }
}

void WeightGradient::run(const kernels::ProductOperands& operands) const {
  const std::int64_t workers = std::ssize(blocks_);
  const GradientGuard::Boosts boosts = guard_.choose_boosts(operands);
  const auto on_all_workers = [&](void (Worker::*stage)()) {
    parallel_ranges(workers, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) (Worker(*this, operands, boosts, i).*stage)();
    });
  };
  if (split_ == Split::Filters) on_all_workers(&Worker::transform_shared);
  on_all_workers(&Worker::sum);
  if (has_partial_results()) {
    add_parts_.add_in_parallel(
        {partial_results_.in(operands.workspace), workers, partial_results_.stride_bytes()},
        weights(), operands.out);
  }
  guard_.run(operands, boosts);
}

}  // namespace

std::shared_ptr<const kernels::ProductCall> plan_weight_gradient(const ConvolutionProblem& problem,
                                                                 Split split, KernelCache& cache) {
  return std::make_shared<WeightGradient>(problem, split, cache);
}

}  // namespace weft::cpu::winograd
