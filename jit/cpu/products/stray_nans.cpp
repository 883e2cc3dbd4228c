#include "jit/cpu/products/stray_nans.h"

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include "jit/cpu/products/format.h"
#include "jit/cpu/products/matrix.h"
#include "kernels/problem_sizes.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/memory/memory.h"

namespace weft::cpu {
namespace {

using kernels::ConvolutionProblem;
using kernels::ProductCall;
using kernels::ProductOperands;

// `Bits` is the unsigned integer as wide as an element.
template <typename Bits>
class WeightGradient final : public ProductCall {
 public:
  WeightGradient(std::shared_ptr<const ProductCall> call, const ConvolutionProblem& problem)
      : call_(std::move(call)),
        problem_(problem),
        infinity_(static_cast<Bits>(infinity_bits(problem.dtype))),
        filters_(problem.w[0]),
        depth_(problem.w[1]),
        taps_(problem.w.numel() / filters_ / depth_) {}

  std::string name() const override { return call_->name(); }
  std::size_t workspace_bytes() const override { return call_->workspace_bytes(); }
  std::size_t spare_bytes() const override { return call_->spare_bytes(); }
  std::shared_ptr<const void> retain() const override { return call_->retain(); }
  // An epilogue must not see stray NaNs, so a run that has one first checks that the operands are
  // finite. That pays only where the operands are much smaller than the result.
  kernels::BlockSupport block_support() const override {
    const kernels::BlockSupport support = call_->block_support();
    if (problem_.x.numel() + problem_.y.numel() > problem_.w.numel() / 4)
      return {.prologue = support.prologue};
    return {.epilogue = support.epilogue};
  }

  void run(const ProductOperands& operands) const override {
    const kernels::BlockKernel* epilogue = operands.blocks.epilogue;
    if (epilogue == nullptr) return run_and_mend(operands);
    if (all_finite(operands.a, problem_.y.numel()) && all_finite(operands.b, problem_.x.numel()))
      return call_->run(operands);
    ProductOperands alone = operands;
    alone.blocks = {};
    run_and_mend(alone);
    epilogue->run({.columns = problem_.w.numel()}, 0);
  }

 private:
  void run_and_mend(const ProductOperands& operands) const {
    call_->run(operands);
    if (!may_have_strays(static_cast<const Bits*>(operands.out))) return;
    // A program must not fail once it has begun to write.
    try {
      replace_strays(operands);
    } catch (const std::exception& error) {
      log_warning(
          format_text("a weight gradient keeps NaNs that came from padding: {}", error.what()));
    }
  }

  bool all_finite(const void* data, std::int64_t count) const {
    const auto* values = static_cast<const Bits*>(data);
    Bits largest = 0;
#pragma omp simd reduction(max : largest)
    for (std::int64_t i = 0; i < count; ++i) largest = std::max(largest, magnitude(values[i]));
    return is_finite(largest);
  }

  static Bits magnitude(Bits bits) { return static_cast<Bits>(bits << 1) >> 1; }
  bool is_nan(Bits bits) const { return magnitude(bits) > infinity_; }
  bool is_finite(Bits bits) const { return magnitude(bits) < infinity_; }

  // A stray NaN from dy reaches every channel of its filter, and one from x every filter of its
  // group. So it is enough to look at each filter's first channel, and each group's first filter.
  bool may_have_strays(const Bits* dw) const {
    const std::int64_t group = filters_ / problem_.groups;
    bool found = false;
    for (std::int64_t filter = 0; filter < filters_; ++filter) {
      const std::int64_t step = filter % group == 0 ? 1 : depth_;
      for (std::int64_t i = 0; i < taps_ * depth_; i += step)
        found |= is_nan(dw[filter * taps_ * depth_ + i]);
    }
    return found;
  }

  // For each tap, which channels of x, and then which of dy, have a term there that is not finite.
  std::vector<std::uint8_t> find_tainted(const Bits* dy, const Bits* x) const {
    constexpr std::int64_t kPadding = -1;
    const std::int64_t channels = problem_.x[1];
    std::vector<std::uint8_t> tainted(taps_ * (channels + filters_));
    std::vector<std::int64_t> offsets(problem_.y.numel() / filters_);
    const auto mark = [&](const Bits* values, std::int64_t count, std::uint8_t* marks) {
      for (std::int64_t i = 0; i < count; ++i) marks[i] |= is_finite(values[i]) ? 0 : 1;
    };
    for (std::int64_t tap = 0; tap < taps_; ++tap) {
      Patches(problem_).find_rows(0, {0, std::ssize(offsets)}, tap * depth_, kPadding,
                                  offsets.data());
      std::uint8_t* marks = &tainted[tap * (channels + filters_)];
      for (std::int64_t pixel = 0; pixel < std::ssize(offsets); ++pixel) {
        if (offsets[pixel] == kPadding) continue;
        mark(x + offsets[pixel], channels, marks);
        mark(dy + pixel * filters_, filters_, marks + channels);
      }
    }
    return tainted;
  }

  void copy_finite(const void* from, const Buffer& to) const {
    const auto* values = static_cast<const Bits*>(from);
    std::transform(values, values + to.bytes() / sizeof(Bits), static_cast<Bits*>(to.data()),
                   [&](Bits bits) { return is_finite(bits) ? bits : Bits{0}; });
  }

  // A NaN is a stray if all of its own terms are finite. Its right value comes from a second run,
  // on copies of the operands that have zeros for whatever is not finite.
  void replace_strays(ProductOperands operands) const {
    auto* dw = static_cast<Bits*>(operands.out);
    const std::vector<std::uint8_t> tainted =
        find_tainted(static_cast<const Bits*>(operands.a), static_cast<const Bits*>(operands.b));
    const std::int64_t channels = problem_.x[1];
    std::vector<std::int64_t> strays;
    for (std::int64_t row = 0; row < filters_ * taps_; ++row) {
      const std::int64_t filter = row / taps_;
      const std::uint8_t* marks = &tainted[row % taps_ * (channels + filters_)];
      if (marks[channels + filter] != 0) continue;
      marks += filter / (filters_ / problem_.groups) * depth_;
      for (std::int64_t i = 0; i < depth_; ++i) {
        if (marks[i] == 0 && is_nan(dw[row * depth_ + i])) strays.push_back(row * depth_ + i);
      }
    }
    if (strays.empty()) return;

    const kernels::OperandSizes sizes = kernels::operand_sizes(problem_);
    const Buffer dy(Device::cpu(), sizes[0] * sizeof(Bits));
    const Buffer x(Device::cpu(), sizes[1] * sizeof(Bits));
    const Buffer again(Device::cpu(), sizes[2] * sizeof(Bits));
    copy_finite(std::exchange(operands.a, dy.data()), dy);
    copy_finite(std::exchange(operands.b, x.data()), x);
    operands.out = again.data();
    operands.blocks = {};
    call_->run(operands);
    for (const std::int64_t i : strays) dw[i] = static_cast<const Bits*>(again.data())[i];
  }

  std::shared_ptr<const ProductCall> call_;
  ConvolutionProblem problem_;
  Bits infinity_;
  std::int64_t filters_;
  std::int64_t depth_;  // A filter's channels.
  std::int64_t taps_;
};

}  // namespace

std::shared_ptr<const ProductCall> without_stray_nans(std::shared_ptr<const ProductCall> call,
                                                      const ConvolutionProblem& problem) {
  if (call == nullptr || problem.kind != kernels::ConvolutionKind::WeightGradient ||
      kernels::is_pointwise(problem)) {
    return call;
  }
  switch (element_size(problem.dtype)) {
    case 8: return std::make_shared<WeightGradient<std::uint64_t>>(std::move(call), problem);
    case 4: return std::make_shared<WeightGradient<std::uint32_t>>(std::move(call), problem);
    default: return std::make_shared<WeightGradient<Half>>(std::move(call), problem);
  }
}

}  // namespace weft::cpu
