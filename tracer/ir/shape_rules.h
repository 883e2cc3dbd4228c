// The primitives' shape rules. Each throws an Error that says what is wrong with the operands, and
// leaves naming the op and listing them to its caller.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tracer/ir/op.h"

namespace weft::ir::shape_rules {

// Bounds the strides, paddings and so on of windows, so that no position in one overflows.
inline constexpr std::int64_t kMaxWindowSetting = std::numeric_limits<std::int32_t>::max();

// One application of a primitive. The number of inputs and the kinds of the attributes are right.
struct Call {
  const Op& op;
  std::span<const Type> inputs;
  const Attributes& attributes;

  template <typename T>
  decltype(auto) attribute(std::string_view name) const {
    return attribute_as<T>(attributes[op.attribute_index(name)]);
  }
};

using Results = std::vector<Type>;

Results constant(const Call& call);
Results iota(const Call& call);
Results random_bits(const Call& call);

Results convert(const Call& call);
// Operands and a result of one type.
Results elementwise(const Call& call);
Results comparison(const Call& call);
Results select(const Call& call);

Results broadcast(const Call& call);
Results reshape(const Call& call);
Results permute(const Call& call);
Results slice(const Call& call);
Results update_slice(const Call& call);
Results unfold(const Call& call);
Results with_layout(const Call& call);

Results sum(const Call& call);
Results extremum(const Call& call);
Results moments(const Call& call);
Results fold(const Call& call);

Results gather(const Call& call);
Results scatter(const Call& call);
Results scan(const Call& call);

Results matmul(const Call& call);
Results convolution(const Call& call);
Results convolution_data_gradient(const Call& call);
Results convolution_weight_gradient(const Call& call);

Results loop(const Call& call);
Results custom(const Call& call);
Results all_reduce(const Call& call);
Results broadcast_from(const Call& call);
Results all_gather(const Call& call);

Results check(const Call& call);

// Why no value can have this type, if so: a negative size, or more bytes than an offset can count.
// With symbols, only the first is guarded.
std::optional<std::string> fault_in(const Type& type);
// Refuses such a type.
void require_representable(const Type& type);

}  // namespace weft::ir::shape_rules
