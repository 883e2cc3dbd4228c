#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "jit/reference/array.h"
#include "tracer/executor.h"

namespace weft::test {

// A graph of primitives, with all that it takes to compile and run it.
struct Sample {
  ir::Graph graph;
  ir::Signature signature;
  std::vector<reference::Array> inputs;
};

// A sample for the CPU that depends on `seed` alone.
Sample random_sample(std::uint32_t seed);

// A smaller sample, with fewer nodes, outputs and options, that `fails` still holds for.
Sample shrink(Sample sample, const std::function<bool(const Sample&)>& fails);

std::string to_string(const Sample& sample);

}  // namespace weft::test
