#include "tests/frontend/ops/variants.h"

#include <weft/autograd.h>
#include <weft/error.h>
#include <weft/from_host.h>
#include <weft/random.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/types/number.h"
#include "tests/support/dice.h"

namespace weft::test {
namespace {

constexpr std::int64_t kUsualSize = 2;
// More than a warp or two vectors, and a multiple of neither.
constexpr std::int64_t kOddSize = 37;
// More than a block of a sum, or than a scatter adds directly.
constexpr std::int64_t kLongSize = 601;
constexpr std::int64_t kMaxLongElements = 8 * kLongSize;

bool is_tested(const Data& data) { return data.dtype == DType::Float64; }

bool has_word(const std::string& words, std::string_view wanted) {
  std::istringstream in(words);
  for (std::string word; in >> word;) {
    if (word == wanted) return true;
  }
  return false;
}

// One value from each of `count` equal parts of the range, shuffled.
std::vector<double> spread(const Data::Range& range, std::int64_t count, Dice& dice) {
  const double width = (range.high - range.low) / static_cast<double>(count);
  std::vector<double> values;
  for (std::int64_t i = 0; i < count; ++i) {
    double value = range.low + width * (static_cast<double>(i) + dice.real(0.25, 0.75));
    // Odd multiples of 1/256, which float16 holds exactly.
    if (width > 1.0 / 32) value = (std::floor(value * 128) + 0.5) / 128;
    values.push_back(range.either_sign && dice.chance(0.5) ? -value : value);
    std::swap(values.back(), values[dice.between(0, i)]);
  }
  return values;
}

// Written values are repeated to fill another shape.
std::vector<double> values_of(const Data& data, std::int64_t count, Dice dice) {
  if (data.range && is_floating_point(data.dtype)) return spread(*data.range, count, dice);
  std::vector<double> values(count);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (data.range) {
      values[i] = dice.real(data.range->low, data.range->high);
      if (data.range->either_sign && dice.chance(0.5)) values[i] = -values[i];
    } else if (!data.values.empty()) {
      values[i] = data.values[i % data.values.size()];
    }
  }
  return values;
}

double fitted(double value, DType dtype) {
  if (is_floating_point(dtype)) return value;
  if (dtype == DType::Bool) return value > 0 ? 1 : 0;
  if (!std::isfinite(value)) return 1;
  return as_real(round_to(dtype, std::round(dtype == DType::UInt8 ? std::abs(value) : value)));
}

using Shapes = std::vector<Shape>;

Shapes shapes_with(const Row& row, std::int64_t any) {
  Shapes shapes;
  for (const Data& data : row.inputs) {
    std::ranges::replace(shapes.emplace_back(data.shape), kAny, any);
  }
  return shapes;
}

// The inputs under test take `dtypes` in turn.
Variant make_variant(const Row& row, std::string kind, const Shapes& shapes,
                     const std::vector<DType>& dtypes, std::uint32_t seed = 0) {
  Variant variant{&row, std::move(kind)};
  std::size_t tested = 0;
  for (std::uint32_t i = 0; i < row.inputs.size(); ++i) {
    const Data& data = row.inputs[i];
    const DType dtype = is_tested(data) ? dtypes[tested++ % dtypes.size()] : data.dtype;
    std::vector<double> values = values_of(data, shapes[i].numel(), Dice(seed << 8 | i));
    for (double& value : values) value = fitted(value, dtype);
    variant.inputs.push_back(
        {shapes[i], std::move(values), dtype, is_tested(data) && is_floating_point(dtype)});
  }
  return variant;
}

// `shapes`, repeated until each input has one.
Shapes in_turn(const Row& row, const Shapes& shapes) {
  Shapes each;
  for (std::size_t i = 0; i < row.inputs.size(); ++i) each.push_back(shapes[i % shapes.size()]);
  return each;
}

std::vector<std::pair<std::string, Shapes>> other_shapes(const Row& row) {
  std::vector<std::pair<std::string, Shapes>> all;
  if (row.is_elementwise) {
    all = {{"empty", in_turn(row, {{0, 3}})},
           {"scalar", in_turn(row, {Shape{}})},
           {"odd", in_turn(row, {{3, kOddSize}})}};
    if (row.inputs.size() > 1) {
      all.emplace_back("broadcast", in_turn(row, {{2, 1, 3}, {4, 1}, {3}}));
      all.emplace_back("broadcast", in_turn(row, {Shape{}, {2, 3}}));
    }
    return all;
  }
  const Shapes usual = shapes_with(row, kUsualSize);
  if (shapes_with(row, 0) != usual) {
    all = {{"empty", shapes_with(row, 0)}, {"odd", shapes_with(row, kOddSize)}};
  }
  if (row.inputs.size() == 1 && !usual[0].empty()) {
    all.emplace_back("scalar", Shapes{Shape{}});
    for (std::size_t dim = 0; dim < usual[0].size(); ++dim) {
      const bool at_an_end = dim == 0 || dim + 1 == usual[0].size();
      if (!at_an_end || row.inputs[0].shape[dim] == kAny) continue;
      all.emplace_back("empty", usual).second[0][dim] = 0;
    }
  }
  return all;
}

// An element-wise row meets every pair of `specials` and some ordinary numbers. In any other they
// are planted in the input under test whose number is `host`.
Variant with_specials(const Row& row, const char* kind, std::vector<double> specials,
                      std::size_t host = 0) {
  if (row.is_elementwise) specials.insert(specials.end(), {0.0, -0.0, 1, -1, 0.5, -2.5});
  const std::size_t count = specials.size();
  const Shapes shapes =
      row.is_elementwise ? in_turn(row, {{count, count}}) : shapes_with(row, kUsualSize);
  Variant variant = make_variant(row, kind, shapes, {DType::Float32});
  std::size_t tested = 0;
  for (Input& input : variant.inputs) {
    if (!std::exchange(input.requires_grad, false)) continue;
    std::vector<double>& values = input.values;
    if (row.is_elementwise) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = specials[(i + i / count * tested) % count];
      }
    } else if (tested == host && !values.empty()) {
      for (std::size_t i = 0; i < count; ++i) values[(1 + 3 * i) % values.size()] = specials[i];
    }
    ++tested;
  }
  return variant;
}

// Empty if no size can grow without making an input too large.
Shapes long_shapes(const Row& row) {
  const Shapes usual = shapes_with(row, kUsualSize);
  Shapes stretched = usual;
  for (Shape& shape : stretched) {
    if (!usual[0].empty()) std::ranges::replace(shape, usual[0].back(), kLongSize);
  }
  const auto is_small = [](const Shape& shape) { return shape.numel() <= kMaxLongElements; };
  for (const Shapes& shapes : {stretched, shapes_with(row, kLongSize)}) {
    if (shapes != usual && std::ranges::all_of(shapes, is_small)) return shapes;
  }
  return {};
}

// Written values would tie when they are repeated, so others are drawn from their range.
Variant long_variant(const Row& row, const Shapes& shapes) {
  Row drawn = row;
  for (Data& data : drawn.inputs) {
    if (!is_tested(data) || data.values.empty()) continue;
    const auto [low, high] = std::ranges::minmax(data.values);
    if (low < high && std::isfinite(high - low)) data.range = {low, high};
  }
  Variant variant = make_variant(drawn, "long", shapes, {DType::Float32});
  variant.row = &row;
  return variant;
}

// The row as written, after `change` has seen the values of each input under test, and its number.
template <typename Change>
Variant changed(const Row& row, const char* kind, DType dtype, const Change& change) {
  Variant variant = make_variant(row, kind, shapes_with(row, kUsualSize), {DType::Float32});
  std::size_t tested = 0;
  for (Input& input : variant.inputs) {
    if (!input.requires_grad) continue;
    change(input.values, tested++);
    input.dtype = dtype;
    input.requires_grad = is_floating_point(dtype);
  }
  return variant;
}

void add_hard_variants(const Row& row, std::vector<Variant>& all) {
  using enum DType;
  using Values = std::vector<double>;
  if (const Shapes shapes = long_shapes(row); !row.is_elementwise && !shapes.empty()) {
    all.push_back(long_variant(row, shapes));
  }
  // A product of two then overflows float16, and leaves bfloat16 no digits for their spread.
  for (const auto& [dtype, mean] : {std::pair{Float32, 1000}, {Float16, 300}, {BFloat16, 20}}) {
    all.push_back(changed(row, "offset", dtype, [mean](Values& values, std::size_t) {
      for (double& value : values) value += mean;
    }));
  }
  for (const auto& [dtype, huge] : {std::pair{Float32, 1e9}, {Float16, -3e4}}) {
    all.push_back(changed(row, "outlier", dtype, [huge](Values& values, std::size_t input) {
      if (input == 0 && !values.empty()) values[1 % values.size()] = huge;
    }));
  }
  all.push_back(changed(row, "limits", Int8, [](Values& values, std::size_t) {
    for (double& value : values) value = fitted(std::clamp(value * 50, -128.0, 127.0), Int8);
  }));
}

// The same elements, as a view of a tensor that stores them in another way.
Tensor as_view(const Input& input, const TensorOptions& options) {
  const Shape& shape = input.shape;
  const std::size_t rank = shape.size();
  std::vector<double> stored(input.values.size() * (rank == 1 ? 2 : 1));
  if (rank == 1) {
    for (std::size_t i = 0; i < input.values.size(); ++i) stored[2 * i] = input.values[i];
    return from_host(stored.data(), {stored.size()}, DType::Float64, options).slice(0, 0, {}, 2);
  }
  for (std::int64_t i = 0; i < shape.numel(); ++i) {
    std::int64_t place = 0;
    std::int64_t rest = i;
    for (std::size_t dim = rank; dim-- > 0; rest /= shape[dim]) {
      place = place * shape[dim] + rest % shape[dim];
    }
    stored[place] = input.values[i];
  }
  Shape reversed = shape;
  std::ranges::reverse(reversed);
  Dims order;
  for (std::size_t dim = rank; dim-- > 0;) order.push_back(static_cast<std::int64_t>(dim));
  return from_host(stored.data(), reversed, DType::Float64, options).permute(order);
}

// Unequal, never 0, and exact in every real type.
Tensor cotangent_of(const Tensor& result, std::size_t position) {
  std::vector<double> values(result.numel());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = (static_cast<double>((7 * i + 3 * position) % 11) - 4.5) / 4;
  }
  return from_host(values.data(), result.shape(), DType::Float64, like(result));
}

}  // namespace

bool Variant::is_hard() const { return kind == "long" || kind == "offset" || kind == "outlier"; }

bool Variant::is_among(const std::string& tags) const {
  return has_word(tags, "all") || has_word(tags, kind) ||
         ((kind.find("int") != std::string::npos || kind == "limits") &&
          has_word(tags, "integers")) ||
         (kind.ends_with("float16") && has_word(tags, "half")) ||
         (kind == "last_inf" && has_word(tags, "inf"));
}

std::string place_of(const Row& row) {
  const std::string_view path = row.location.file_name();
  return format_text("{}:{}", path.substr(path.rfind('/') + 1), row.location.line());
}

std::string Variant::name() const {
  std::string text = format_text("{}: {}, {}:", place_of(*row), row->op, kind);
  for (const Input& input : inputs) text += format_text(" {}{}", input.dtype, input.shape);
  return text;
}

Variant as_written(const Row& row, DType dtype, std::uint32_t seed) {
  return make_variant(row, to_string(dtype), shapes_with(row, kUsualSize), {dtype}, seed);
}

Variant with_shapes(const Row& row, const Shapes& shapes) {
  return make_variant(row, "resized", shapes, {row.dtype});
}

std::vector<Variant> variants_of(const Row& row) {
  using enum DType;
  const DType usual = row.dtype == Float64 ? Float32 : row.dtype;
  std::vector<Variant> all = {as_written(row, usual)};
  if (row.refusal || row.inputs.empty()) return all;

  const auto tested = std::ranges::count_if(row.inputs, is_tested);
  const Shapes shapes = shapes_with(row, kUsualSize);
  for (const DType dtype : kDTypes) {
    if (tested > 0 && dtype != usual) all.push_back(as_written(row, dtype));
  }
  if (std::ranges::any_of(shapes, [](const Shape& shape) { return !shape.empty(); })) {
    all.push_back(make_variant(row, "transposed", shapes, {usual}));
  }
  for (const auto& [kind, others] : other_shapes(row)) {
    all.push_back(make_variant(row, kind, others, {usual}));
  }
  if (tested > 0 && usual == Float32) {
    all.push_back(with_specials(row, "nan", {kNan}));
    all.push_back(with_specials(row, "inf", {kInf, -kInf}));
    if (!row.is_elementwise) all.push_back(with_specials(row, "last_inf", {kInf}, tested - 1));
    if (!row.is_random) add_hard_variants(row, all);
  }
  if (tested > 1 && row.is_elementwise) {
    for (const std::vector<DType>& dtypes :
         {std::vector{Int32, Float32}, {UInt8, Int8}, {Float16, Float64}}) {
      all.push_back(make_variant(row, "mixed", shapes, dtypes));
    }
  }
  for (const Row::Mark& mark : row.omissions) {
    std::erase_if(all, [&](const Variant& variant) { return variant.is_among(mark.tags); });
  }
  return all;
}

bool leaves_out(const Row& row, std::string_view tag) {
  return std::ranges::any_of(row.omissions,
                             [&](const Row::Mark& mark) { return has_word(mark.tags, tag); });
}

Tensors make_tensors(const Variant& variant, Device device) {
  Tensors tensors;
  for (const Input& input : variant.inputs) {
    const TensorOptions options{input.dtype, device, input.requires_grad};
    tensors.push_back(variant.kind == "transposed"
                          ? as_view(input, options)
                          : from_host(input.values.data(), input.shape, DType::Float64, options));
  }
  return tensors;
}

Tensors call(const Row& row, const Tensors& inputs) {
  manual_seed(0);
  return row.call(inputs);
}

Outcome evaluate(const Row& row, const Tensors& inputs) {
  Outcome outcome{.results = call(row, inputs), .gradients = Tensors(inputs.size())};
  Tensors outputs;
  autograd::GradOptions options{.allow_unused = true};
  for (const Tensor& result : outcome.results) {
    Tensor& cotangent = outcome.cotangents.emplace_back();
    if (!result.requires_grad()) continue;
    cotangent = cotangent_of(result, outputs.size());
    outputs.push_back(result);
    options.grad_outputs.push_back(cotangent);
  }
  Tensors variables = inputs;
  std::erase_if(variables, [](const Tensor& input) { return !input.requires_grad(); });
  if (outputs.empty() || variables.empty()) return outcome;
  const Tensors gradients = autograd::grad(outputs, variables, options);
  for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (inputs[i].requires_grad()) outcome.gradients[i] = gradients[next++];
  }
  return outcome;
}

Outcome attempt(const Variant& variant, Device device) {
  const Tensors inputs = make_tensors(variant, device);
  try {
    Outcome outcome = evaluate(*variant.row, inputs);
    // An index out of range may throw only now.
    for (const Tensor& result : outcome.results) result.to_vector<double>();
    return outcome;
  } catch (const InternalError& error) {
    throw InternalError(variant.name() + ": " + error.what());
  } catch (const Error& error) {
    return {.refusal = error.what()};
  }
}

}  // namespace weft::test
