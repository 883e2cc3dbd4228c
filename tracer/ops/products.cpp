// Products of operands of fixed ranks, and tensordot.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tracer/ops/common/contraction.h"
#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

// The shapes of a product's factors and of its result, with a letter for each size.
struct Form {
  std::string_view left;
  std::string_view right;
  std::string_view result;
};

Dims labels_of(std::string_view letters) { return std::vector(letters.begin(), letters.end()); }

std::string listed(std::string_view letters) {
  std::string text(1, letters[0]);
  for (const char letter : letters.substr(1)) text += format_text(", {}", letter);
  return text;
}

void expect_one_dtype(const Call& call, Value a, Value b) {
  if (a.dtype() == DType::Bool) call.refuse("the factors must be numbers, but are bool");
  if (a.dtype() != b.dtype()) {
    call.refuse("the factors are {} and {}; convert one of them with to()", a.dtype(), b.dtype());
  }
}

bool fits(const Form& form, const Extents& left, const Extents& right) {
  if (left.size() != form.left.size() || right.size() != form.right.size()) return false;
  for (std::size_t dim = 0; dim < left.size(); ++dim) {
    const std::size_t other = form.right.find(form.left[dim]);
    if (other != std::string_view::npos && left[dim] != right[other]) return false;
  }
  return true;
}

Value product(const Call& call, const Form& form, Value a, Value b) {
  if (!fits(form, a.shape(), b.shape())) {
    call.refuse("the factors must be [{}] and [{}], but are {} and {}", listed(form.left),
                listed(form.right), a.shape(), b.shape());
  }
  return contract({{a, labels_of(form.left)}, {b, labels_of(form.right)}}, labels_of(form.result));
}

// beta * input + alpha * (a x b), rounded once.
Value scaled_sum(const Call& call, const Form& form, Value a, Value b) {
  expect_one_dtype(call, a, b);
  const Value left = widen(a);
  Value term = product(call, form, left, widen(b));
  const Value input = call["input"];
  if (input.dtype() != a.dtype()) {
    call.refuse("input is {}, but the factors are {}; convert it with to()", input.dtype(),
                a.dtype());
  }
  if (broadcast_shapes(input.shape(), term.shape()) != term.shape()) {
    call.refuse("input {} does not broadcast to the product's shape, {}", input.shape(),
                term.shape());
  }
  if (const Value alpha = call["alpha"]) term = term * convert(alpha, term.dtype());
  const Value beta = convert(call["beta"], term.dtype());
  const Value scaled = where(eq(beta, 0), 0, widen(input)) * beta;
  return convert(scaled + term, input.dtype());
}

Value tensordot(const Call& call) {
  expect_one_dtype(call, call["a"], call["b"]);
  const Extents a = call["a"].shape();
  const Extents b = call["b"].shape();
  const Dims& dims_a = call.get<Dims>("dims_a");
  const Dims& dims_b = call.get<Dims>("dims_b");
  if (dims_a.size() != dims_b.size() || dims_a.size() > std::min(a.size(), b.size())) {
    call.refuse("cannot pair the dimensions {} of {} with {} of {}", dims_a, a, dims_b, b);
  }
  const std::size_t rank = a.size() + b.size();
  Dims labels_b = dim_range(a.size(), rank);
  Dims paired;
  for (std::size_t i = 0; i < dims_a.size(); ++i) {
    const std::int64_t dim_a = call.wrap_dim(dims_a[i], a.size());
    const std::int64_t dim_b = call.wrap_dim(dims_b[i], b.size());
    if (std::ranges::count(paired, dim_a) + std::ranges::count(paired, labels_b[dim_b]) > 0) {
      call.refuse("a dimension appears twice in {} or in {}", dims_a, dims_b);
    }
    if (!broadcast_sizes(a[dim_a], b[dim_b])) {
      call.refuse("dimension {} of {} and dimension {} of {} must have one size", dim_a, a, dim_b,
                  b);
    }
    paired.push_back(dim_a);
    paired.push_back(labels_b[dim_b]);
    labels_b[dim_b] = dim_a;
  }
  return contract({{call["a"], dim_range(0, a.size())}, {call["b"], labels_b}},
                  other_dims(paired, rank));
}

}  // namespace

void list_products(Table& table) {
  const auto add = [&](const char* name, const char* other, Form form) {
    table.add(name, {"input", other}, {}, [=](const Call& call) {
      expect_one_dtype(call, call["input"], call[other]);
      return product(call, form, call["input"], call[other]);
    });
  };
  const auto add_scaled = [&](const char* name, const char* left, const char* right, Form form) {
    table.add(name, {"input", left, right, "beta", {"alpha", kOptional}}, {},
              [=](const Call& call) { return scaled_sum(call, form, call[left], call[right]); });
  };
  const Form matrices{"mk", "kn", "mn"};
  const Form batches{"bmk", "bkn", "bmn"};
  const Form with_vector{"mk", "k", "m"};
  add("mm", "mat2", matrices);
  add("bmm", "mat2", batches);
  add("mv", "vec", with_vector);
  add("dot", "other", {"k", "k", ""});
  add_scaled("addmm", "mat1", "mat2", matrices);
  add_scaled("baddbmm", "batch1", "batch2", batches);
  add_scaled("addmv", "mat", "vec", with_vector);
  table.add("outer", {"input", "vec2"}, {attribute<DType>("dtype")}, [](const Call& call) {
    const DType dtype = call.get<DType>("dtype");
    const Value column = convert(call["input"], dtype);
    return product(call, {"m", "n", "mn"}, column, convert(call["vec2"], dtype));
  });
  table.add("tensordot", {"a", "b"}, {attribute<Dims>("dims_a"), attribute<Dims>("dims_b")},
            tensordot);
}

}  // namespace weft::ir::ops
