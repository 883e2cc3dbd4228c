// The primitives that follow an index, or run along one dimension in order.
#include <algorithm>
#include <cmath>
#include <utility>

#include "jit/passes/long_scatters.h"
#include "jit/reference/evaluate.h"
#include "jit/reference/loops.h"

namespace weft::reference {
namespace {

// Calls visit(i, line, stride) for each element i of the index, in row-major order. Position p of
// its line along `dim` is the first input's element line + p * stride.
template <typename Visit>
void for_each_line(const Call& call, Visit visit) {
  const auto dim = call.node.attribute<std::int64_t>("dim");
  Dims strides = row_major_strides(call.input(0).type.shape);
  const std::int64_t stride = std::exchange(strides[dim], 0);
  for_each_offset(call.input(1).type.shape, strides,
                  [&](std::int64_t i, std::int64_t line) { visit(i, line, stride); });
}

std::int64_t indexed_size(const Call& call) {
  return call.input(0).type.shape[call.node.attribute<std::int64_t>("dim")];
}

template <typename Element>
Element scattered(const Call& call, Element old, Element update) {
  const auto rounded = [&](Element x) { return std::get<Element>(round_to(call.result.dtype, x)); };
  switch (call.primitive()) {
    case ir::Primitive::ScatterAdd: return rounded(add(old, update));
    case ir::Primitive::ScatterProduct: return rounded(multiply(old, update));
    case ir::Primitive::ScatterMax: return old > update || std::isnan(old) ? old : update;
    default: return update;
  }
}

}  // namespace

Array gather(const Call& call) {
  const Integers& index = call.input(1).integers();
  const std::int64_t last = indexed_size(call) - 1;
  return std::visit(
      [&]<typename Elements>(const Elements& x) {
        Elements out(index.size());
        for_each_line(call, [&](std::int64_t i, std::int64_t line, std::int64_t stride) {
          out[i] = x[line + std::clamp<std::int64_t>(index[i], 0, last) * stride];
        });
        return Array{call.result, std::move(out)};
      },
      call.input(0).elements);
}

Array scatter(const Call& call) {
  const Integers& index = call.input(1).integers();
  const std::int64_t size = indexed_size(call);
  const auto for_each_update = [&](const auto& visit) {
    for_each_line(call, [&](std::int64_t i, std::int64_t line, std::int64_t stride) {
      if (index[i] >= 0 && index[i] < size) visit(i, line + index[i] * stride);
    });
  };
  const bool adds = call.node.is(ir::Primitive::ScatterAdd);
  const std::int64_t count = call.input(1).type.shape[call.node.attribute<std::int64_t>("dim")];
  return std::visit(
      [&]<typename Elements>(Elements out) {
        using Element = ElementOf<Elements>;
        const auto& updates = std::get<Elements>(call.input(2).elements);
        if (adds && count > compiler::kMaxRoundedUpdates) {
          std::vector<Sum<Element>> sums(out.begin(), out.end());
          for_each_update([&](std::int64_t i, std::int64_t at) { sums[at] += updates[i]; });
          return make_array(call.result, values_of(sums));
        }
        for_each_update([&](std::int64_t i, std::int64_t at) {
          out[at] = scattered(call, out[at], updates[i]);
        });
        return Array{call.result, std::move(out)};
      },
      call.input(0).elements);
}

Array scan(const Call& call) {
  const auto dim = call.node.attribute<std::int64_t>("dim");
  const std::int64_t stride = row_major_strides(call.result.shape)[dim];
  const bool sums = call.node.is(ir::Primitive::CumulativeSum);
  const bool compensates = sums && call.result.dtype == DType::Float64;
  return std::visit(
      [&]<typename Elements>(Elements out) {
        using Element = ElementOf<Elements>;
        std::vector<Sum<Element>> running(compensates ? stride : 0);
        for_each_index(call.result.shape, [&](std::int64_t i, const Index& index) {
          if (compensates) {
            Sum<Element>& sum = running[i % stride];
            if (index[dim] == 0) sum = {};
            sum += out[i];
            out[i] = sum.value();
            return;
          }
          const Element before = index[dim] > 0 ? out[i - stride] : Element(sums ? 0 : 1);
          out[i] = sums ? add(before, out[i]) : multiply(before, out[i]);
        });
        return make_array(call.result, out);
      },
      call.input(0).elements);
}

}  // namespace weft::reference
