// What the files in tracer/ops/ use to define composites. Each NAME.cpp there defines
// `void list_NAME(Table&)`, which the build finds by the file's name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <utility>
#include "runtime/base/check.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/op_table.h"

namespace weft::ir::ops {

// One application of a composite, as its definition sees it.
class Call {
 public:
  Call(const Op& op, Builder& builder, std::span<const Value> inputs, const Attributes& attributes)
      : op_(op), builder_(builder), inputs_(inputs), attributes_(attributes) {}

  const std::string& name() const { return op_.op_type_name; }
  Builder& builder() const { return builder_; }
  const Attributes& attributes() const { return attributes_; }

  // The input with this name; null for an optional one that was left out.
  Value operator[](std::string_view input) const;
  // All that a variadic input holds.
  std::vector<Value> list(std::string_view input) const;

  template <typename T>
  decltype(auto) get(std::string_view attribute) const {
    return attribute_as<T>(attributes_[op_.attribute_index(attribute)]);
  }

  // Throws the Error "<op>: <message>".
  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) const {
    fail("{}: {}", name(), vformat_text(format, fmt::make_format_args(args...)));
  }

  // The input with this name, which must be floating-point.
  Value real(std::string_view input) const;
  // Likewise, but it may also hold integers.
  Value numeric(std::string_view input) const;
  // Likewise, but it must have the dtype of the input named `model`.
  Value typed_like(std::string_view model, std::string_view input) const;
  // `dim` counted from the front. A scalar takes 0 and -1, as in PyTorch.
  std::int64_t wrap_dim(std::int64_t dim, std::size_t rank) const;
  // The list `attribute` with `count` entries, none below `least`. A lone entry is repeated.
  Dims sizes(std::string_view attribute, std::size_t count, std::int64_t least) const;
  // The same, for an attribute that holds sizes.
  Extents extents(std::string_view attribute, std::size_t count, std::int64_t least) const;
  // Refuses inputs whose shapes do not broadcast together.
  void expect_broadcastable() const;

 private:
  const Op& op_;
  Builder& builder_;
  std::span<const Value> inputs_;
  const Attributes& attributes_;
};

inline constexpr auto kOptional = ArgTuple::Arity::Optional;
inline constexpr auto kVariadic = ArgTuple::Arity::Variadic;

class Table {
 public:
  void add(std::string name, ArgTuple inputs, std::vector<AttributeSpec> attributes,
           std::function<Value(const Call&)> definition);
  // For an op with several outputs.
  void add(std::string name, ArgTuple inputs, ArgTuple outputs,
           std::vector<AttributeSpec> attributes,
           std::function<std::vector<Value>(const Call&)> definition);

  // Lets a back end take the op that was added last as a call. See Op::claimable. With a shape
  // rule, a call serves all sizes even if the definition has classes of them.
  void make_last_claimable(decltype(Op::infer) shape_rule = nullptr) {
    ops_.back().claimable = true;
    ops_.back().infer = std::move(shape_rule);
  }

  std::span<const Op> ops() const { return ops_; }

 private:
  std::vector<Op> ops_;
};

// Calls each file's list_NAME().
void list_all(Table& table);

// Convolutions and pools exist for 1 to this many spatial dimensions.
inline constexpr std::size_t kMaxSpatialRank = 3;

}  // namespace weft::ir::ops
