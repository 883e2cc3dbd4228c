#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "jit/reference/array.h"
#include "tracer/ir/executor.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::test {

// A graph of primitives, with all that it takes to compile and run it.
struct Sample {
  ir::Graph graph;
  ir::Signature signature;
  std::vector<reference::Array> inputs;
  // How many times the graph went through the differentiating pass.
  int derivatives = 0;
  // The owner of the graph's sizes, if they vary. The graph is valid wherever its guards hold, and
  // `inputs` are for its samples.
  std::shared_ptr<ir::Symbols> symbols = nullptr;
  // Whether its program is made for sizes of every kind, and not for these alone.
  bool sizes_vary = false;
};

// A sample for the CPU that depends on `seed` alone.
Sample random_sample(std::uint32_t seed);
// The same, with sizes that are expressions of two or three symbols.
Sample random_sample_with_symbols(std::uint32_t seed);

// One with symbols, at those values of them. An input that changes size is drawn from its elements.
Sample at_sizes(const Sample& sample, std::span<const std::int64_t> values);

// A smaller sample, with fewer nodes, outputs and options and with stock data, that `fails` still
// holds for.
Sample shrink(Sample sample, const std::function<bool(const Sample&)>& fails);

// Data that depend on an input's type and position alone, so that a file need not hold them.
reference::Array stock_data(const ir::TensorType& type, std::size_t position);

// A file of saved IR. An input's elements, unless they are stock data, follow in a comment.
std::string to_string(const Sample& sample);
// Reads that, or any other saved IR of one program.
Sample parse_sample(std::string_view text);

}  // namespace weft::test
