// Programs as text that every later release can read. docs/internals/saved-ir.md specifies the
// format.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tracer/ir/executor.h"
#include "tracer/ir/printer.h"

namespace weft::ir {

inline constexpr int kSavedIrVersion = 2;
inline constexpr std::size_t kMaxSavedIrBytes = std::size_t{64} << 20;

struct SavedProgram {
  Graph graph;  // Only primitives; it may have checks.
  Signature signature;
};

// A file is this line, and then to_string(graph, signature) of each program.
std::string saved_ir_header();

// Returns only programs that the compiler can take. Otherwise throws Error, whose message starts
// with the line and the column: "3:14: expected ...".
std::vector<SavedProgram> parse_saved_ir(std::string_view text);

// Reads what to_string(graph) wrote. It may use `composites` too, whose result types are trusted.
Graph parse_graph(std::string_view text, std::span<const Op* const> composites);

}  // namespace weft::ir
