#include "jit/cpu/products/winograd.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <span>
#include <vector>

#include "jit/cpu/products/packing.h"
#include "jit/cpu/products/winograd_guard.h"
#include "jit/cpu/products/winograd_transform.h"
#include "runtime/base/check.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/types/number.h"

namespace weft::cpu::winograd {
namespace {

using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;

// Of a block: eleven rows of register tiles.
constexpr std::int64_t kMostTiles = 11 * kTileRows;

// The data gradient is the convolution of dy with the filters turned by half a circle, and with
// their two channel dimensions swapped. Below, "inputs" and "outputs" are the channels of whichever
// convolution is computed.
//
// In the transformed domain, with the guard's sums as two more positions, and a line between
// positions so that they do not share cache sets:
//   patches   [tile][position][input]
//   filters   [panel][position][input][output in panel]
//   products  [tile][position][output in panel]
class Convolution final : public kernels::ProductCall {
 public:
  Convolution(const ConvolutionProblem& problem, Variant variant, KernelCache& cache);

  std::string name() const override { return name_of({split_, tile_side_}); }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }
  kernels::BlockSupport block_support() const override {
    return {.epilogue = true, .summing_workers = std::ssize(shares_)};
  }
  void run(const kernels::ProductOperands& operands) const override;
  // The transformed filters, and then the weights as they lie, for the direct method.
  kernels::Packing packing() const override;
  void pack(const kernels::ProductOperands& operands) const override;

 private:
  template <typename Element>
  class Worker;
  enum class Stage : std::uint8_t { Pack, TransformShared, Convolve };

  // Some tiles, for one panel of outputs, over some inputs.
  struct Block {
    Range tiles;
    Range outputs;
    Range inputs;
  };

  // One worker's part. Its blocks go through the inputs, then the panels, and then the tiles.
  struct Share {
    Range tiles;
    Range outputs;
    std::int64_t block_tiles;
  };

  void on_all_workers(Stage stage, const kernels::ProductOperands& operands) const;
  void choose_blocks(const Processor& processor);
  void share_out();
  Block block_at(const Share& share, std::int64_t tile, std::int64_t output,
                 std::int64_t input) const {
    return {share.tiles.block(tile, share.block_tiles), share.outputs.block(output, tiles_.width()),
            Range{0, source_.channels()}.block(input, block_inputs_)};
  }
  std::optional<Block> after(const Share& share, const Block& block) const;
  std::int64_t patch_stride() const { return source_.channels() + kLineFloats; }
  std::int64_t patch_row() const { return positions_ * patch_stride() + kLineFloats; }
  std::int64_t product_row() const { return positions_ * product_stride() + kLineFloats; }
  std::int64_t filter_stride() const { return block_inputs_ * tiles_.width() + kLineFloats; }
  std::int64_t product_stride() const { return tiles_.width() + kLineFloats; }
  std::int64_t weights() const { return destination_.channels() * kTaps * source_.channels(); }
  std::int64_t all_filters() const {
    return divide_up(destination_.channels(), tiles_.width()) * filters_.stride;
  }

  bool forward_;
  DType dtype_;
  bool constant_weights_;
  Split split_;
  std::int64_t tile_side_;
  std::int64_t positions_;
  TiledImages source_;
  TiledImages destination_;
  Transform transform_input_;
  Transform transform_filter_;
  Transform transform_output_;
  Transpose transpose_;
  Tiles tiles_;
  DirectTile direct_;

  bool shared_stays_in_cache_ = false;
  std::int64_t block_tiles_ = 0;
  std::int64_t block_inputs_ = 0;
  std::vector<Share> shares_;

  WorkspaceLayout workspace_;
  WorkspaceLayout::Region patches_;
  WorkspaceLayout::Region filters_;
  WorkspaceLayout::Region products_;
  WorkspaceLayout::Region transposed_;
  WorkspaceLayout::Region turned_;
  WorkspaceLayout::Region zeros_;
  WorkspaceLayout::Region discarded_;
};

template <typename Element>
class Convolution::Worker {
 public:
  Worker(const Convolution& plan, const kernels::ProductOperands& operands, std::int64_t index)
      : plan_(plan),
        index_(index),
        by_tiles_(plan.split_ == Split::Tiles),
        source_(static_cast<const Element*>(operands.a)),
        packed_(static_cast<const float*>(operands.packed)),
        weights_(static_cast<const Element*>(packed_ == nullptr ? operands.b
                                                                : packed_ + plan.all_filters())),
        destination_(static_cast<Element*>(operands.out)),
        workspace_(operands.workspace),
        epilogue_(operands.blocks.epilogue) {
    std::fill_n(plan.zeros_.in(workspace_, index), plan.source_.channels(), 0.0F);
  }

  void run(Stage stage) {
    switch (stage) {
      case Stage::Pack: return pack(reinterpret_cast<float*>(destination_));
      case Stage::TransformShared: return transform_shared();
      case Stage::Convolve: return convolve();
    }
  }

 private:
  void pack(float* to) {
    transform_all_filters(to);
    const Range own = Range{0, plan_.weights()}.part(index_, std::ssize(plan_.shares_));
    std::copy(weights_ + own.begin, weights_ + own.end,
              reinterpret_cast<Element*>(to + plan_.all_filters()) + own.begin);
  }

  // This worker's part of what all of them need.
  void transform_shared() {
    if (!by_tiles_) {
      transform_patches(Range{0, plan_.source_.tiles()}.part(index_, std::ssize(plan_.shares_)));
    } else if (packed_ == nullptr) {
      transform_all_filters(plan_.filters_.in(workspace_));
    }
  }

  // Each worker transforms only its own part of them.
  void transform_all_filters(float* to) {
    const std::int64_t workers = std::ssize(plan_.shares_);
    const Range outputs{0, plan_.destination_.channels()};
    const std::int64_t width = plan_.tiles_.width();
    const std::int64_t lines = plan_.source_.channels() / kLineFloats;
    const Range pieces = Range{0, divide_up(outputs.end, width) * lines}.part(index_, workers);
    for (std::int64_t piece = pieces.begin; piece < pieces.end;) {
      const std::int64_t first = piece % lines;
      const std::int64_t count = std::min(lines - first, pieces.end - piece);
      const Block block{.outputs = outputs.block(piece / lines * width, width),
                        .inputs = {first * kLineFloats, (first + count) * kLineFloats}};
      prefetches_.clear();
      prefetch_weights(block, 0, 1);
      prefetches_.fetch_now();
      transform_filters(block, to + offset_in_all(block));
      piece += count;
    }
  }

  void convolve() {
    const Share& share = plan_.shares_[index_];
    std::optional<Block> next = plan_.block_at(share, share.tiles.begin, share.outputs.begin, 0);
    while (next) {
      const Block block = *next;
      next = plan_.after(share, block);
      if (by_tiles_ && block.outputs.begin == 0) transform_patches(block.tiles);
      if (!by_tiles_ && packed_ == nullptr)
        transform_filters(block, plan_.filters_.in(workspace_, index_));
      for (std::int64_t position = 0; position < plan_.positions_; ++position) {
        look_ahead(block, next ? &*next : nullptr, position);
        multiply(block, position);
      }
      if (block.inputs.end == plan_.source_.channels()) transform_products(block);
    }
  }

  float* patches(std::int64_t tile) const {
    const std::int64_t row = by_tiles_ ? tile - first_patch_ : tile;
    return plan_.patches_.in(workspace_, by_tiles_ ? index_ : 0) + row * plan_.patch_row();
  }

  std::int64_t offset_in_all(const Block& block) const {
    const std::int64_t width = plan_.tiles_.width();
    return block.outputs.begin / width * plan_.filters_.stride + block.inputs.begin * width;
  }

  const float* filters(const Block& block) const {
    if (packed_ != nullptr) return packed_ + offset_in_all(block);
    return by_tiles_ ? plan_.filters_.in(workspace_) + offset_in_all(block)
                     : plan_.filters_.in(workspace_, index_);
  }

  void transform_patches(Range tiles) {
    first_patch_ = tiles.begin;
    const std::int64_t padding = offset_to(source_, plan_.zeros_.in(workspace_, index_));
    const Offsets positions = evenly_spaced(plan_.patch_stride());
    for (std::int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      plan_.transform_input_(source_, plan_.source_.pixels(tile, padding), patches(tile), positions,
                             plan_.source_.channels(), plan_.destination_.extent(tile));
    }
  }

  void transform_filters(const Block& block, float* to) {
    const auto& [tiles, outputs, inputs] = block;
    const std::int64_t width = plan_.tiles_.width();
    const Offsets positions = evenly_spaced(plan_.filter_stride());
    if (!plan_.forward_) {
      const std::int64_t tap = plan_.destination_.channels();
      const Offsets backwards = evenly_spaced(-tap);
      for (std::int64_t input = inputs.begin; input < inputs.end; ++input, to += width) {
        const Element* last_tap = weights_ + (input * kTaps + kTaps - 1) * tap + outputs.begin;
        plan_.transform_filter_(last_tap, backwards, to, positions, outputs.size());
      }
      return;
    }
    // The weights have their inputs innermost, and a panel its outputs.
    const std::int64_t tap = plan_.source_.channels();
    auto* transposed = reinterpret_cast<Element*>(plan_.transposed_.in(workspace_, index_));
    constexpr std::int64_t kBytes = sizeof(Element);
    const Offsets taps = evenly_spaced(kLineFloats * width + kLineFloats);
    for (std::int64_t line = inputs.begin; line < inputs.end; line += kLineFloats) {
      for (std::int64_t i = 0; i < kTaps; ++i) {
        plan_.transpose_(weights_ + (outputs.begin * kTaps + i) * tap + line, kTaps * tap * kBytes,
                         outputs.size(), kLineFloats, transposed + taps[i], width * kBytes);
      }
      for (std::int64_t i = 0; i < kLineFloats; ++i, to += width) {
        plan_.transform_filter_(transposed + i * width, taps, to, positions, outputs.size());
      }
    }
  }

  void transform_products(const Block& block) {
    Element* to = destination_ + block.outputs.begin;
    const std::int64_t padding = offset_to(to, plan_.discarded_.in(workspace_, index_));
    const Offsets positions = evenly_spaced(plan_.product_stride());
    const std::int64_t gross = positions_of(plan_.tile_side_);
    const float* from = plan_.products_.in(workspace_, index_);
    std::array<std::uint64_t, kMostTiles> rejected;
    std::uint64_t any_rejected = 0;
    for (std::int64_t i = 0; i < block.tiles.size(); ++i, from += plan_.product_row()) {
      const Offsets pixels = plan_.destination_.pixels(block.tiles.begin + i, padding);
      plan_.transform_output_(from, positions, to, pixels, block.outputs.size());
      rejected[i] = find_rejected(from + positions[gross], from + positions[gross + 1],
                                  block.outputs.size(), plan_.dtype_);
      any_rejected |= rejected[i];
    }
    if (any_rejected != 0) compute_directly(block, rejected, any_rejected);
    if (epilogue_ == nullptr) return;
    plan_.destination_.for_each_line(
        block.tiles, block.outputs,
        [&](const kernels::Rectangle& line) { epilogue_->run(line, index_); });
  }

  // `rejected` has, for each of the block's tiles, a bit for each output, and `outputs` is their
  // union.
  void compute_directly(const Block& block, std::span<const std::uint64_t> rejected,
                        std::uint64_t outputs) {
    constexpr std::int64_t kOutside = DirectTile::kOutside;
    for (; outputs != 0; outputs &= outputs - 1) {
      const int bit = std::countr_zero(outputs);
      const std::int64_t output = block.outputs.begin + bit;
      const Element* taps = filter(output);
      for (std::int64_t tile = block.tiles.begin; tile < block.tiles.end; ++tile) {
        if ((rejected[tile - block.tiles.begin] >> bit & 1) == 0) continue;
        plan_.direct_.run(source_, plan_.source_.pixels(tile, kOutside), taps,
                          plan_.source_.channels(), destination_ + output,
                          plan_.destination_.pixels(tile, kOutside));
      }
    }
  }

  // One output's weights, as [tap][input].
  const Element* filter(std::int64_t output) const {
    const std::int64_t inputs = plan_.source_.channels();
    if (plan_.forward_) return weights_ + output * kTaps * inputs;
    auto* turned = reinterpret_cast<Element*>(plan_.turned_.in(workspace_, index_));
    const Element* from = weights_ + output;
    for (std::int64_t input = 0; input < inputs; ++input) {
      for (std::int64_t tap = kTaps; tap-- > 0; from += plan_.destination_.channels())
        turned[tap * inputs + input] = *from;
    }
    return turned;
  }

  // One of `parts` pieces of the block's weights.
  void prefetch_weights(const Block& block, std::int64_t part, std::int64_t parts) {
    const auto [filters, channels] = plan_.forward_ ? std::pair(block.outputs, block.inputs)
                                                    : std::pair(block.inputs, block.outputs);
    const std::int64_t tap = (plan_.forward_ ? plan_.source_ : plan_.destination_).channels();
    const Range rows = Range{filters.begin * kTaps, filters.end * kTaps}.part(part, parts);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      prefetches_.add(weights_ + row * tap + channels.begin, channels.size());
    }
  }

  // Each position fetches the shared operand of the next, and a part of what the transforms after
  // the block will read and write.
  void look_ahead(const Block& block, const Block* next, std::int64_t position) {
    prefetches_.clear();
    const std::int64_t ahead = (position + 1) % plan_.positions_;
    if (const Block* soon = ahead == 0 ? next : &block;
        soon != nullptr && !plan_.shared_stays_in_cache_) {
      if (by_tiles_ || packed_ != nullptr) {
        prefetches_.add(filters(*soon) + ahead * plan_.filter_stride(),
                        plan_.filter_stride() - kLineFloats);
      }
      if (!by_tiles_) {
        const float* first =
            patches(soon->tiles.begin) + ahead * plan_.patch_stride() + soon->inputs.begin;
        for (std::int64_t i = 0; i < soon->tiles.size(); ++i) {
          prefetches_.add(first + i * plan_.patch_row(), soon->inputs.size());
        }
      }
    }
    if (block.inputs.end == plan_.source_.channels()) {
      plan_.destination_.for_each_line(block.tiles.part(position, plan_.positions_), block.outputs,
                                       [&](const kernels::Rectangle& line) {
                                         prefetches_.add(destination_, sizeof(Element), line);
                                         if (epilogue_ != nullptr)
                                           prefetches_.add(*epilogue_, line);
                                       });
    }
    if (next != nullptr && !by_tiles_ && packed_ == nullptr)
      prefetch_weights(*next, position, plan_.positions_);
    if (next != nullptr && by_tiles_ && next->outputs.begin == 0) {
      plan_.source_.prefetch(source_, next->tiles.part(position, plan_.positions_), next->inputs,
                             prefetches_);
    }
    prefetches_.spread_over(divide_up(block.tiles.size(), kTileRows) * block.inputs.size());
  }

  void multiply(const Block& block, std::int64_t position) {
    const float* a =
        patches(block.tiles.begin) + position * plan_.patch_stride() + block.inputs.begin;
    float* c = plan_.products_.in(workspace_, index_) + position * plan_.product_stride();
    TileOperands tile{.a = a,
                      .a_rows = patch_rows_.data(),
                      .panel = filters(block) + position * plan_.filter_stride(),
                      .c = c,
                      .c_rows = product_rows_.data(),
                      .columns = block.outputs.size(),
                      .depth = block.inputs.size(),
                      .accumulates = block.inputs.begin > 0};
    for (std::int64_t left = block.tiles.size(); left > 0; left -= kTileRows) {
      tile.rows = std::min(left, kTileRows);
      plan_.tiles_.run(tile, prefetches_);
      tile.a = a += patch_rows_[kTileRows];
      tile.c = c += product_rows_[kTileRows];
    }
  }

  const Convolution& plan_;
  std::int64_t index_;
  bool by_tiles_;
  const Element* source_;
  const float* packed_;
  const Element* weights_;
  Element* destination_;
  void* workspace_;
  const kernels::BlockKernel* epilogue_;
  Offsets patch_rows_ = evenly_spaced(plan_.patch_row());
  Offsets product_rows_ = evenly_spaced(plan_.product_row());
  std::int64_t first_patch_ = 0;
  Prefetches prefetches_;
};

TiledImages source_of(const ConvolutionProblem& problem, std::int64_t tile_side) {
  const Dims& padding = problem.padding;
  if (problem.kind == ConvolutionKind::Forward) {
    return {problem.x,
            grid_over(problem.y, tile_side),
            patch_side(tile_side),
            {padding[0], padding[1]}};
  }
  return {problem.y,
          grid_over(problem.x, tile_side),
          patch_side(tile_side),
          {kWindow - 1 - padding[0], kWindow - 1 - padding[1]}};
}

TiledImages destination_of(const ConvolutionProblem& problem, std::int64_t tile_side) {
  const Shape& shape = problem.kind == ConvolutionKind::Forward ? problem.y : problem.x;
  return {shape, grid_over(shape, tile_side), tile_side, {0, 0}};
}

Convolution::Convolution(const ConvolutionProblem& problem, Variant variant, KernelCache& cache)
    : forward_(problem.kind == ConvolutionKind::Forward),
      dtype_(problem.dtype),
      constant_weights_(problem.constant_weights),
      split_(variant.split),
      tile_side_(variant.tile_side),
      positions_(positions_of(tile_side_) + kGuardPositions),
      source_(source_of(problem, tile_side_)),
      destination_(destination_of(problem, tile_side_)),
      transform_input_(Transform::Kind::Input, tile_side_, cache, dtype_),
      transform_filter_(Transform::Kind::Filter, tile_side_, cache, dtype_),
      transform_output_(Transform::Kind::Output, tile_side_, cache, dtype_),
      transpose_(find_transpose(bytes_of(dtype_), cache.processor())),
      tiles_(cache, /*a_transposed=*/false),
      direct_(tile_side_, cache, dtype_) {
  choose_blocks(cache.processor());
  if (problem.sizes_vary) tiles_.expect_any_size();
  share_out();
  const std::int64_t workers = std::ssize(shares_);
  const std::int64_t width = tiles_.width();
  const bool by_tiles = split_ == Split::Tiles;
  patches_ = by_tiles ? workspace_.add(block_tiles_ * patch_row(), workers)
                      : workspace_.add(source_.tiles() * patch_row());
  filters_ = workspace_.add(positions_ * filter_stride(),
                            by_tiles ? divide_up(destination_.channels(), width) : workers);
  products_ = workspace_.add(block_tiles_ * product_row(), workers);
  transposed_ = workspace_.add(forward_ ? kTaps * (width + 1) * kLineFloats : 0, workers);
  turned_ = workspace_.add(forward_ ? 0 : kTaps * source_.channels(), workers);
  zeros_ = workspace_.add(source_.channels(), workers);
  discarded_ = workspace_.add(width, workers);
}

void Convolution::choose_blocks(const Processor& processor) {
  const std::int64_t inputs = source_.channels();
  if (split_ == Split::Filters) {
    // Shorter runs of inputs keep the filters in L2; longer ones add to the products less often.
    block_tiles_ = even_block(source_.tiles(), kMostTiles, kTileRows);
    block_inputs_ =
        constant_weights_ ? inputs : even_block(inputs, block_tiles_ <= 32 ? 64 : 128, kLineFloats);
    return;
  }
  // Filters that stay in L2 leave room for few tiles. Those that do not need about 48 to hide
  // their fetching.
  shared_stays_in_cache_ =
      positions_ * inputs * destination_.channels() * kFloatBytes <= processor.l2_bytes / 2;
  block_tiles_ = even_block(source_.tiles(), shared_stays_in_cache_ ? 12 : 48, kTileRows);
  block_inputs_ = inputs;
}

void Convolution::share_out() {
  const std::int64_t width = tiles_.width();
  const Range tiles{0, source_.tiles()};
  const Range outputs{0, destination_.channels()};
  const std::int64_t threads = team_size();
  const std::int64_t output_parts =
      split_ == Split::Tiles ? 1 : std::min(threads, divide_up(outputs.end, width));
  const std::int64_t tile_parts = std::min(threads / output_parts, divide_up(tiles.end, kTileRows));
  for (std::int64_t worker = 0; worker < output_parts * tile_parts; ++worker) {
    const Range own_tiles = tiles.part(worker / output_parts, tile_parts, kTileRows);
    const Range own_outputs = outputs.part(worker % output_parts, output_parts, width);
    shares_.push_back(
        {own_tiles, own_outputs, even_block(own_tiles.size(), block_tiles_, kTileRows)});
    tiles_.prepare(own_tiles.size(), own_outputs.size());
  }
}

auto Convolution::after(const Share& share, const Block& block) const -> std::optional<Block> {
  const auto& [tiles, outputs, inputs] = block;
  if (inputs.end < source_.channels())
    return block_at(share, tiles.begin, outputs.begin, inputs.end);
  if (outputs.end < share.outputs.end) return block_at(share, tiles.begin, outputs.end, 0);
  if (tiles.end < share.tiles.end) return block_at(share, tiles.end, share.outputs.begin, 0);
  return std::nullopt;
}

void Convolution::on_all_workers(Stage stage, const kernels::ProductOperands& operands) const {
  parallel_ranges(std::ssize(shares_), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      dtype_ == DType::Float32 ? Worker<float>(*this, operands, i).run(stage)
                               : Worker<Half>(*this, operands, i).run(stage);
    }
  });
}

void Convolution::run(const kernels::ProductOperands& operands) const {
  on_all_workers(Stage::TransformShared, operands);
  on_all_workers(Stage::Convolve, operands);
}

kernels::Packing Convolution::packing() const {
  if (!constant_weights_) return {};
  return {
      format_text("Winograd {} panels of {} from {} {} by {}{}", tile_side_, tiles_.width(), dtype_,
                  destination_.channels(), source_.channels(), forward_ ? "" : " turned"),
      static_cast<std::size_t>(all_filters() * kFloatBytes +
                               weights() * static_cast<std::int64_t>(element_size(dtype_)))};
}

void Convolution::pack(const kernels::ProductOperands& operands) const {
  on_all_workers(Stage::Pack, operands);
}

}  // namespace

bool applies_to(const ConvolutionProblem& problem) {
  const Shape& w = problem.w;
  const Dims ones = {1, 1};
  const bool halves = is_half(problem.dtype) && problem.kind != ConvolutionKind::WeightGradient;
  return (problem.dtype == DType::Float32 || halves) && problem.groups == 1 &&
         problem.stride == ones && problem.dilation == ones && w[2] == kWindow && w[3] == kWindow &&
         w[0] % kLineFloats == 0 && w[1] % kLineFloats == 0;
}

std::string name_of(Variant variant) {
  return format_text("generated Winograd {0}x{0} by {1}", variant.tile_side,
                     variant.split == Split::Tiles ? "tiles" : "filters");
}

std::shared_ptr<const kernels::ProductCall> plan(const ConvolutionProblem& problem, Variant variant,
                                                 KernelCache& cache) {
  if (problem.kind == ConvolutionKind::WeightGradient)
    return plan_weight_gradient(problem, variant.split, cache);
  return std::make_shared<Convolution>(problem, variant, cache);
}

}  // namespace weft::cpu::winograd
