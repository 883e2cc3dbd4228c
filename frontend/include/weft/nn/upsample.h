#pragma once

#include <weft/interpolate.h>
#include <weft/module.h>

#include <utility>

namespace weft::nn {

/// interpolate(), as a module: `nn::Upsample({.scale_factor = 2})`.
struct Upsample : Module {
  explicit Upsample(InterpolateOptions resize) : options(std::move(resize)) {}
  Tensor operator()(const Tensor& input) const { return interpolate(input, options); }

  InterpolateOptions options;
};

}  // namespace weft::nn
