#include "jit/cpu/products/depthwise_tile.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "jit/cpu/products/format.h"
#include "jit/cpu/products/routine_builder.h"
#include "runtime/base/check.h"

namespace weft::cpu {
namespace {

using kernels::ConvolutionKind;
using loop::Id;

struct TileShape {
  ConvolutionKind kind;
  DType dtype;
  std::int64_t window;
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t width;
  DType result;
  bool ragged;  // The channels are not whole vectors.

  std::int64_t reach() const { return (window - 1) * dilation; }
  std::string name() const {
    return format_text("depthwise_{}_{}_to_{}_window{}_stride{}_dilation{}{}",
                       static_cast<int>(kind), dtype, result, window, stride, dilation,
                       ragged ? "_ragged" : "");
  }
};

// A multiply-add: of one of the tile's pixels, one tap, and one pixel of the source.
struct Term {
  std::int64_t pixel;
  std::int64_t tap;
};

// The terms of some taps, by the pixel of the source. That counts from the first pixel that the
// window reaches, or for the data gradient could reach.
std::map<std::int64_t, std::vector<Term>> terms_of(const TileShape& shape, Range taps) {
  const std::int64_t reach = round_up(shape.reach(), shape.stride);
  std::map<std::int64_t, std::vector<Term>> terms;
  for (std::int64_t pixel = 0; pixel < shape.width; ++pixel) {
    for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
      if (shape.kind != ConvolutionKind::DataGradient) {
        terms[pixel * shape.stride + tap * shape.dilation].push_back({pixel, tap});
      } else if (const std::int64_t at = pixel + reach - tap * shape.dilation;
                 at % shape.stride == 0) {
        terms[at / shape.stride].push_back({pixel, tap});
      }
    }
  }
  return terms;
}

// Half of the registers hold the tile's pixels, and the rest some taps. Each pixel of the source is
// loaded once for all of its terms, behind a branch that skips padding. The branches cost nothing
// beside the multiply-adds, so one kernel serves the edges too, and every size.
class TileWriter {
 public:
  TileWriter(const TileShape& shape, const Processor& processor)
      : shape_(shape),
        sum_(compute_type(shape.dtype)),
        lanes_(processor.vector_bytes / static_cast<int>(bytes_of(sum_))),
        spare_registers_(processor.vector_registers * 3 / 8),
        code_(shape.name()) {}

  loop::Kernel write() && {
    const auto body = [&](Id channel, std::optional<Id> mask) {
      channel_ = channel;
      mask_ = mask;
      of_weights_ ? add_to_weights() : convolve();
    };
    if (shape_.ragged) {
      code_.for_each_vector(channels_, lanes_, body);
    } else {
      code_.loop(code_.index(0), channels_, code_.index(lanes_), 0,
                 [&](Id channel) { body(channel, std::nullopt); });
    }
    return std::move(code_).finish();
  }

 private:
  void convolve() {
    const std::vector<Id> sums = zeroed_variables(shape_.width);
    for_each_run_of_taps([&](Id source, Id weights, Range taps) {
      std::vector<Id> loaded;
      for (std::int64_t tap = taps.begin; tap < taps.end; ++tap)
        loaded.push_back(load(weights_, weights, tap));
      for_each_term(source, taps, [&](const Term& term, Id value) {
        add_product(sums[term.pixel], value, loaded[term.tap - taps.begin]);
      });
    });
    for_each_own_pixel([&](std::int64_t pixel) {
      code_.store(pixels_, offset(code_.index(0), pixel),
                  code_.convert(code_.read(sums[pixel]), shape_.result), mask_);
    });
  }

  void add_to_weights() {
    const std::vector<Id> pixels = zeroed_variables(shape_.width);
    for_each_own_pixel([&](std::int64_t pixel) {
      code_.assign(pixels[pixel], load(pixels_, code_.index(0), pixel));
    });
    for_each_run_of_taps([&](Id source, Id weights, Range taps) {
      // A few taps have several sums each, which hides the latency of the additions.
      const std::int64_t copies = std::min<std::int64_t>(spare_registers_ / taps.size(), 3);
      const std::vector<Id> sums = zeroed_variables(taps.size() * copies);
      for_each_term(source, taps, [&](const Term& term, Id value) {
        add_product(sums[(term.tap - taps.begin) * copies + term.pixel % copies], value,
                    code_.read(pixels[term.pixel]));
      });
      for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
        Id total = load(weights_, weights, tap);
        for (std::int64_t copy = 0; copy < copies; ++copy)
          total = code_.add(total, code_.read(sums[(tap - taps.begin) * copies + copy]));
        code_.store(weights_, offset(weights, tap), total, mask_);
      }
    });
  }

  std::vector<Id> zeroed_variables(std::int64_t count) {
    std::vector<Id> variables(count);
    for (Id& variable : variables) variable = code_.variable(code_.zeros(sum_, lanes_));
    return variables;
  }

  void add_product(Id sum, Id a, Id b) {
    code_.assign(sum, code_.add(code_.read(sum), code_.mul(a, b)));
  }

  // Of these channels of a line's pixel, or of its tap.
  Id offset(Id line, std::int64_t position) {
    return code_.add(code_.add(line, channel_), code_.times(channels_, position));
  }

  Id load(int pointer, Id line, std::int64_t position) {
    return code_.convert(code_.load(pointer, offset(line, position), lanes_, mask_), sum_);
  }

  // `begin` is at most `latest_begin`.
  void when_within(std::int64_t position, Id begin, std::int64_t latest_begin, Id end,
                   const std::function<void()>& body) {
    const Id at = code_.index(position);
    const auto before_end = [&] { code_.when(code_.less(at, end), body, /*is_likely=*/true); };
    if (position >= latest_begin) return before_end();
    code_.when(code_.apply(loop::Opcode::LessEqual, {begin, at}), before_end, /*is_likely=*/true);
  }

  void for_each_own_pixel(const std::function<void(std::int64_t)>& body) {
    const std::int64_t latest =
        shape_.kind == ConvolutionKind::DataGradient ? shape_.stride - 1 : 0;
    for (std::int64_t pixel = 0; pixel < shape_.width; ++pixel)
      when_within(pixel, first_own_, latest, end_own_, [&] { body(pixel); });
  }

  // For each line, with where its source and its weights are.
  void for_each_run_of_taps(const std::function<void(Id, Id, Range)>& body) {
    code_.loop(code_.index(0), lines_, code_.index(1), 0, [&](Id line) {
      const std::int64_t run = even_block(shape_.window, spare_registers_, 1);
      for (std::int64_t tap = 0; tap < shape_.window; tap += run) {
        body(code_.entry(source_lines_, line), code_.entry(weight_lines_, line),
             Range{0, shape_.window}.block(tap, run));
      }
    });
  }

  void for_each_term(Id line, Range taps, const std::function<void(const Term&, Id)>& body) {
    for (const auto& [pixel, terms] : terms_of(shape_, taps)) {
      when_within(pixel, first_read_, shape_.reach(), end_read_, [&] {
        const Id value = load(source_, line, pixel);
        for (const Term& term : terms) body(term, value);
      });
    }
  }

  TileShape shape_;
  bool of_weights_ = shape_.kind == ConvolutionKind::WeightGradient;
  DType sum_;
  int lanes_;
  std::int64_t spare_registers_;
  RoutineBuilder code_;
  Id channel_ = 0;
  std::optional<Id> mask_;

  // The parameters, in the order of DepthwiseOperands.
  int source_ = code_.input(shape_.dtype, "source");
  int pixels_ =
      of_weights_ ? code_.input(shape_.dtype, "pixels") : code_.output(shape_.result, "pixels");
  int weights_ = of_weights_ ? code_.output(sum_, "weights") : code_.input(shape_.dtype, "weights");
  int source_lines_ = code_.table("source_lines");
  int weight_lines_ = code_.table("weight_lines");
  Id lines_ = code_.number("lines");
  Id channels_ = code_.number("channels");
  Id first_own_ = code_.number("first_own");
  Id end_own_ = code_.number("end_own");
  Id first_read_ = code_.number("first_read");
  Id end_read_ = code_.number("end_read");
};

}  // namespace

DepthwiseTile::DepthwiseTile(const kernels::ConvolutionProblem& problem, KernelCache& cache)
    : width_(cache.processor().vector_registers / 2) {
  const Processor& processor = cache.processor();
  const std::int64_t stride = problem.stride.back();
  if (problem.kind == ConvolutionKind::DataGradient) width_ -= width_ % stride;
  const std::int64_t row_bytes = problem.groups * bytes_of(compute_type(problem.dtype));
  const TileShape shape{.kind = problem.kind,
                        .dtype = problem.dtype,
                        .window = problem.w.back(),
                        .stride = stride,
                        .dilation = problem.dilation.back(),
                        .width = width_,
                        .result = problem.result_type(),
                        .ragged = row_bytes % processor.vector_bytes != 0};
  function_ = cache.routine(shape.name(), [&] { return TileWriter(shape, processor).write(); });
}

}  // namespace weft::cpu
