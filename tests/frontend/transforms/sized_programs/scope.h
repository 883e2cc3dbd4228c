// What the statements of a random program draw their operands and choices from.
#pragma once

#include <weft/ops.h>
#include <weft/tensor.h>

#include <array>
#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "tests/support/dice.h"

namespace weft::test {

using FreeSizes = std::array<std::int64_t, 3>;

// Thrown in place of work that would take the interpreter long.
struct TooMuchWork {};

// The tensors that outlive a call, such as weights. Each has the values that its key gives it.
struct KeptKey {
  std::uint32_t seed;
  std::vector<std::int64_t> shape;
  bool is_weight;

  friend auto operator<=>(const KeptKey&, const KeptKey&) = default;
};
using KeptTensors = std::map<KeptKey, Tensor>;

struct CallContext {
  // `requires_grad` is for data and weights.
  TensorOptions options;
  FreeSizes sizes;
  int number;
  // Whether indices that may be bad are so.
  bool has_bad_index;
  KeptTensors* kept;
  // What gradients are taken for.
  std::vector<Tensor> leaves = {};
};

const Tensor& find_or_make(KeptTensors& kept, const KeptKey& key, TensorOptions options);

// A statement makes the same choices in every call, and gets new data in each.
class Scope {
 public:
  Scope(CallContext& call, std::uint32_t seed, const Tensor& x, Tensor earlier);

  template <typename T>
  T one_of(std::initializer_list<T> list) {
    return choices_.one_of(list);
  }
  bool flag() { return choices_.chance(0.5); }
  // One of the call's.
  std::int64_t free_size() { return choices_.pick(call_.sizes); }
  // That, or a constant.
  std::int64_t size();
  // The same as `full`, but 1 in some calls.
  std::int64_t at_times_one(std::int64_t full) const;
  int call_number() const { return call_.number; }
  TensorOptions options() const { return {call_.options.dtype, call_.options.device}; }

  Tensor data(const Shape& shape);
  // Without a gradient.
  Tensor plain(const Shape& shape);
  Tensor mask(const Shape& shape) { return plain(shape) > -0.3; }
  // From 0 to `count - 1`.
  Tensor indices(const Shape& shape, std::int64_t count);
  // The same, but one is too large in some calls. They are given, or the program computes them.
  Tensor risky_indices(const Shape& shape, std::int64_t count);
  // These two are the same tensor in every call that asks for the same shape.
  Tensor weight(const Shape& shape);
  Tensor cache(const Shape& shape);

  // Throws TooMuchWork if so many elements are.
  static void afford(std::int64_t elements);

  // A dimension of the statement's operand, which has one, and its size.
  const std::int64_t d;
  const std::int64_t n;
  // Some earlier value.
  const Tensor other;

 private:
  std::vector<std::int64_t> draw_indices(const Shape& shape, std::int64_t count);
  Tensor kept(const Shape& shape, bool is_weight);

  CallContext& call_;
  Dice choices_;
  Dice values_;
};

}  // namespace weft::test
