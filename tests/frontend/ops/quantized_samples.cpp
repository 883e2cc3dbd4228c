// Rows for the ops on weights in 8 and 4 bits.
#include <weft/weft.h>

#include "tests/frontend/ops/samples.h"

namespace weft::test {

// The matrix [[9, -20, 0], [-64, 0, 52.5]] in 4 bits, written out: the codes are [1, -2, 0] and
// [-8, 0, 7], and the scales 1 and 0.5.
static nn::QuantizedWeight written_weight(const Tensor& like) {
  std::vector<std::int32_t> words(32);
  words[0] = 0x0E1;
  words[1] = 0x708;
  std::vector<float> scales(16);
  scales[0] = 1;
  scales[1] = 0.5;
  const Device device = like.device();
  nn::QuantizedWeight weight;
  weight.codes = tensor(words, {.dtype = DType::Int32, .device = device}).reshape({1, 1, 2, 16});
  weight.scales = tensor(scales, {.dtype = DType::BFloat16, .device = device}).reshape({1, 1, 16});
  weight.format = zeros({2, 3, 4, 16, 0}, {.dtype = like.dtype(), .device = device});
  return weight;
}

// The same words in 8 bits are the codes [-31, 0, 0] and [8, 7, 0].
static Tensor times_eight_bits(const Tensor& input) {
  const nn::QuantizedWeight weight = written_weight(input);
  return apply_op("quantized_matmul", {input, pad(weight.codes, {0, 0, 0, 2}), weight.scales},
                  {std::int64_t{8}, true, std::int64_t{3}, input.dtype()})[0];
}

SAMPLES(quantized) {
  constexpr char kOnlyReals[] = "integers bool";
  constexpr char kWhy[] = "it only lends its type to the weight";
  const Data input{{2, 3}, {1, 2, 3, -1, 0.5, 2}};
  const Data group{{1, 16}, {-32, 2.25, -5, 0, 26.25, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 8.25}};
  return {
      Row("quantized_linear", CALL(linear(x[0], written_weight(x[0]))), "", {input})
          .gives({{2, 2}, {-31, 93.5, -19, 169}}),
      Row("quantized_linear", CALL(linear(x[0], written_weight(x[0]), x[1])), "",
          {input, line({1, 2.5})})
          .gives({{2, 2}, {-30, 96, -18, 171.5}}),
      Row("quantized_matmul", CALL(times_eight_bits(x[0])), "", {{{1, 2}, {1, 2}}})
          .gives({{1, 3}, {-23, 7, 0}}),
      Row("dequantize", CALL(written_weight(x[0]).dequantize()), "", {line({1})})
          .gives({{2, 3}, {9, -20, 0, -64, 0, 52.5}})
          .constant()
          .without(kOnlyReals, kWhy),
      Row("quantized_embedding", CALL(embedding(x[1], written_weight(x[0]))), "",
          {line({1}), line({1, 0}, DType::Int64)})
          .gives({{2, 3}, {-64, 0, 52.5, 9, -20, 0}})
          .constant()
          .without(kOnlyReals, kWhy),
      // A quarter of the levels of the codes [-8, 1, -2, 0, 7, 0...] and [0..., 3].
      Row("quantize_groups", CALL(apply_op("quantize_groups", x, {std::int64_t{4}})), "", {group})
          .gives({{1, 2}, {0x70E18, 0x30000000}, DType::Int32})
          .gives({{1}, {0.25}, DType::BFloat16})
          .constant()
          .without("nan inf", "quantize() refuses such weights"),
  };
}

}  // namespace weft::test
