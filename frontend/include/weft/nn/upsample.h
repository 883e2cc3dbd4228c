/// @file
/// Resizing, as a module.
#pragma once

#include <weft/interpolate.h>
#include <weft/nn/hooks.h>

#include <utility>

#pragma GCC visibility push(default)
namespace weft::nn {

/// interpolate(), as a module: `nn::Upsample({.scale_factor = 2})`.
struct Upsample : Hookable {
  explicit Upsample(InterpolateOptions resize) : options(std::move(resize)) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, interpolate(input, options));
  }

  /// As they were given.
  InterpolateOptions options;
};

}  // namespace weft::nn
#pragma GCC visibility pop
