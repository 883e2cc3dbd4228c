// The table of composites. Each file in tracer/ops/ lists the ones that it defines.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>

#include "tracer/ir/op.h"

namespace weft::ir {

// Every composite. They live until the process ends.
std::span<const Op> all_ops();

// Throws InternalError when there is no such op.
const Op& find_op(std::string_view op_type_name);

// A string literal as a template argument.
template <std::size_t N>
struct OpName {
  consteval OpName(const char (&literal)[N]) { std::copy_n(literal, N, text); }
  char text[N]{};
};

// find_op(), looked up once: `table_op<"relu">()`.
template <OpName Name>
const Op& table_op() {
  static const Op& op = find_op(Name.text);
  return op;
}

}  // namespace weft::ir
