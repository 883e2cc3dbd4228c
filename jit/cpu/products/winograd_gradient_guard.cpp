#include "jit/cpu/products/winograd_gradient_guard.h"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "jit/cpu/products/routine_builder.h"
#include "jit/cpu/products/winograd_guard.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu::winograd {
namespace {

using loop::Id;

// A bit for each channel of a group.
using Channels = std::uint64_t;
constexpr std::int64_t kLargestGroup = 64;

// Pixels are taken in rounds of a few runs. For each vector of filters, the pixels of dy that a
// round meets are copied into a panel, [run][row][column][lane], since where they lie they would
// share a few sets of L1. Those outside the image are zeros there.
constexpr std::int64_t kRunPixels = 8;
constexpr std::int64_t kRoundRuns = 4;
constexpr std::int64_t kRoundPixels = kRoundRuns * kRunPixels;
constexpr std::int64_t kPanelColumns = kRunPixels + kWindow - 1;
constexpr std::int64_t kPanelPixelsOfRun = kWindow * kPanelColumns;

// Where in the panel an element of x finds its dy for a tap, from where it does for the last.
constexpr std::int64_t place_of(std::int64_t tap) {
  const std::int64_t turned = kTaps - 1 - tap;
  return turned / kWindow * kPanelColumns + turned % kWindow;
}

// The sample is at most a quarter of the runs, and this many. A result that needs more has terms
// that are too small for it.
constexpr std::int64_t kMostSampleRuns = 256;

// The sample and the result itself can each be all of an element's terms, so they share the
// allowance. An error can be a whole rounding of the gross size, hence the eighth that is left.
constexpr float kSampleAllowance = allowance(DType::Float32) * 3 / 4;
constexpr float kResultAllowance = allowance(DType::Float32) / 8;

// Both kernels go over a list of one channel's elements, for one vector of filters.
enum class Work : std::uint8_t {
  SubtractTerms,  // to -= the allowance * the least, over taps, of the sum of |x| * panel
  AddProducts,    // to[tap] += the sum of x * panel
};

loop::Kernel write_kernel(const std::string& name, Work work, int lanes) {
  RoutineBuilder code(name);
  const int panel = code.input(DType::Float32, "panel");
  const int values = code.input(DType::Float32, "values");
  const int places = code.input(DType::UInt8, "places");
  const Id count = code.number("count");
  const int to = code.output(DType::Float32, "to");

  std::array<Id, kTaps> sums{};
  for (Id& sum : sums) sum = code.variable(code.zeros(DType::Float32, lanes));
  code.loop(code.index(0), count, code.index(1), 0, [&](Id i) {
    Id x = code.splat(code.load(values, i, 1, {}), lanes);
    if (work == Work::SubtractTerms) x = code.apply(loop::Opcode::Abs, {x});
    const Id first = code.times(code.convert(code.entry(places, i), DType::Int64), lanes);
    for (std::int64_t tap = 0; tap < kTaps; ++tap) {
      const Id dy = code.load(panel, code.plus(first, place_of(tap) * lanes), lanes, {});
      code.assign(sums[tap], code.add(code.read(sums[tap]), code.mul(x, dy)));
    }
  });

  for (Id& sum : sums) sum = code.read(sum);
  const auto add_to = [&](std::int64_t vector, Id value) {
    const Id offset = code.index(vector * lanes);
    code.store(to, offset, code.add(code.load(to, offset, lanes, {}), value), {});
  };
  if (work == Work::AddProducts) {
    for (std::int64_t tap = 0; tap < kTaps; ++tap) add_to(tap, sums[tap]);
  } else {
    Id least = sums[0];
    for (std::int64_t tap = 1; tap < kTaps; ++tap) least = lesser(code, least, sums[tap]);
    add_to(0, code.mul(least, code.literal(DType::Float32, -kSampleAllowance)));
  }
  return std::move(code).finish();
}

KernelFunction compile(const std::string& name, Work work, KernelCache& cache) {
  return cache.routine(name,
                       [&] { return write_kernel(name, work, cache.processor().float_lanes()); });
}

// Steps of the golden ratio spread any first few of `count` things evenly among them all.
std::int64_t spreading_stride(std::int64_t count) {
  auto stride = static_cast<std::int64_t>(static_cast<double>(count) / std::numbers::phi);
  while (std::gcd(stride, count) != 1) ++stride;
  return stride;
}

// What raises the largest of a few elements to about 2^-10, if it is below that.
float boost_for(const void* data, std::int64_t count) {
  constexpr std::int64_t kSamples = 64;
  const std::int64_t stride = spreading_stride(count);
  float largest = 0;
  for (std::int64_t i = 0; i < kSamples; ++i)
    largest = std::max(largest, std::abs(static_cast<const float*>(data)[i * stride % count]));
  return largest == 0 ? 1 : std::ldexp(1.0F, std::clamp(-std::ilogb(largest), 10, 136) - 10);
}

template <typename Visit>
void for_each_bit(std::uint64_t bits, const Visit& visit) {
  for (; bits != 0; bits &= bits - 1) visit(std::int64_t{std::countr_zero(bits)});
}

}  // namespace

// A channel's place in its group is its slot. A slot and a vector of filters are open until all of
// their elements are accepted.
class GradientGuard::Worker {
 public:
  Worker(const GradientGuard& plan, const kernels::ProductOperands& operands, std::int64_t index)
      : plan_(plan),
        lanes_(plan.lanes_),
        dy_(static_cast<const float*>(operands.a)),
        x_(static_cast<const float*>(operands.b)),
        dw_(static_cast<float*>(operands.out)),
        excess_(plan.excess_.in(operands.workspace)),
        sums_(plan.sums_.in(operands.workspace, index)),
        open_(reinterpret_cast<Channels*>(plan.open_.in(operands.workspace, index)),
              plan.dy_.channels / lanes_) {}

  void run(Range channels, Boosts boosts) {
    first_channel_ = channels.begin;
    open_all(channels.size(), boosts);
    for (std::int64_t run = 0; run < plan_.sample_runs_ && open_slots() != 0; run += kRoundRuns) {
      start_round(Range{0, plan_.sample_runs_}.block(run, kRoundRuns), plan_.sample_stride_);
      for (std::int64_t vector = 0; vector < std::ssize(open_); ++vector) subtract_terms(vector);
    }
    for_each_open([&](std::int64_t slot, std::int64_t vector) { subtract_results(slot, vector); });
    if (open_slots() != 0) compute_directly();
  }

 private:
  // Of x, with the first pixel of dy that it meets, which may lie outside.
  struct Run {
    const float* x;
    std::int64_t pixels;
    std::int64_t image;
    std::int64_t dy_row;
    std::int64_t dy_column;
  };

  // One channel's elements in a round, with where each finds its first pixel in the panel.
  struct List {
    std::array<float, kRoundPixels> values;
    std::array<std::uint8_t, kRoundPixels> places;
    std::int64_t count;
  };

  Channels open_slots() const {
    return std::reduce(open_.begin(), open_.end(), Channels{0}, std::bit_or());
  }
  float* excess(std::int64_t slot, std::int64_t vector) const {
    return excess_ + (first_channel_ + slot) * plan_.dy_.channels + vector * lanes_;
  }
  float* sums(std::int64_t slot, std::int64_t vector) const {
    return sums_ + (vector * plan_.group_ + slot) * kTaps * lanes_;
  }

  // A bit for each lane whose excess is positive or NaN.
  std::uint64_t rejected_lanes(std::int64_t slot, std::int64_t vector) const {
    const float* left = excess(slot, vector);
    std::uint64_t lanes = 0;
    for (std::int64_t i = 0; i < lanes_; i += 4) {
      const __m128 rejected = _mm_cmpnle_ps(_mm_loadu_ps(left + i), _mm_setzero_ps());
      lanes |= static_cast<std::uint64_t>(_mm_movemask_ps(rejected)) << i;
    }
    return lanes;
  }

  // The slot's bit, or none.
  Channels still_open(std::int64_t slot, std::int64_t vector) const {
    return static_cast<Channels>(rejected_lanes(slot, vector) != 0) << slot;
  }

  void open_all(std::int64_t slots, Boosts boosts) {
    const float for_x = 1 / boosts.x;
    const float for_dy = 1 / boosts.dy;
    float* const end = excess(slots, 0);
    for (float* square = excess(0, 0); square < end; square += 4)
      _mm_storeu_ps(square, _mm_sqrt_ps(_mm_loadu_ps(square)) * for_x * for_dy);
    std::ranges::fill(open_, 0);
    for (std::int64_t slot = 0; slot < slots; ++slot) {
      for (std::int64_t vector = 0; vector < std::ssize(open_); ++vector)
        open_[vector] |= still_open(slot, vector);
    }
    with_zeros_ = 0;
  }

  Run run_at(std::int64_t number) const {
    const Images& x = plan_.x_;
    const std::int64_t line = number / plan_.runs_in_row_;
    const std::int64_t column = number % plan_.runs_in_row_ * kRunPixels;
    return {x_ + (line * x.width + column) * x.channels + first_channel_,
            std::min(kRunPixels, x.width - column), line / x.height,
            line % x.height + plan_.row_padding_ - (kWindow - 1),
            column + plan_.column_padding_ - (kWindow - 1)};
  }

  void find_dy_pixels(const Run& run, std::span<const float*> pixels) const {
    const Images& dy = plan_.dy_;
    auto next = pixels.begin();
    for (std::int64_t row = run.dy_row; row < run.dy_row + kWindow; ++row) {
      const std::int64_t width = row >= 0 && row < dy.height ? dy.width : 0;
      const std::int64_t first = (run.image * dy.height + row) * dy.width;
      for (std::int64_t column = run.dy_column; column < run.dy_column + kPanelColumns; ++column)
        *next++ = column >= 0 && column < width ? dy_ + (first + column) * dy.channels : nullptr;
    }
  }

  // Lists the open channels' elements in the runs whose numbers are these times `stride`.
  void start_round(Range steps, std::int64_t stride) {
    const Channels open = open_slots();
    for_each_bit(open, [&](std::int64_t slot) { lists_[slot].count = 0; });
    listed_.fill(0);
    for (std::int64_t i = 0; i < steps.size(); ++i) {
      runs_[i] = run_at((steps.begin + i) * stride % plan_.runs_);
      for_each_bit(open, [&](std::int64_t slot) { list(slot, i); });
      if (listed_[i] != 0) find_dy_pixels(runs_[i], dy_pixels_[i]);
      prefetch_x(run_at((steps.begin + i + 2 * kRoundRuns) * stride % plan_.runs_), open);
    }
    // Filling a panel takes too many instructions for each line to overlap its own misses.
    for (std::int64_t vector = 0; vector < std::ssize(open_); ++vector) {
      for (std::int64_t i = 0; i < steps.size(); ++i) {
        if ((listed_[i] & open_[vector]) == 0) continue;
        for (const float* pixel : dy_pixels_[i]) {
          if (pixel != nullptr) _mm_prefetch(pixel + vector * lanes_, _MM_HINT_T1);
        }
      }
    }
  }

  void prefetch_x(const Run& run, Channels slots) const {
    for (std::int64_t first = 0; first < kLargestGroup; first += kLineFloats) {
      if ((slots >> first) % (1 << kLineFloats) == 0) continue;
      for (std::int64_t i = 0; i < run.pixels; ++i)
        _mm_prefetch(run.x + i * plan_.x_.channels + first, _MM_HINT_T0);
    }
  }

  // Without a branch, which the zeros after a ReLU would make unpredictable.
  void list(std::int64_t slot, std::int64_t run) {
    List& list = lists_[slot];
    const std::int64_t stride = plan_.x_.channels;
    const std::int64_t pixels = runs_[run].pixels;
    const float* from = runs_[run].x + slot;
    const auto keeps_zeros = static_cast<std::uint32_t>(with_zeros_ >> slot & 1);
    std::int64_t count = list.count;
    for (std::int64_t i = 0; i < pixels; ++i, from += stride) {
      const float value = *from;
      list.values[count] = value;
      list.places[count] = static_cast<std::uint8_t>(run * kPanelPixelsOfRun + i);
      count += (std::bit_cast<std::uint32_t>(value) << 1 | keeps_zeros) != 0 ? 1 : 0;
    }
    listed_[run] |= static_cast<Channels>(count > list.count) << slot;
    list.count = count;
  }

  // Keeps the bits of `mask`. Returns the open slots that have anything listed.
  Channels fill_panel(std::int64_t vector, int mask) {
    static constexpr std::array<float, kLineFloats> kZeros{};
    const __m128 kept = _mm_castsi128_ps(_mm_set1_epi32(mask));
    const std::int64_t lanes = lanes_;
    Channels listed = 0;
    for (std::int64_t run = 0; run < kRoundRuns; ++run) {
      if ((listed_[run] & open_[vector]) == 0) continue;
      listed |= listed_[run] & open_[vector];
      float* to = &panel_[run * kPanelPixelsOfRun * lanes];
      for (const float* pixel : dy_pixels_[run]) {
        const float* from = pixel == nullptr ? kZeros.data() : pixel + vector * lanes;
#pragma GCC unroll 4
        for (std::int64_t i = 0; i < kLineFloats; i += 4) {
          if (i < lanes) _mm_store_ps(to + i, _mm_and_ps(_mm_loadu_ps(from + i), kept));
        }
        to += lanes;
      }
    }
    return listed;
  }

  void call(KernelFunction kernel, const List& list, float* to) const {
    call_routine(kernel, 1, panel_.data(), list.values.data(), list.places.data(), list.count, to);
  }

  void subtract_terms(std::int64_t vector) {
    const Channels listed = fill_panel(vector, /*mask=*/INT32_MAX);
    for_each_bit(listed, [&](std::int64_t slot) {
      call(plan_.subtract_terms_, lists_[slot], excess(slot, vector));
    });
    Channels open = open_[vector] & ~listed;
    for_each_bit(listed, [&](std::int64_t slot) { open |= still_open(slot, vector); });
    open_[vector] = open;
  }

  template <typename Visit>
  void for_each_open(const Visit& visit) const {
    for (std::int64_t vector = 0; vector < std::ssize(open_); ++vector)
      for_each_bit(open_[vector], [&](std::int64_t slot) { visit(slot, vector); });
  }

  // A sum is no larger than its terms. That settles most channels whose few terms the sample
  // missed.
  void subtract_results(std::int64_t slot, std::int64_t vector) {
    const std::int64_t row = plan_.x_.channels;
    for_each_bit(rejected_lanes(slot, vector), [&](std::int64_t lane) {
      const float* taps = dw_ + (vector * lanes_ + lane) * kTaps * row + first_channel_ + slot;
      float least = std::abs(taps[0]);
      for (std::int64_t tap = 1; tap < kTaps; ++tap)
        least = std::min(least, std::abs(taps[tap * row]));
      excess(slot, vector)[lane] -= least * kResultAllowance;
    });
    open_[vector] &= ~(Channels{1} << slot) | still_open(slot, vector);
  }

  void compute_directly() {
    for_each_open([&](std::int64_t slot, std::int64_t vector) {
      std::fill_n(sums(slot, vector), kTaps * lanes_, 0.0F);
      // A zero of x adds nothing, unless it meets an infinity or a NaN.
      const auto is_bounded = [](float left) { return left < INFINITY; };
      if (!std::all_of(excess(slot, vector), excess(slot, vector + 1), is_bounded))
        with_zeros_ |= Channels{1} << slot;
    });
    for (std::int64_t run = 0; run < plan_.runs_; run += kRoundRuns) {
      start_round(Range{0, plan_.runs_}.block(run, kRoundRuns), /*stride=*/1);
      for_each_bit(with_zeros_, [&](std::int64_t slot) { keep_from_padding(slot); });
      for (std::int64_t vector = 0; vector < std::ssize(open_); ++vector) {
        for_each_bit(fill_panel(vector, /*mask=*/-1), [&](std::int64_t slot) {
          call(plan_.add_products_, lists_[slot], sums(slot, vector));
        });
      }
    }
    for (std::int64_t vector = 0; vector < std::ssize(open_); ++vector) store_sums(vector);
  }

  // A row of the result at a time, since the slots share its lines.
  void store_sums(std::int64_t vector) {
    std::array<Channels, kLineFloats> rejected{};
    for_each_bit(open_[vector], [&](std::int64_t slot) {
      for_each_bit(rejected_lanes(slot, vector),
                   [&](std::int64_t lane) { rejected[lane] |= Channels{1} << slot; });
    });
    const std::int64_t row = plan_.x_.channels;
    for (std::int64_t lane = 0; lane < lanes_; ++lane) {
      float* to = dw_ + (vector * lanes_ + lane) * kTaps * row + first_channel_;
      for_each_bit(rejected[lane], [&](std::int64_t slot) {
        const float* from = sums(slot, vector) + lane;
        for (std::int64_t tap = 0; tap < kTaps; ++tap) to[tap * row + slot] = from[tap * lanes_];
      });
    }
  }

  // An infinity or a NaN must not meet the panel's zeros, so at the edge it is taken off the list.
  void keep_from_padding(std::int64_t slot) {
    List& list = lists_[slot];
    for (std::int64_t i = list.count; i-- > 0;) {
      if (std::isfinite(list.values[i])) continue;
      const float* const* first =
          &dy_pixels_[list.places[i] / kPanelPixelsOfRun][list.places[i] % kPanelPixelsOfRun];
      if (first[0] != nullptr && first[place_of(0)] != nullptr) continue;
      for (std::int64_t tap = 0; tap < kTaps; ++tap) {
        if (const float* dy = first[place_of(tap)]) add_products(list.values[i], dy, slot, tap);
      }
      --list.count;
      list.values[i] = list.values[list.count];
      list.places[i] = list.places[list.count];
    }
  }

  // All of the slot's vectors are open, since its gross size is not finite.
  void add_products(float x, const float* dy, std::int64_t slot, std::int64_t tap) {
    for (std::int64_t vector = 0; vector < std::ssize(open_); ++vector) {
      float* to = sums(slot, vector) + tap * lanes_;
      for (std::int64_t i = 0; i < lanes_; i += 4, dy += 4)
        _mm_storeu_ps(to + i, _mm_loadu_ps(to + i) + _mm_loadu_ps(dy) * x);
    }
  }

  const GradientGuard& plan_;
  std::int64_t lanes_;
  const float* dy_;
  const float* x_;
  float* dw_;
  float* excess_;
  float* sums_;
  std::span<Channels> open_;  // For each vector.
  std::int64_t first_channel_ = 0;
  Channels with_zeros_ = 0;

  // The round.
  std::array<Run, kRoundRuns> runs_;
  std::array<std::array<const float*, kPanelPixelsOfRun>, kRoundRuns> dy_pixels_;  // Null outside.
  std::array<Channels, kRoundRuns> listed_;
  std::array<List, kLargestGroup> lists_;
  alignas(64) std::array<float, kRoundRuns * kPanelPixelsOfRun * kLineFloats> panel_;
};

GradientGuard::GradientGuard(const kernels::ConvolutionProblem& problem, std::int64_t tiles,
                             KernelCache& cache, WorkspaceLayout& workspace)
    : images_(problem.x[0]),
      x_{problem.x[1], problem.x[2], problem.x[3]},
      dy_{problem.y[1], problem.y[2], problem.y[3]},
      row_padding_(problem.padding[0]),
      column_padding_(problem.padding[1]),
      runs_in_row_(divide_up(x_.width, kRunPixels)),
      runs_(problem.x[0] * x_.height * runs_in_row_),
      sample_runs_(std::min(runs_ / 4, kMostSampleRuns)),
      sample_stride_(spreading_stride(runs_)),
      lanes_(cache.processor().float_lanes()),
      group_(std::min(divide_up(x_.channels, std::int64_t{team_size()}), kLargestGroup)),
      workers_(std::min<std::int64_t>(team_size(), divide_up(x_.channels, group_))),
      multiply_sizes_({x_.channels,
                       dy_.channels,
                       tiles,
                       {x_.channels, /*transposed=*/true},
                       {dy_.channels},
                       {dy_.channels}},
                      team_size(), cache),
      subtract_terms_(compile("winograd_gradient_terms", Work::SubtractTerms, cache)),
      add_products_(compile("winograd_gradient_direct", Work::AddProducts, cache)),
      x_sizes_(workspace.add(tiles * x_.channels)),
      dy_sizes_(workspace.add(tiles * dy_.channels)),
      excess_(workspace.add(x_.channels * dy_.channels)),
      gemm_workspace_(workspace.add(static_cast<std::int64_t>(multiply_sizes_.workspace_bytes()) /
                                    kFloatBytes)),
      open_(workspace.add(dy_.channels / lanes_ * std::int64_t{sizeof(Channels)} / kFloatBytes,
                          workers_)),
      sums_(workspace.add(group_ * kTaps * dy_.channels, workers_)) {}

GradientGuard::Boosts GradientGuard::choose_boosts(const kernels::ProductOperands& operands) const {
  const auto count = [this](const Images& each) {
    return images_ * each.channels * each.height * each.width;
  };
  return {boost_for(operands.b, count(x_)), boost_for(operands.a, count(dy_))};
}

void GradientGuard::run(const kernels::ProductOperands& operands, Boosts boosts) const {
  void* workspace = operands.workspace;
  multiply_sizes_.run({x_sizes(workspace), dy_sizes(workspace), excess_.in(workspace),
                       gemm_workspace_.in(workspace)});
  // Groups differ widely in cost, so each worker takes the next instead of its own range.
  std::atomic<std::int64_t> next = 0;
  parallel_ranges(workers_, [&](std::int64_t index, std::int64_t /*end*/) {
    Worker worker(*this, operands, index);
    const Range all{0, x_.channels};
    for (std::int64_t first = next.fetch_add(group_); first < all.end;
         first = next.fetch_add(group_))
      worker.run(all.block(first, group_), boosts);
  });
}

}  // namespace weft::cpu::winograd
