#include <weft/weft.h>

#include <cstdint>

#include "tests/frontend/ops/samples.h"

namespace weft::test {

static Tensor window_max(const Tensors& x) {
  return apply_op("window_max", x,
                  {Dims{1}, Dims{2}, Dims{1}, Dims{1}, Dims{0}, Dims{4}, DType::UInt8})[0];
}

SAMPLES(pools) {
  const Data line{{1, 5}, {1, 6, 2, 4, 3}};
  const Data plane{{1, 1, 3, 3}, {1, 8, 3, 6, 5, 4, 7, 2, 9}};
  const Data cube{{1, 2, 2, 2}, {1, 8, 3, 6, 5, 4, 7, 2}};
  const Data line_last{{1, 5, 1}, line.values};
  const Data plane_last{{1, 2, 2, 2}, cube.values};
  const Data cube_last{{2, 2, 2, 1}, cube.values};
  return {
      Row("window_max", CALL(window_max(x)), "", {line})
          .gives({{1, 4}, {6, 6, 4, 4}})
          .without("scalar empty", "the attributes fit one size"),
      Row("max_pool_1d", CALL(max_pool_1d(x[0], {.kernel_size = 2, .stride = 1, .dilation = 2})),
          "F.max_pool1d(x[0], 2, 1, dilation=2)", {line})
          .gives({{1, 3}, {2, 6, 3}}),
      Row("max_pool_2d", CALL(max_pool_2d(x[0], {.kernel_size = 3, .stride = 2, .padding = 1})),
          "F.max_pool2d(x[0], 3, 2, 1)", {plane})
          .gives({{1, 1, 2, 2}, {8, 8, 7, 9}}),
      Row("max_pool_2d",
          CALL(max_pool_2d_with_indices(x[0], {.kernel_size = 3, .stride = 2, .padding = 1})
                   .indices),
          "F.max_pool2d(x[0], 3, 2, 1, return_indices=True)[1]", {plane})
          .gives({{1, 1, 2, 2}, {1, 1, 6, 8}, DType::Int64}),
      Row("max_pool_3d", CALL(max_pool_3d(x[0], {.kernel_size = {2, 1, 2}})),
          "F.max_pool3d(x[0], (2, 1, 2))", {cube})
          .gives({{1, 1, 2, 1}, {8, 7}}),
      Row("avg_pool_1d",
          CALL(avg_pool_1d(x[0], {.kernel_size = 4, .stride = 3, .padding = 2, .ceil_mode = true})),
          "F.avg_pool1d(x[0], 4, 3, 2, ceil_mode=True)", {line})
          .gives({{1, 3}, {1.75, 3.75, 1}}),
      Row("avg_pool_2d",
          CALL(avg_pool_2d(x[0], {.kernel_size = 2, .padding = 1, .count_include_pad = false})),
          "F.avg_pool2d(x[0], 2, padding=1, count_include_pad=False)", {plane})
          .gives({{1, 1, 2, 2}, {1, 5.5, 6.5, 5}}),
      Row("avg_pool_3d", CALL(avg_pool_3d(x[0], {.kernel_size = 2, .divisor_override = 3})),
          "F.avg_pool3d(x[0], 2, divisor_override=3)", {cube})
          .gives({{1, 1, 1, 1}, {12}}),
      Row("adaptive_avg_pool_1d", CALL(adaptive_avg_pool_1d(x[0], 3)),
          "F.adaptive_avg_pool1d(x[0], 3)", {line})
          .gives({{1, 3}, {3.5, 4, 3.5}}),
      Row("adaptive_avg_pool_2d", CALL(adaptive_avg_pool_2d(x[0], 1)),
          "F.adaptive_avg_pool2d(x[0], 1)", {plane})
          .gives({{1, 1, 1, 1}, {5}}),
      Row("adaptive_avg_pool_2d", CALL(adaptive_avg_pool_2d(x[0], {2, 1})),
          "F.adaptive_avg_pool2d(x[0], (2, 1))", {plane})
          .gives({{1, 1, 2, 1}, {4.5, 5.5}}),
      Row("adaptive_avg_pool_3d", CALL(adaptive_avg_pool_3d(x[0], {1, 2, 1})),
          "F.adaptive_avg_pool3d(x[0], (1, 2, 1))", {cube})
          .gives({{1, 1, 2, 1}, {4.5, 4.5}}),
      Row("tf_max_pool_1d",
          CALL(tf_max_pool_1d(x[0], {.pool_size = 2, .padding = Padding::SameLower})), "",
          {line_last})
          .gives({{1, 3, 1}, {1, 6, 4}}),
      Row("tf_max_pool_2d", CALL(tf_max_pool_2d(x[0], {.pool_size = 2})), "", {plane_last})
          .gives({{1, 1, 1, 2}, {7, 8}}),
      Row("tf_max_pool_3d", CALL(tf_max_pool_3d(x[0], {.pool_size = {1, 2, 2}})), "", {cube_last})
          .gives({{2, 1, 1, 1}, {8, 7}}),
      Row("tf_avg_pool_1d",
          CALL(tf_avg_pool_1d(x[0], {.pool_size = 3,
                                     .strides = 2,
                                     .padding = Padding::Explicit,
                                     .padding_before = 2,
                                     .padding_after = 1})),
          "", {line_last})
          .gives({{1, 3, 1}, {1, 3, 3}}),
      Row("tf_avg_pool_2d",
          CALL(tf_avg_pool_2d(x[0], {.pool_size = 2,
                                     .padding = Padding::Same,
                                     .data_format = DataFormat::ChannelsFirst})),
          "", {plane})
          .gives({{1, 1, 2, 2}, {5, 3.5, 4.5, 9}}),
      Row("tf_avg_pool_3d", CALL(tf_avg_pool_3d(x[0], {.pool_size = {2, 2, 1}})), "", {cube_last})
          .gives({{1, 1, 2, 1}, {4, 5}}),
      Row("max_pool_1d",
          CALL(max_pool_1d_with_indices(
              x[0], {.kernel_size = 3, .stride = 2, .padding = 1, .ceil_mode = true})),
          "F.max_pool1d(x[0], 3, 2, 1, ceil_mode=True, return_indices=True)",
          {reals({kAny, 2, 6})}),
      Row("adaptive_max_pool_1d", CALL(adaptive_max_pool_1d_with_indices(x[0], 3)),
          "F.adaptive_max_pool1d(x[0], 3, return_indices=True)", {line})
          .gives({{1, 3}, {6, 6, 4}})
          .gives({{1, 3}, {1, 1, 3}, DType::Int64}),
      Row("adaptive_max_pool_2d", CALL(adaptive_max_pool_2d_with_indices(x[0], {2, 4})),
          "F.adaptive_max_pool2d(x[0], (2, 4), return_indices=True)", {reals({kAny, 1, 4, 3})}),
      Row("adaptive_max_pool_3d", CALL(adaptive_max_pool_3d(x[0], {1, 2, 1})),
          "F.adaptive_max_pool3d(x[0], (1, 2, 1))", {cube})
          .gives({{1, 1, 2, 1}, {8, 7}}),
      Row("unpool", CALL(apply_op("unpool", x, {std::int64_t{0}, std::int64_t{3}})), "",
          {{{2}, {5, 7}}, {{2}, {2, 0}, DType::Int64}})
          .gives({{3}, {7, 0, 5}}),
      Row("max_unpool_1d", CALL(max_unpool_1d(x[0], x[1], {.kernel_size = 2, .output_size = {5}})),
          "F.max_unpool1d(*x, 2, output_size=[5])",
          {{{1, 2}, {6, 4}}, {{1, 2}, {1, 2}, DType::Int64}})
          .gives({{1, 5}, {0, 6, 4, 0, 0}}),
      Row("max_unpool_2d", CALL(max_unpool_2d(x[0], x[1], {.kernel_size = 2, .stride = 1})),
          "F.max_unpool2d(*x, 2, 1)",
          {reals({1, 2, 1, 2}), {{1, 2, 1, 2}, {3, 2, 0, 5}, DType::Int64}}),
      Row("max_unpool_3d", CALL(max_unpool_3d(x[0], x[1], {.kernel_size = 2})),
          "F.max_unpool3d(*x, 2)", {reals({2, 1, 1, 1}), {{2, 1, 1, 1}, {7, 2}, DType::Int64}}),
      Row("max_unpool_1d", CALL(max_unpool_1d(x[0], x[1], {.kernel_size = 2, .output_size = {6}})),
          "F.max_unpool1d(*x, 2, output_size=[6])", {reals({1, 2}), indices({1, 2}, 4)})
          .refused("max_unpool_1d: output_size [6] must be from 3 to 5"),
      Row("max_pool_2d", CALL(max_pool_2d(x[0], {.kernel_size = 1})), "F.max_pool2d(x[0], 1)",
          {reals({1, 0, 2, 2})})
          .refused("max_pool_2d: input [1, 0, 2, 2] has no channels"),
      Row("avg_pool_3d", CALL(avg_pool_3d(x[0], {.kernel_size = 3, .padding = 1})),
          "F.avg_pool3d(x[0], 3, padding=1)", {cube})
          .refused("avg_pool_3d: input [1, 2, 2, 2] is smaller than kernel_size"),
  };
}

}  // namespace weft::test
