#include "tracer/ops/quantized.h"

#include <vector>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/linear.h"

namespace weft::ir::ops {
namespace {

constexpr std::int64_t kWordBits = 32;

std::int64_t checked_bits(const Call& call) {
  const std::int64_t bits = call.get<std::int64_t>("bits");
  if (bits != 4 && bits != 8) call.refuse("bits must be 4 or 8, but is {}", bits);
  return bits;
}

// Refuses codes and scales that are not those of a matrix of this size.
void check_stored(const Call& call, Size rows, Size columns) {
  const Type codes = call["codes"].type();
  const Type scales = call["scales"].type();
  const std::int64_t bits = checked_bits(call);
  if (codes.dtype != DType::Int32 || scales.dtype != DType::BFloat16) {
    call.refuse("codes must be int32 and scales bfloat16, but they are {} and {}", codes.dtype,
                scales.dtype);
  }
  const auto covers = [](Size count, Size each, Size size) {
    return count * each >= size && (count - 1) * each < size;
  };
  const Extents& shape = codes.shape;
  if (shape.size() != 4 || shape[3] != kRowsInTile ||
      shape[2] * (kWordBits / bits) % kGroupUnit != 0 || !covers(shape[0], kRowsInTile, rows) ||
      !covers(shape[1], shape[2] * (kWordBits / bits), columns) ||
      scales.shape != Extents{shape[0], shape[1], shape[3]}) {
    call.refuse("codes {} and scales {} are not those of a [{}, {}] weight in {} bits", shape,
                scales.shape, rows, columns, bits);
  }
}

// For each code of a word, the bit that it starts at.
Value code_shifts(Builder& builder, std::int64_t bits) {
  return iota(builder, 0, {DType::Int32, {kWordBits / bits}}) * bits;
}

Value level_of(Value code, std::int64_t bits) {
  return bits == 8 ? code : code * (abs(code) + kLevelBias);
}

// The code, as a real number, whose level is nearest to `x`. The middle between the levels of c and
// c + 1 is (c + 1/2 + 4)^2 - 4^2 + 1/4.
Value nearest_code(Value x, std::int64_t bits) {
  constexpr double kHalfBias = kLevelBias / 2.0;
  if (bits == 4) x = copysign(sqrt(abs(x) + (kHalfBias * kHalfBias - 0.25)) - kHalfBias, x);
  const std::int64_t half = std::int64_t{1} << (bits - 1);
  return minimum(maximum(floor(x + 0.5), -half), half - 1);
}

// Codes or scales with a row of the matrix in the place of a tile: [rows, groups, ...].
Value by_rows(Value tiled, std::size_t tile_dim, Size rows) {
  const std::size_t rank = tiled.type().rank();
  const Dims order = joined(joined(dim_range(0, tile_dim + 1), dim_range(rank - 1, rank)),
                            dim_range(tile_dim + 1, rank - 1));
  Extents shape = sizes_between(tiled.shape(), 0, rank - 1);
  shape[tile_dim] *= kRowsInTile;
  return slice(reshape(permute(tiled, order), shape), static_cast<std::int64_t>(tile_dim), 0, rows);
}

// Words [..., groups, words] and scales [..., groups] as float32 weights [..., columns].
Value unpacked(Value words, Value scales, std::int64_t bits, Size columns) {
  const std::size_t rank = words.type().rank();
  const std::int64_t half = std::int64_t{1} << (bits - 1);
  const Value field =
      (unsqueeze(words, {rank}) >> code_shifts(words.builder(), bits)) & (2 * half - 1);
  const Value weights = level_of(convert((field ^ half) - half, DType::Float32), bits) *
                        unsqueeze(widen(scales), {rank - 1, rank});
  const Size padded = sizes_between(weights.shape(), rank - 2, rank + 1).numel();
  const Value flat = reshape(weights, joined(sizes_between(words.shape(), 0, rank - 2), {padded}));
  return slice(flat, static_cast<std::int64_t>(rank) - 2, 0, columns);
}

Value dequantized(Value codes, Value scales, std::int64_t bits, Size rows, Size columns) {
  const std::size_t tile_dim = codes.type().rank() - 4;
  return unpacked(by_rows(codes, tile_dim, rows), by_rows(scales, tile_dim, rows), bits, columns);
}

Value dequantize(const Call& call) {
  const Size rows = call.get<Size>("rows");
  const Size columns = call.get<Size>("columns");
  check_stored(call, rows, columns);
  return convert(dequantized(call["codes"], call["scales"], checked_bits(call), rows, columns),
                 call.get<DType>("dtype"));
}

Value quantized_embedding(const Call& call) {
  const Size rows = call.get<Size>("rows");
  const Size columns = call.get<Size>("columns");
  check_stored(call, rows, columns);
  const auto look_up = [&](const char* name) {
    const Value table = by_rows(call[name], 0, rows);
    const Extents row = sizes_between(table.shape(), 1, table.type().rank());
    const Value found =
        ir::call(table_op<"embedding">(), {call["input"], reshape(table, {rows, row.numel()})});
    return reshape(found, joined(call["input"].shape(), row));
  };
  const Value words = look_up("codes");
  return convert(unpacked(words, look_up("scales"), checked_bits(call), columns),
                 call.get<DType>("dtype"));
}

Value quantized_matmul(const Call& call) {
  const Value input = call.real("input");
  if (input.type().rank() != 2) call.refuse("input must be a matrix, but is {}", input.shape());
  const DType dtype = call.get<DType>("dtype");
  if (dtype != input.dtype() && dtype != compute_type(input.dtype())) {
    call.refuse("a {} input cannot give a {} result", input.dtype(), dtype);
  }
  const Size features = call.get<Size>("features");
  const Size depth = input.shape()[1];
  const bool transposed = call.get<bool>("transposed");
  check_stored(call, transposed ? depth : features, transposed ? features : depth);
  return times_dequantized(input, call["codes"], call["scales"], call.attributes());
}

Value quantized_linear(const Call& call) {
  const Value input = call.real("input");
  const Extents x = input.shape();
  const Size rows = call.get<Size>("rows");
  const Size columns = call.get<Size>("columns");
  if (x.empty() || x.back() != columns) {
    call.refuse("input is {}, but weight [{}, {}] expects {} features in its last dimension", x,
                rows, columns, columns);
  }
  if (call["bias"] && call["bias"].shape() != Extents{rows}) {
    call.refuse("bias is {}, but weight [{}, {}] expects [{}]", call["bias"].shape(), rows, columns,
                rows);
  }
  const Extents leading = sizes_between(x, 0, x.size() - 1);
  const DType dtype = call["bias"] ? compute_type(input.dtype()) : input.dtype();
  const Value product =
      ir::call(table_op<"quantized_matmul">(),
               {reshape(input, {leading.numel(), columns}), call["codes"], call["scales"]},
               {checked_bits(call), false, rows, dtype});
  return biased(call, reshape(product, joined(leading, {rows})), x.size() - 1);
}

// Each row of the input is a group. Gives its words, and the scale among 16 that errs least.
// Against the one that takes the largest weight to the end of the levels, that leaves about a fifth
// less squared error in 8 bits.
std::vector<Value> quantize_groups(const Call& call) {
  constexpr std::int64_t kCandidates = 16;
  const std::int64_t bits = checked_bits(call);
  const Value weights = stop_gradient(convert(call.real("input"), DType::Float32));
  const Extents shape = weights.shape();
  if (shape.size() != 2 || shape[1] == 0 || shape[1] % kGroupUnit != 0) {
    call.refuse("input must be [groups, a multiple of {}], but is {}", kGroupUnit, shape);
  }
  const Value highest = amax(weights, {1});
  const Value least = amin(weights, {1});
  const Value peak = unsqueeze(where(highest > -least, highest, least), {1});
  // The peak goes near the level -128, which has no counterpart above 0. In 4 bits it may pay to
  // clip it. In 8 bits the candidates are about one place of a bfloat16 apart.
  const auto scale_of = [&](Value candidate) {
    const Value reach = bits == 4 ? 1 + (6 - candidate) * 0.025 : 1 - candidate * 0.006;
    return convert(peak / (reach * -128), DType::BFloat16);
  };
  const auto or_one = [](Value x) { return where(eq(x, 0), 1, x); };

  // In units of the peak, so that no square overflows or vanishes.
  const Value candidates = iota(call.builder(), 0, {DType::Float32, {kCandidates}});
  const Value unit = unsqueeze(or_one(widen(scale_of(candidates)) / or_one(peak)), {1});
  const Value wanted = unsqueeze(weights / or_one(peak), {2});
  const Value miss = level_of(nearest_code(wanted * (1 / unit), bits), bits) * unit - wanted;
  const Value errors = sum(miss * miss, {1});
  const Value is_best = errors <= unsqueeze(amin(errors, {1}), {1});
  const Value scale = scale_of(unsqueeze(amax(where(is_best, candidates, 0), {1}), {1}));

  const Value codes = convert(nearest_code(weights / or_one(widen(scale)), bits), DType::Int32);
  const std::int64_t per_word = kWordBits / bits;
  const Value fields =
      reshape(codes, {shape[0], shape[1] / per_word, per_word}) & ((std::int64_t{1} << bits) - 1);
  return {sum(fields << code_shifts(call.builder(), bits), {2}), flatten(scale)};
}

}  // namespace

Value times_dequantized(Value input, Value codes, Value scales, const Attributes& attributes) {
  const std::int64_t bits = attribute_as<std::int64_t>(attributes[0]);
  const Size features = attribute_as<Size>(attributes[2]);
  const Size depth = input.shape().back();
  const auto last = static_cast<std::int64_t>(input.type().rank()) - 1;
  const Value factor =
      attribute_as<bool>(attributes[1])
          ? dequantized(codes, scales, bits, depth, features)
          : transpose(dequantized(codes, scales, bits, features, depth), last - 1, last);
  return convert(matmul(widen(input), convert(factor, compute_type(input.dtype()))),
                 attribute_as<DType>(attributes[3]));
}

void list_quantized(Table& table) {
  const AttributeSpec bits = attribute<std::int64_t>("bits");
  const AttributeSpec rows = size_attribute<std::int64_t>("rows");
  const AttributeSpec columns = size_attribute<std::int64_t>("columns");
  const AttributeSpec dtype = attribute<DType>("dtype");
  table.add("quantize_groups", {"input"}, {"words", "scales"}, {bits}, quantize_groups);
  table.add("dequantize", {"codes", "scales"}, {bits, rows, columns, dtype}, dequantize);
  table.add("quantized_embedding", {"input", "codes", "scales"}, {bits, rows, columns, dtype},
            quantized_embedding);
  table.add("quantized_linear", {"input", "codes", "scales", {"bias", kOptional}},
            {bits, rows, columns}, quantized_linear);
  table.add("quantized_matmul", {"input", "codes", "scales"},
            {bits, attribute<bool>("transposed"), size_attribute<std::int64_t>("features"), dtype},
            quantized_matmul);
  table.make_last_claimable();
}

}  // namespace weft::ir::ops
