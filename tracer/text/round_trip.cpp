#include "tracer/text/round_trip.h"

#include <algorithm>
#include <set>
#include <string>

#include "runtime/base/check.h"
#include "runtime/base/environment.h"
#include "tracer/ir/graph_check.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/text/saved_ir.h"

namespace weft::ir {
namespace {

bool same(const Graph& a, const Graph& b) {
  const auto origin = [](const Node& node) {
    return node.origin.empty() ? base_name(*node.op) : node.origin;
  };
  return hash_of(a) == hash_of(b) && std::ranges::equal(a.nodes(), b.nodes(), {}, origin, origin);
}

bool same(const Signature& a, const Signature& b) {
  const auto pair = [](const Update& update) { return std::pair(update.input, update.output); };
  return a.device == b.device && a.inputs == b.inputs &&
         std::ranges::is_permutation(a.updates, b.updates, {}, pair, pair) && a.tf32 == b.tf32 &&
         a.generic_sizes == b.generic_sizes && a.repeated == b.repeated;
}

void add_composites(const Graph& graph, std::set<const Op*>& composites) {
  for (const Node& node : graph.nodes()) {
    if (!node.op->primitive) composites.insert(node.op);
    if (const Graph* body = node.body()) add_composites(*body, composites);
  }
}

template <typename Compare>
void check(const std::string& text, const Compare& comes_back) {
  try {
    if (!comes_back()) fail("it reads back as something else");
  } catch (const Error& error) {
    fail_internal(
        format_text("the IR does not survive printing: {}\n{:.10000}", error.what(), text));
  }
}

// Before any static, since that might build a graph.
[[gnu::constructor(101)]] void check_finished_graphs() {
  check_finished_graph = [](const Graph& graph) {
    if (verifying()) check_round_trip(graph);
  };
}

}  // namespace

bool verifying() {
  static const bool on = environment_switch("WEFT_VERIFY", false);
  return on;
}

void check_round_trip(const Graph& graph) {
  if (graph.symbols() != nullptr) return;
  std::set<const Op*> composites;
  add_composites(graph, composites);
  const std::string text = to_string(graph);
  check(text, [&] {
    return same(graph, parse_graph(text, std::vector(composites.begin(), composites.end())));
  });
}

void check_round_trip(const Graph& graph, const Signature& signature) {
  if (graph.symbols() != nullptr) return;
  const std::string text = saved_ir_header() + to_string(graph, signature);
  check(text, [&] {
    const std::vector<SavedProgram> programs = parse_saved_ir(text);
    return programs.size() == 1 && same(graph, programs[0].graph) &&
           same(signature, programs[0].signature);
  });
}

}  // namespace weft::ir
