// What a back end is asked to compute in one call.
#pragma once

#include <weft/dtype.h>
#include <weft/shape.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/base/hash.h"

namespace weft::kernels {

// A tensor as it lies in memory. No size is 0. Strides count elements and are not negative; that
// of a dimension of size 1 means nothing.
struct Strided {
  DType dtype = DType::Float32;
  Shape shape;
  Dims strides;
};

// The elements and the bytes from its first element to just past its last.
std::int64_t extent_of(const Strided& tensor);
std::size_t bytes_of(const Strided& tensor);
// In elements, from the first.
std::int64_t offset_of(const Strided& tensor, const Dims& index);

using Attribute = std::variant<bool, std::int64_t, double, DType, Dims, std::string>;

// What a call does to its first result before it rounds that to its dtype, in this order. The bias
// and the residual are further operands, after the op's own.
struct Tail {
  bool bias = false;      // Adds a vector, along the dimension that the kind declares.
  bool residual = false;  // Adds a tensor that lies as the result does.
  bool relu = false;      // It keeps a NaN.

  friend bool operator==(const Tail&, const Tail&) = default;
};

// Such as " with bias and relu", or else empty.
std::string to_string(const Tail& tail);

struct Problem {
  // The op's name, such as "prim.matmul". Operands, results and attributes are in its order.
  std::string op;
  // One that the call widens has the dtype in which it is stored. See CallKind.
  std::vector<Strided> operands;
  std::vector<Strided> results;
  std::vector<Attribute> attributes;

  bool allow_tf32 = false;
  Tail tail;
  // This operand is expected to be the same from run to run. See Packing.
  std::optional<std::size_t> constant_operand;
  // It is one size among many, each planned as it comes. Planning must take microseconds, so
  // nothing is timed, and no code may be made for this size alone.
  bool sizes_vary = false;
};

// Every field, as text: a cache key and a label.
std::string to_string(const Problem& problem);
// Of every field and `salt`, and much quicker than to_string().
Hash hash_of(const Problem& problem, std::int64_t salt = 0);
// Of all its operands and results.
std::size_t bytes_of(const Problem& problem);

}  // namespace weft::kernels
