// A user's C++ function as a step of a program.
//
// It is data, not code: the first operand of a Custom node holds its address. So one program, which
// may come from the disk cache, serves any function. The first result is an int64 status: 0, or the
// number of the failure_text() of what the function threw.
#pragma once

#include <functional>
#include <span>

#include "kernels/call_kind.h"

namespace weft::kernels {

// It gets the other operands and results.
using HostFunction = std::function<void(std::span<const void* const>, std::span<void* const>)>;

void run_host_function(std::span<const void* const> operands, std::span<void* const> results);

// The name of the Custom primitive.
inline constexpr char kCustomOp[] = "prim.custom";
inline std::string name_of_custom(const Problem& problem) {
  return std::get<std::string>(problem.attributes[0]);
}
// Empty if the kernel is a C++ function.
inline const std::string& cuda_source_of_custom(const Problem& problem) {
  return std::get<std::string>(problem.attributes[1]);
}
// The CallKind::describe of a back end that `takes` the problem, or does not. The disk cache keeps
// a refusal under this label, where it must not be found for another kernel of the same name.
std::string describe_custom(const Problem& problem, bool takes);

CallKind host_function_kind();

}  // namespace weft::kernels
