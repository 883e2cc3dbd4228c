#include "jit/cpu/products/depthwise.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "jit/cpu/products/convolution_axes.h"
#include "jit/cpu/products/depthwise_tile.h"
#include "jit/cpu/products/packing.h"
#include "jit/cpu/products/partial_sums.h"
#include "runtime/base/check.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu::depthwise {
namespace {

using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using kernels::ProductOperands;

// The most lines that a window may have: its height times its depth.
constexpr std::int64_t kMostLines = 256;

// Fetches an image, and what a block kernel touches with it, ahead of the tiles. They go through a
// few pixels channel by channel, which the processor does not see as a stream.
class Lookahead {
 public:
  // Nothing is fetched from the element `end` on.
  Lookahead(kernels::BlockKernel::Stream image, const kernels::BlockKernel* kernel,
            std::int64_t end)
      : image_(image), kernel_(kernel), end_(end) {}

  // The tiles are about to use the elements before this one.
  void pass(std::int64_t element) {
    // On Zen 5, a quarter of this is 1% slower over MobileNetV2's training step, and none 3%.
    constexpr std::int64_t kAhead = 8192;
    const Range fresh{std::max(fetched_, element), std::min(element + kAhead, end_)};
    if (fresh.empty()) return;
    fetched_ = fresh.end;
    if (image_.data != nullptr) fetch(image_, fresh);
    if (kernel_ == nullptr) return;
    for (const kernels::BlockKernel::Stream& stream : kernel_->prefetched) fetch(stream, fresh);
  }

 private:
  // GCC drops a call to a function that only prefetches.
  [[gnu::always_inline]] static void fetch(const kernels::BlockKernel::Stream& stream,
                                           Range elements) {
    const auto* data = static_cast<const char*>(stream.data);
    const std::int64_t end = elements.end * stream.element_bytes;
    for (std::int64_t at = elements.begin * stream.element_bytes; at < end; at += kLineBytes)
      __builtin_prefetch(data + at, /*rw=*/0, /*locality=*/2);
  }

  kernels::BlockKernel::Stream image_;
  const kernels::BlockKernel* kernel_;
  std::int64_t end_;
  std::int64_t fetched_ = 0;
};

// What the directions share: the tiles, and how workers go over them.
class TiledCall : public kernels::ProductCall {
 public:
  std::string name() const override { return "generated depthwise"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }

 protected:
  TiledCall(const ConvolutionProblem& problem, KernelCache& cache)
      : tile_(problem, cache),
        channels_(problem.groups),
        taps_(problem.w.numel() / channels_),
        bytes_(bytes_of(problem.dtype)),
        tiled_bytes_(bytes_of(problem.result_type())),
        transpose_(find_transpose(bytes_, cache.processor())),
        transposed_(problem.kind == ConvolutionKind::DataGradient),
        images_(problem.x[0]),
        axes_(spatial_axes(problem)) {
    if (transposed_) {
      for (ConvolutionAxis& axis : axes_) std::swap(axis.input, axis.output);
    }
    const ConvolutionAxis& line = axes_.back();
    // The data gradient's tiles all start where a window does.
    first_pixel_ = transposed_ ? -(line.padding % line.stride) : 0;
    tiles_in_line_ = divide_up(line.output - first_pixel_, tile_.width());
    tiles_in_image_ = axes_[0].output * axes_[1].output * tiles_in_line_;

    const auto cost = static_cast<double>(problem.y.numel() * taps_) +
                      kElementCost * static_cast<double>(problem.x.numel() + problem.y.numel());
    workers_ = std::min(workers_for(cost, team_size()), images_ * tiles_in_image_);
    // Workers take whole images, unless some would then have over an eighth more than others.
    shares_images_ = images_ % workers_ == 0 || images_ >= 8 * workers_;
  }

  std::int64_t workers() const { return workers_; }
  // Only when each worker has whole images does none read what another's prologue makes.
  bool takes_prologue() const { return shares_images_; }

  // One of the two images, with the kernel that makes it or follows it.
  struct Image {
    const void* data;  // Null if the visitor finds another place for each tile.
    const kernels::BlockKernel* kernel;
  };

  Range share_of(std::int64_t worker) const {
    return Range{0, images_ * tiles_in_image_}.part(worker, workers_,
                                                    shares_images_ ? tiles_in_image_ : 1);
  }
  std::int64_t line_elements() const { return axes_[2].output * channels_; }
  std::int64_t tiled_elements() const {
    return images_ * axes_[0].output * axes_[1].output * line_elements();
  }
  Range tiles_of(kernels::Band lines) const {
    return {lines.begin / line_elements() * tiles_in_line_,
            lines.end / line_elements() * tiles_in_line_};
  }

  // Whether the tiles go through the source in its order, and source_band() says how.
  bool reads_in_order() const {
    return !transposed_ && axes_[0].input == 1 && axes_[0].output == 1;
  }
  kernels::Band source_band(kernels::Band lines) const {
    const ConvolutionAxis& height = axes_[1];
    const auto source_line = [&](std::int64_t line, std::int64_t beyond) {
      const std::int64_t y = line % height.output * height.stride - height.padding + beyond;
      return line / height.output * height.input + std::clamp<std::int64_t>(y, 0, height.input);
    };
    const std::int64_t length = axes_[2].input * channels_;
    return {
        source_line(lines.begin / line_elements(), 0) * length,
        source_line(lines.end / line_elements() - 1, (height.window - 1) * height.dilation + 1) *
            length};
  }

  // Calls `visit(tile, pixels)` for each of `tiles`. `pixels` is its part of the tiled image.
  template <typename Visit>
  void for_each_tile(Range tiles, std::int64_t worker, Image tiled, Image source, bool looks_ahead,
                     const Visit& visit) const {
    const std::int64_t source_image = axes_[0].input * axes_[1].input * axes_[2].input;
    std::int64_t made = tiles.begin / tiles_in_image_ * source_image;
    const auto make_source = [&](std::int64_t end) {
      if (source.kernel == nullptr || end <= made) return;
      source.kernel->run(pixels_at({std::exchange(made, end), end}), worker);
    };
    Lookahead source_ahead({source.data, bytes_}, source.kernel,
                           looks_ahead ? images_ * source_image * channels_ : 0);
    Lookahead tiled_ahead({tiled.data, tiled_bytes_}, tiled.kernel,
                          looks_ahead ? tiled_elements() : 0);

    Lines lines;
    DepthwiseOperands tile{.source_lines = lines.source.data(),
                           .weight_lines = lines.weights.data(),
                           .channels = channels_};
    for_each_piece(tiles, tiles_in_line_, tiles_in_line_, [&](std::int64_t line, Range across) {
      find_lines(line, lines);
      tile.lines = lines.count;
      for (std::int64_t i = across.begin; i < across.end; ++i) {
        const std::int64_t first = first_pixel_ + i * tile_.width();
        const std::int64_t first_read = place(first, tile);
        const std::int64_t pixel = line * axes_[2].output + first;
        tile.source = shifted(source.data, first_read * channels_ * bytes_);
        tile.pixels = shifted(tiled.data, pixel * channels_ * tiled_bytes_);
        if (lines.count > 0 && !tile.read.empty()) {
          const std::int64_t end = lines.last + first_read + tile.read.end;
          source_ahead.pass(end * channels_);
          make_source(end);
        }
        tiled_ahead.pass((pixel + tile.own.end) * channels_);
        visit(tile, pixels_at({pixel + tile.own.begin, pixel + tile.own.end}));
      }
    });
    make_source(tiles.end / tiles_in_image_ * source_image);
  }

  DepthwiseTile tile_;
  std::int64_t channels_;
  std::int64_t taps_;
  std::int64_t bytes_;
  std::int64_t tiled_bytes_;
  Transpose transpose_;
  WorkspaceLayout workspace_;

 private:
  // As in DepthwiseOperands.
  struct Lines {
    std::array<std::int64_t, kMostLines> source;
    std::array<std::int64_t, kMostLines> weights;
    std::int64_t count = 0;
    std::int64_t last = 0;  // The pixel at which the last of them in memory starts.
  };

  kernels::Rectangle pixels_at(Range pixels) const {
    return {pixels.begin * channels_, pixels.size(), channels_, channels_};
  }

  // The place in the source that a tap joins with `position`, or -1.
  std::int64_t source_of(const ConvolutionAxis& axis, std::int64_t position,
                         std::int64_t tap) const {
    const std::int64_t shift = tap * axis.dilation - axis.padding;
    if (transposed_ && (position - shift) % axis.stride != 0) return -1;
    const std::int64_t at =
        transposed_ ? (position - shift) / axis.stride : position * axis.stride + shift;
    return at < axis.input ? at : -1;
  }

  void find_lines(std::int64_t line, Lines& lines) const {
    const auto& [depth, height, width] = axes_;
    const std::int64_t plane = line / height.output;
    const std::int64_t image = plane / depth.output;
    lines.count = lines.last = 0;
    for (std::int64_t i = 0; i < depth.window; ++i) {
      const std::int64_t z = source_of(depth, plane % depth.output, i);
      for (std::int64_t j = 0; z >= 0 && j < height.window; ++j) {
        const std::int64_t y = source_of(height, line % height.output, j);
        if (y < 0) continue;
        const std::int64_t pixel = ((image * depth.input + z) * height.input + y) * width.input;
        lines.last = std::max(lines.last, pixel);
        lines.source[lines.count] = pixel * channels_;
        lines.weights[lines.count++] = (i * height.window + j) * width.window * channels_;
      }
    }
  }

  // Sets the pixels of the tile that starts at `first` in its line. Returns the pixel of the source
  // from which the tile counts.
  std::int64_t place(std::int64_t first, DepthwiseOperands& tile) const {
    const auto& [source, tiled, window, stride, padding, dilation] = axes_.back();
    const std::int64_t reach = (window - 1) * dilation;
    tile.own = {std::max<std::int64_t>(0, -first), std::min(tile_.width(), tiled - first)};
    const std::int64_t last = first + tile.own.end - 1;
    const Range read = transposed_
                           ? Range{(first + padding - round_up(reach, stride)) / stride,
                                   (last + padding) / stride + 1}
                           : Range{first * stride - padding, last * stride - padding + reach + 1};
    tile.read = {std::max<std::int64_t>(0, -read.begin), std::min(read.end, source) - read.begin};
    return read.begin;
  }

  bool transposed_;
  std::int64_t images_;
  // In every direction, their output is the tiled image and their input is its source.
  std::array<ConvolutionAxis, 3> axes_;
  std::int64_t first_pixel_ = 0;
  std::int64_t tiles_in_line_ = 0;
  std::int64_t tiles_in_image_ = 0;
  std::int64_t workers_ = 1;
  bool shares_images_ = false;
};

// The forward direction, or the data gradient.
class Convolution final : public TiledCall, private kernels::Banded {
 public:
  Convolution(const ConvolutionProblem& problem, KernelCache& cache)
      : TiledCall(problem, cache),
        constant_weights_(problem.constant_weights),
        weights_(workspace_.add_bytes(taps_ * channels_ * bytes_, workers())),
        waiting_(workspace_.add_bytes(tile_.width() * channels_ * tiled_bytes_, workers())) {}

  kernels::BlockSupport block_support() const override {
    return {.epilogue = true,
            .summing_workers = workers(),
            .spares_result = true,
            .prologue = {takes_prologue(), false}};
  }
  const Banded* banded() const override { return this; }

  kernels::Packing packing() const override {
    if (!constant_weights_) return {};
    return {format_text("{} taps by {} channels of {} bytes", taps_, channels_, bytes_),
            static_cast<std::size_t>(taps_ * channels_ * bytes_)};
  }
  void pack(const ProductOperands& operands) const override {
    transpose_weights(operands.b, operands.out);
  }

  void run(const ProductOperands& operands) const override {
    parallel_ranges(workers(), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t worker = begin; worker < end; ++worker)
        convolve(operands, share_of(worker), worker, /*looks_ahead=*/true);
    });
  }

 private:
  Form form() const override {
    return {.elements = tiled_elements(),
            .unit = line_elements(),
            .shortest = line_elements(),
            .workers = workers(),
            .reads_bands = reads_in_order()};
  }
  kernels::Band operand_band(kernels::Band result) const override { return source_band(result); }
  void run_band(const kernels::Arguments& arguments, kernels::Band result,
                std::int64_t worker) const override {
    convolve(product_operands(arguments), tiles_of(result), worker, /*looks_ahead=*/false);
  }

  void convolve(const ProductOperands& operands, Range tiles, std::int64_t worker,
                bool looks_ahead) const {
    const void* weights =
        operands.packed != nullptr
            ? operands.packed
            : transpose_weights(operands.b, weights_.in(operands.workspace, worker));
    const kernels::BlockKernel* epilogue = operands.blocks.epilogue;
    const void* waiting = epilogue != nullptr && epilogue->consumes
                              ? waiting_.in(operands.workspace, worker)
                              : nullptr;
    const auto compute = [&](DepthwiseOperands& tile, const kernels::Rectangle& pixels) {
      tile.weights = weights;
      if (waiting != nullptr)
        tile.pixels = shifted(waiting, -tile.own.begin * channels_ * tiled_bytes_);
      tile_.run(tile);
      if (epilogue == nullptr) return;
      epilogue->run_on(
          waiting == nullptr ? nullptr : shifted(waiting, -pixels.first * tiled_bytes_), pixels,
          worker);
    };
    for_each_tile(tiles, worker, {waiting == nullptr ? operands.out : nullptr, epilogue},
                  {operands.a, operands.blocks.prologue[0]}, looks_ahead, compute);
  }

  // From [channel][tap] to [tap][channel]. Returns `to`.
  void* transpose_weights(const void* weights, void* to) const {
    transpose_(weights, taps_ * bytes_, channels_, taps_, to, channels_ * bytes_);
    return to;
  }

  bool constant_weights_;
  WorkspaceLayout::Region weights_;
  WorkspaceLayout::Region waiting_;  // In place of a result that the epilogue consumes: one tile.
};

// Each worker adds its tiles to weights of its own, and now and then moves those into float64.
class WeightGradient final : public TiledCall {
 public:
  WeightGradient(const ConvolutionProblem& problem, KernelCache& cache)
      : TiledCall(problem, cache),
        sum_(compute_type(problem.dtype)),
        count_(taps_ * channels_),
        add_workers_(DType::Float64, problem.dtype, cache),
        recent_(workspace_.add_bytes(count_ * bytes_of(sum_), workers())),
        totals_(workspace_.add_bytes(count_ * bytes_of(DType::Float64), workers())),
        rounded_(workspace_.add_bytes(count_ * bytes_)) {}

  kernels::BlockSupport block_support() const override {
    return {.prologue = {false, takes_prologue()}};
  }

  void run(const ProductOperands& operands) const override {
    parallel_ranges(workers(), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t worker = begin; worker < end; ++worker)
        sum_ == DType::Float64 ? add_tiles<double>(operands, worker)
                               : add_tiles<float>(operands, worker);
    });
    void* rounded = rounded_.in(operands.workspace);
    add_workers_.add_in_parallel(
        {totals_.in(operands.workspace), workers(), totals_.stride_bytes()}, count_, rounded);
    transpose_(rounded, channels_ * bytes_, taps_, channels_, operands.out, taps_ * bytes_);
  }

 private:
  // The error of a running sum grows with the number of its additions.
  static constexpr std::int64_t kMostAdditions = 128;

  template <typename Sum>
  void add_tiles(const ProductOperands& operands, std::int64_t worker) const {
    auto* recent = reinterpret_cast<Sum*>(recent_.bytes_in(operands.workspace, worker));
    auto* totals = reinterpret_cast<double*>(totals_.bytes_in(operands.workspace, worker));
    std::fill_n(recent, count_, Sum{0});
    std::fill_n(totals, count_, 0.0);
    const auto flush = [&, count = count_] {
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) totals[i] += std::exchange(recent[i], Sum{0});
    };
    std::int64_t additions = 0;
    for_each_tile(share_of(worker), worker, {operands.a, nullptr},
                  {operands.b, operands.blocks.prologue[1]}, /*looks_ahead=*/true,
                  [&](DepthwiseOperands& tile, const kernels::Rectangle& /*pixels*/) {
                    tile.weights = recent;
                    tile_.run(tile);
                    if (++additions % kMostAdditions == 0) flush();
                  });
    flush();
  }

  DType sum_;
  std::int64_t count_;
  PartialSums add_workers_;
  WorkspaceLayout::Region recent_;
  WorkspaceLayout::Region totals_;
  WorkspaceLayout::Region rounded_;
};

}  // namespace

bool applies_to(const ConvolutionProblem& problem) {
  const Shape& w = problem.w;
  return problem.groups > 1 && w[0] == problem.groups && w[1] == 1 &&
         w.back() <= DepthwiseTile::kWidestWindow &&
         problem.stride.back() <= DepthwiseTile::kLongestStride &&
         problem.padding.back() <= (w.back() - 1) * problem.dilation.back() &&
         w.numel() / w[0] / w.back() <= kMostLines;
}

std::shared_ptr<const kernels::ProductCall> plan(const ConvolutionProblem& problem,
                                                 KernelCache& cache) {
  if (problem.kind == ConvolutionKind::WeightGradient)
    return std::make_shared<WeightGradient>(problem, cache);
  return std::make_shared<Convolution>(problem, cache);
}

}  // namespace weft::cpu::depthwise
