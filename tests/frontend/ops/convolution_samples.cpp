// Convolutions and interpolate.
#include <weft/interpolate.h>
#include <weft/weft.h>

#include "tests/frontend/ops/samples.h"

namespace weft::test {

SAMPLES(convolutions) {
  const Data a{{2, 3}, {1, 2, 3, -1, 0, 2}};
  const Data b{{3, 2}, {1, 0, 2, 1, -1, 3}};
  const Data bias{{2}, {0.5, -1}};
  const char* const reals_only = "convolutions take reals only";
  const char* const meets_padding = "a library may multiply padding by an infinite weight, or not";
  return {
      Row("conv1d", CALL(conv1d(x[0], x[1], x[2], {.dilation = 2, .groups = 2})),
          "F.conv1d(*x, dilation=2, groups=2)",
          {{{2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}}, {{2, 1, 2}, {1, 2, -1, 1}}, bias})
          .gives({{2, 2}, {7.5, 10.5, 1, 1}})
          .differs("integers", reals_only),
      Row("conv2d", CALL(conv2d(x[0], x[1], {.stride = 2, .padding = 1})),
          "F.conv2d(*x, stride=2, padding=1)",
          {{{1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}}, {{1, 1, 2, 2}, {1, 0, -1, 2}}})
          .gives({{1, 1, 2, 2}, {2, 4, 14, 15}})
          .differs("integers", reals_only)
          .without("last_inf", meets_padding),
      Row("conv2d", CALL(conv2d(x[0], x[1], {.stride = {1, 2}})), "F.conv2d(*x, stride=(1, 2))",
          {{{1, 2, 1, 3}, a.values}, {{3, 2, 1, 1}, b.values}})
          .gives({{1, 3, 1, 2}, {1, 3, 1, 8, -4, 3}})
          .differs("integers", reals_only),
      Row("conv3d", CALL(conv3d(x[0], x[1])), "F.conv3d(*x)",
          {{{1, 1, 3, 1, 2}, b.values}, {{1, 1, 2, 1, 1}, {1, 2}}})
          .gives({{1, 1, 2, 1, 2}, {5, 2, 0, 7}})
          .differs("integers", reals_only),
      Row("conv2d", CALL(conv2d(x[0], x[1], {.padding = "same", .groups = 2})),
          "F.conv2d(*x, padding='same', groups=2)", {reals({kAny, 2, 2, 3}), reals({2, 1, 2, 3})})
          .differs("integers", reals_only)
          .without("last_inf", meets_padding),
      Row("conv1d", CALL(conv1d(x[0], x[1], {.stride = 2, .padding = "same"})),
          "F.conv1d(*x, stride=2, padding='same')", {reals({1, 4}), reals({1, 1, 3})})
          .refused("conv1d: padding \"same\" needs a stride of 1"),
      Row("conv_transpose1d",
          CALL(conv_transpose1d(x[0], x[1], {.output_padding = 1, .dilation = 2})),
          "F.conv_transpose1d(*x, output_padding=1, dilation=2)",
          {{{1, 2}, {1, 2}}, {{1, 1, 2}, {3, -1}}})
          .gives({{1, 5}, {3, 6, -1, -2, 0}})
          .differs("integers", reals_only)
          .without("last_inf", meets_padding),
      Row("conv_transpose2d",
          CALL(conv_transpose2d(
              x[0], x[1], x[2],
              {.stride = 2, .padding = {1, 0}, .output_padding = {1, 0}, .groups = 2})),
          "F.conv_transpose2d(*x, 2, (1, 0), (1, 0), 2)",
          {reals({kAny, 2, 2, 2}), reals({2, 1, 3, 2}), bias})
          .differs("integers", reals_only)
          .without("last_inf", meets_padding),
      Row("conv_transpose3d", CALL(conv_transpose3d(x[0], x[1], {.stride = {1, 2, 1}})),
          "F.conv_transpose3d(*x, stride=(1, 2, 1))",
          {reals({1, 2, 1, 2, 1}), reals({2, 1, 2, 1, 2})})
          .differs("integers", reals_only),
      Row("conv_transpose1d", CALL(conv_transpose1d(x[0], x[1], {.output_padding = 1})),
          "F.conv_transpose1d(*x, output_padding=1)", {reals({1, 4}), reals({1, 1, 3})})
          .refused("conv_transpose1d: output_padding [1] must be less than stride"),
      Row("im2col", CALL(unfold(x[0], {.kernel_size = 2})), "F.unfold(x[0], 2)",
          {{{1, 2, 3}, a.values}})
          .gives({{4, 2}, {1, 2, 2, 3, -1, 0, 0, 2}}),
      Row("im2col",
          CALL(
              unfold(x[0], {.kernel_size = {2, 1}, .dilation = 2, .padding = 1, .stride = {1, 2}})),
          "F.unfold(x[0], (2, 1), 2, 1, (1, 2))", {reals({kAny, 2, 2, 3})}),
      Row("col2im",
          CALL(fold(x[0], {2, 3}, {.kernel_size = 2, .padding = {0, 1}, .stride = {2, 1}})),
          "F.fold(x[0], (2, 3), 2, 1, (0, 1), (2, 1))", {reals({kAny, 8, 4})})
          .differs("bool", "fold takes reals only"),
      Row("col2im", CALL(fold(x[0], 3, {.kernel_size = 2})), "F.fold(x[0], 3, 2)", {reals({4, 3})})
          .refused("col2im: input is [4, 3], but must have a multiple of 4 rows, and 4 columns"),
  };
}

SAMPLES(interpolation) {
  using enum InterpolationMode;
  const Data line{{1, 1, 3}, {1, 5, 2}};
  const char* const in_float32 = "positions are float32, as in PyTorch";
  const char* const rounds_once = "bytes are rounded once, not after each dimension";
  const Data image = reals({kAny, 1, 3, 4});
  return {
      Row("interpolate", CALL(interpolate(x[0], {.scale_factor = {2, 1.3}})),
          "F.interpolate(x[0], scale_factor=(2, 1.3))", {image}),
      Row("interpolate", CALL(interpolate(x[0], {.size = 2, .mode = NearestExact})),
          "F.interpolate(x[0], 2, mode='nearest-exact')", {line})
          .gives({{1, 1, 2}, {1, 2}}),
      Row("interpolate",
          CALL(interpolate(x[0], {.size = 5, .mode = Linear, .align_corners = true})),
          "F.interpolate(x[0], 5, mode='linear', align_corners=True)", {line})
          .gives({{1, 1, 5}, {1, 3, 5, 3.5, 2}}),
      Row("interpolate", CALL(interpolate(x[0], {.scale_factor = 1.5, .mode = Bilinear})),
          "F.interpolate(x[0], scale_factor=1.5, mode='bilinear')", {image})
          .differs("uint8", rounds_once)
          .without("conditioning", in_float32),
      Row("interpolate", CALL(interpolate(x[0], {.size = {4, 3}, .mode = Bicubic})),
          "F.interpolate(x[0], (4, 3), mode='bicubic')", {image})
          .differs("uint8", rounds_once)
          .without("conditioning", in_float32),
      Row("interpolate", CALL(interpolate(x[0], {.size = {3, 1, 4}, .mode = Trilinear})),
          "F.interpolate(x[0], (3, 1, 4), mode='trilinear')", {reals({1, 1, 2, 2, 3})}),
      Row("interpolate",
          CALL(interpolate(x[0], {.size = {2, 3}, .mode = Bilinear, .antialias = true})),
          "F.interpolate(x[0], (2, 3), mode='bilinear', antialias=True)", {image})
          .differs("uint8", rounds_once),
      Row("interpolate", CALL(interpolate(x[0], {.size = 2, .mode = Area})),
          "F.interpolate(x[0], 2, mode='area')", {line})
          .gives({{1, 1, 2}, {3, 3.5}}),
      Row("interpolate", CALL(interpolate(x[0], {.size = 2, .mode = Bilinear})),
          "F.interpolate(x[0], 2, mode='bilinear')", {line})
          .refused("interpolate: mode bilinear needs an input of 4 dimensions"),
      Row("interpolate", CALL(interpolate(x[0], {.size = 2, .scale_factor = 2})),
          "F.interpolate(x[0], 2, 2)", {line})
          .refused("interpolate: give either size or scale_factor"),
      Row("interpolate", CALL(interpolate(x[0], {.scale_factor = -1})),
          "F.interpolate(x[0], scale_factor=-1)", {line})
          .refused("interpolate: scale_factor must be positive"),
  };
}

}  // namespace weft::test
