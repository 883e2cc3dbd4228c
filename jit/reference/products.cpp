// Matmul and the convolutions.
#include "jit/reference/evaluate.h"
#include "jit/reference/loops.h"

namespace weft::reference {
namespace {

template <bool Compensated, typename Elements>
Array multiply_matrices(const Call& call, const Elements& a, const Elements& b) {
  const Shape& shape = call.result.shape;
  const std::int64_t m = shape[shape.size() - 2];
  const std::int64_t n = shape.back();
  const std::int64_t k = call.input(0).type.shape.back();
  std::vector<Sum<ElementOf<Elements>, Compensated>> out(shape.numel());
  // `row` counts the rows of all batches.
  for (std::int64_t row = 0; row * n < std::ssize(out); ++row) {
    for (std::int64_t term = 0; term < k; ++term) {
      const auto factor = a[row * k + term];
      const auto* b_row = &b[(row / m * k + term) * n];
      auto* sums = &out[row * n];
      for (std::int64_t j = 0; j < n; ++j) sums[j] += multiply(factor, b_row[j]);
    }
  }
  return make_array(call.result, values_of(out));
}

// The elements of x, w and y that meet in one term of the forward convolution, y += x * w.
struct Term {
  std::int64_t x = 0;
  std::int64_t w = 0;
  std::int64_t y = 0;
};

Shape spatial_part(const Shape& shape) { return Index(shape.begin() + 2, shape.end()); }

// The terms between one channel of x and one channel of y. Those that read padding are left out.
std::vector<Term> spatial_terms(const ir::Node& node, const Shape& x, const Shape& w,
                                const Shape& y) {
  const Dims& stride = node.attribute<Dims>("stride");
  const Dims& padding = node.attribute<Dims>("padding");
  const Dims& dilation = node.attribute<Dims>("dilation");
  std::vector<Term> terms;
  for_each_index(y, [&](std::int64_t y_at, const Index& out) {
    for_each_index(w, [&](std::int64_t w_at, const Index& tap) {
      std::int64_t x_at = 0;
      for (std::size_t j = 0; j < x.size(); ++j) {
        const std::int64_t position = out[j] * stride[j] - padding[j] + tap[j] * dilation[j];
        if (position < 0 || position >= x[j]) return;
        x_at = x_at * x[j] + position;
      }
      terms.push_back({x_at, w_at, y_at});
    });
  });
  return terms;
}

template <typename Visit>
void for_each_term(const ir::Node& node, const Shape& x, const Shape& w, const Shape& y,
                   Visit visit) {
  const std::vector<Term> terms =
      spatial_terms(node, spatial_part(x), spatial_part(w), spatial_part(y));
  const Term plane{spatial_part(x).numel(), spatial_part(w).numel(), spatial_part(y).numel()};
  const std::int64_t filters_per_group = w[0] / node.attribute<std::int64_t>("groups");
  for (std::int64_t n = 0; n < y[0]; ++n) {
    for (std::int64_t k = 0; k < w[0]; ++k) {
      for (std::int64_t c = 0; c < w[1]; ++c) {
        const std::int64_t channel = k / filters_per_group * w[1] + c;
        const Term first{(n * x[1] + channel) * plane.x, (k * w[1] + c) * plane.w,
                         (n * y[1] + k) * plane.y};
        for (const Term& at : terms) visit(Term{first.x + at.x, first.w + at.w, first.y + at.y});
      }
    }
  }
}

template <bool Compensated>
Array convolve(const Call& call) {
  const Reals& a = call.input(0).reals();
  const Reals& b = call.input(1).reals();
  const Shape& a_shape = call.input(0).type.shape;
  const Shape& b_shape = call.input(1).type.shape;
  const Shape& shape = call.result.shape;
  std::vector<Sum<double, Compensated>> out(shape.numel());
  if (call.node.is(ir::Primitive::Convolution)) {
    for_each_term(call.node, a_shape, b_shape, shape,
                  [&](Term at) { out[at.y] += a[at.x] * b[at.w]; });
  } else if (call.node.is(ir::Primitive::ConvolutionDataGradient)) {
    for_each_term(call.node, shape, b_shape, a_shape,
                  [&](Term at) { out[at.x] += a[at.y] * b[at.w]; });
  } else {
    for_each_term(call.node, b_shape, shape, a_shape,
                  [&](Term at) { out[at.w] += a[at.y] * b[at.x]; });
  }
  return make_array(call.result, values_of(out));
}

}  // namespace

// Doubles have digits to spare for the sums of any type but float64.
Array matmul(const Call& call) {
  if (call.result.dtype == DType::Float64) {
    return multiply_matrices<true>(call, call.input(0).reals(), call.input(1).reals());
  }
  return std::visit(
      [&]<typename Elements>(const Elements& a) {
        return multiply_matrices<false>(call, a, std::get<Elements>(call.input(1).elements));
      },
      call.input(0).elements);
}

Array convolution(const Call& call) {
  return call.result.dtype == DType::Float64 ? convolve<true>(call) : convolve<false>(call);
}

}  // namespace weft::reference
