#include <limits>

#include "jit/reference/evaluate.h"
#include "jit/reference/loops.h"

namespace weft::reference {
namespace {

// Calls visit(i, at) for each element i of the input, which goes into the result's element `at`.
template <typename Visit>
void for_each_term(const Call& call, Visit visit) {
  const Shape& shape = call.input(0).type.shape;
  const Dims& dims = call.node.attribute<Dims>("dims");
  Shape kept = shape;
  for (const std::int64_t dim : dims) kept[dim] = 1;
  Dims strides = row_major_strides(kept);
  for (const std::int64_t dim : dims) strides[dim] = 0;
  for_each_offset(shape, strides, visit);
}

template <typename T, typename Combine>
Array combine_terms(const Call& call, const std::vector<T>& x, T identity, Combine combine) {
  std::vector<T> out(call.result.shape.numel(), identity);
  for_each_term(call, [&](std::int64_t i, std::int64_t at) { out[at] = combine(out[at], x[i]); });
  return make_array(call.result, out);
}

// The sum of term(i, at) over each result's terms. A running sum in double would be a worse answer
// for float64 than the blocked sums that it is there to judge.
template <typename Term>
Reals sum_terms(const Call& call, Term term) {
  std::vector<long double> sums(call.result.shape.numel());
  for_each_term(call, [&](std::int64_t i, std::int64_t at) { sums[at] += term(i, at); });
  return Reals(sums.begin(), sums.end());
}

Array sum(const Call& call, const Reals& x) {
  return make_array(call.result,
                    sum_terms(call, [&](std::int64_t i, std::int64_t) { return x[i]; }));
}

Array sum(const Call& call, const Integers& x) {
  return combine_terms(call, x, std::int64_t{0}, [](auto a, auto b) { return add(a, b); });
}

template <typename T>
Array reduce_elements(const Call& call, const std::vector<T>& x) {
  using Limits = std::numeric_limits<T>;
  if (call.node.is(ir::Primitive::ReduceMax)) {
    const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    return combine_terms(call, x, lowest, maximum<T>);
  }
  if (call.node.is(ir::Primitive::ReduceMin)) {
    const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    return combine_terms(call, x, highest, minimum<T>);
  }
  if (call.node.is(ir::Primitive::ReduceProduct)) {
    return combine_terms(call, x, T{1}, [](T a, T b) { return multiply(a, b); });
  }
  return sum(call, x);
}

template <typename Term>
Reals average(const Call& call, Term term) {
  double count = 1;
  for (const std::int64_t dim : call.node.attribute<Dims>("dims")) {
    count *= static_cast<double>(call.input(0).type.shape[dim]);
  }
  Reals out = sum_terms(call, term);
  for (double& total : out) total /= count;
  return out;
}

}  // namespace

Array reduce(const Call& call) {
  return std::visit([&](const auto& x) { return reduce_elements(call, x); },
                    call.input(0).elements);
}

std::vector<Array> moments(const Call& call) {
  const Reals& x = call.input(0).reals();
  const Reals mean = average(call, [&](std::int64_t i, std::int64_t) { return x[i]; });
  const Reals variance = average(
      call, [&](std::int64_t i, std::int64_t at) { return (x[i] - mean[at]) * (x[i] - mean[at]); });
  return {make_array(call.result, mean), make_array(call.result, variance)};
}

}  // namespace weft::reference
