// The operands of the library doubles: strided tensors in device memory, as dense float64.
#pragma once

#include <weft/dtype.h>

#include <cstdint>
#include <span>
#include <vector>

#include "tests/sim/memory.h"

namespace weft::sim {

struct Strided {
  DType dtype = DType::Float32;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;
  Address address = 0;

  std::int64_t elements() const;
  // From the first element to the end of the last.
  std::size_t bytes() const;
};

// The elements in row-major order. With `tf32`, they keep only the 10 bits of a tensor core.
std::vector<double> load(const Actor& actor, const Strided& tensor, bool tf32);
void store(const Actor& actor, const Strided& tensor, std::span<const double> values);

// A library may leave anything in its workspace.
void scribble(const Actor& actor, Address workspace, std::size_t bytes);

// It is a violation unless the output and the workspace are clear of each other and of the inputs.
void require_disjoint(const Strided& a, const Strided& b, const Strided& out, Address workspace,
                      std::size_t workspace_bytes);

double dot(const double* a, const double* b, std::int64_t count);
// y += a * x
void add_scaled(double* y, double a, const double* x, std::int64_t count);

}  // namespace weft::sim
