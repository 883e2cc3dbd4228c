#include "tests/frontend/transforms/sized_programs/scope.h"

#include <weft/from_host.h>
#include <weft/ops.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace weft::test {
namespace {

constexpr std::int64_t kMostElements = 70'000;

Tensor draw_reals(Dice& dice, const Shape& shape, double limit, const TensorOptions& options) {
  Scope::afford(shape.numel());
  std::vector<double> values(shape.numel());
  for (double& value : values) value = dice.real(-limit, limit);
  return from_host(values.data(), shape, DType::Float64, options);
}

}  // namespace

// A weight is scaled so that its products stay near 1.
const Tensor& find_or_make(KeptTensors& kept, const KeptKey& key, TensorOptions options) {
  if (const auto known = kept.find(key); known != kept.end()) return known->second;
  const Shape shape(key.shape);
  const double fan_in =
      static_cast<double>(shape.numel()) / std::max(1.0, static_cast<double>(shape[0]));
  options.requires_grad = options.requires_grad && key.is_weight;
  Dice dice(key.seed);
  return kept.emplace(key, draw_reals(dice, shape, 1 / std::sqrt(std::max(fan_in, 1.0)), options))
      .first->second;
}

Scope::Scope(CallContext& call, std::uint32_t seed, const Tensor& x, Tensor earlier)
    : d(x.defined() ? seed % x.dim() : 0),
      n(x.defined() ? x.size(d) : 0),
      other(std::move(earlier)),
      call_(call),
      choices_(seed),
      values_(seed + 1 + call.number) {}

std::int64_t Scope::size() { return choices_.chance(0.6) ? free_size() : one_of({1, 2, 3, 8, 16}); }

std::int64_t Scope::at_times_one(std::int64_t full) const {
  return call_.number % 3 == 1 ? 1 : full;
}

Tensor Scope::data(const Shape& shape) {
  return call_.leaves.emplace_back(draw_reals(values_, shape, 1, call_.options));
}

Tensor Scope::plain(const Shape& shape) { return draw_reals(values_, shape, 1, options()); }

std::vector<std::int64_t> Scope::draw_indices(const Shape& shape, std::int64_t count) {
  afford(shape.numel());
  std::vector<std::int64_t> values(shape.numel());
  for (std::int64_t& value : values)
    value = values_.between(0, std::max<std::int64_t>(count, 1) - 1);
  return values;
}

Tensor Scope::indices(const Shape& shape, std::int64_t count) {
  return from_host(draw_indices(shape, count).data(), shape, DType::Int64,
                   {.device = call_.options.device});
}

Tensor Scope::risky_indices(const Shape& shape, std::int64_t count) {
  std::vector<std::int64_t> values = draw_indices(shape, count);
  if (call_.has_bad_index && !values.empty()) {
    values[values_.between(0, std::ssize(values) - 1)] = count + values_.between(0, 1);
  }
  if (flag())
    return from_host(values.data(), shape, DType::Int64, {.device = call_.options.device});
  return (from_host(values.data(), shape, DType::Int64, options()) + 0.25).to(DType::Int64);
}

Tensor Scope::kept(const Shape& shape, bool is_weight) {
  const KeptKey key{static_cast<std::uint32_t>(choices_.bits()), shape.to_vector(), is_weight};
  return find_or_make(*call_.kept, key, call_.options);
}

Tensor Scope::weight(const Shape& shape) { return call_.leaves.emplace_back(kept(shape, true)); }

Tensor Scope::cache(const Shape& shape) { return kept(shape, false); }

void Scope::afford(std::int64_t elements) {
  if (elements > kMostElements) throw TooMuchWork();
}

}  // namespace weft::test
