#include <weft/data/mixup.h>
#include <weft/indexing.h>
#include <weft/ops.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "frontend/tensor/checks.h"
#include "frontend/tensor/dispatch.h"

namespace weft::data {
namespace {

void check_batch(std::string_view name, const Tensor& images, const Tensor& labels) {
  if (images.dim() != 4 || !is_floating_point(images.dtype()) ||
      labels.shape() != Shape{images.size(0)} || labels.dtype() != DType::Int64) {
    fail(
        "{}: expected floating-point images [N, C, H, W] and int64 labels [N], but got {}{} and "
        "{}{}",
        name, images.dtype(), images.shape(), labels.dtype(), labels.shape());
  }
}

void check_alpha(std::string_view option, double alpha) {
  if (!(alpha >= 0 && std::isfinite(alpha))) {
    fail("Mixup: {} must be finite and at least 0, but is {}", option, alpha);
  }
}

double draw_beta(double alpha, Random& random) {
  std::gamma_distribution<double> gamma(alpha);
  const double own = gamma(random);
  const double total = own + gamma(random);
  // With a tiny alpha both can underflow, and then nearly every draw is 0 or 1.
  return total > 0 ? own / total : static_cast<double>(random.bernoulli(0.5));
}

// {start, size} of `fraction` of an axis, about a random centre, less what lies outside.
std::pair<std::int64_t, std::int64_t> draw_span(std::int64_t side, double fraction,
                                                Random& random) {
  const auto size = static_cast<std::int64_t>(static_cast<double>(side) * fraction);
  const std::int64_t start = random.randint(0, side) - size / 2;
  const std::int64_t inside = std::max<std::int64_t>(start, 0);
  return {inside, std::min(start + size, side) - inside};
}

}  // namespace

// One formula for both kinds, with the box as run-time numbers, so that no draw compiles anything.
Mixed mix(const Tensor& images, const Tensor& labels, std::int64_t num_classes,
          const MixParams& params) {
  check_batch("mix", images, labels);
  detail::check_fraction("mix", "lambda", params.lambda);
  detail::check_at_least("mix", "num_classes", num_classes, 1);
  const std::int64_t height = images.size(2);
  const std::int64_t width = images.size(3);
  const Box& box = params.box;
  if (std::min({box.top, box.left, box.height, box.width}) < 0 || box.height > height - box.top ||
      box.width > width - box.left) {
    fail("mix: a box of [{}, {}] at [{}, {}] does not fit the images {}", box.height, box.width,
         box.top, box.left, images.shape());
  }
  const double cut = static_cast<double>(box.height * box.width) /
                     static_cast<double>(std::max<std::int64_t>(height * width, 1));
  const auto within = [&](std::int64_t side, std::int64_t start, std::int64_t size) {
    const Tensor places = arange(side, {.device = images.device()});
    return (places >= start) & (places < start + size);
  };
  const auto blend = [](const Tensor& own, double weight) {
    return own * weight + own.flip({0}) * (1 - weight);
  };

  Mixed mixed;
  dispatch::as_one_program([&] {
    const Tensor in_box =
        within(height, box.top, box.height).unsqueeze(1) & within(width, box.left, box.width);
    mixed = {where(in_box, images.flip({0}), blend(images, params.lambda)),
             blend(one_hot(labels, num_classes).to(DType::Float32), params.lambda * (1 - cut))};
  });
  return mixed;
}

MixParams Mixup::get_params(std::int64_t height, std::int64_t width, Random& random) const {
  check_alpha("mixup_alpha", mixup_alpha);
  check_alpha("cutmix_alpha", cutmix_alpha);
  detail::check_fraction("Mixup", "p", p);
  detail::check_fraction("Mixup", "switch_p", switch_p);
  if ((mixup_alpha == 0 && cutmix_alpha == 0) || !random.bernoulli(p)) return {};
  if (cutmix_alpha == 0 || (mixup_alpha > 0 && !random.bernoulli(switch_p))) {
    return {.lambda = draw_beta(mixup_alpha, random)};
  }
  const double fraction = std::sqrt(1 - draw_beta(cutmix_alpha, random));
  const auto [top, down] = draw_span(height, fraction, random);
  const auto [left, across] = draw_span(width, fraction, random);
  return {.box = {top, left, down, across}};
}

Mixed Mixup::operator()(const Tensor& images, const Tensor& labels) const {
  check_batch("Mixup", images, labels);
  const auto [seed, offset] = dispatch::reserve_random(1);
  Random random({seed.to<std::int64_t>(), offset.to<std::int64_t>()});
  return mix(images, labels, num_classes, get_params(images.size(2), images.size(3), random));
}

}  // namespace weft::data
