// Looking at the tape and its cache.
#include <weft/autograd.h>

#include <cstddef>
#include <unordered_map>

#include "autograd/differentiate.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/wording.h"

namespace weft::autograd {

std::string to_dot(const std::vector<Tensor>& tensors) {
  std::unordered_map<const Node*, std::size_t> numbers;
  const auto name_of = [&](const Node& node) {
    return format_text("op{}", numbers.try_emplace(&node, numbers.size()).first->second);
  };

  std::string text = "digraph tape {\n  node [shape=box];\n";
  std::vector<Edge> roots;
  for (const Tensor& tensor : tensors) {
    const std::string label = dot_string(to_string(detail::impl_of(tensor, "to_dot").type()));
    text += format_text("  tensor{} [label={}, shape=ellipse];\n", roots.size(), label);
    const Edge& edge = detail::history(detail::TensorAccess::pointer(tensor));
    if (edge) text += format_text("  {} -> tensor{};\n", name_of(*edge.node), roots.size());
    roots.push_back(edge);
  }
  for_each_node(roots, [&](const Node& node) {
    const std::string name = name_of(node);
    text += format_text("  {} [label={}];\n", name, dot_string(node.op_type_name()));
    for (const Edge& edge : node.next()) {
      if (edge) text += format_text("  {} -> {};\n", name_of(*edge.node), name);
    }
    return true;
  });
  return text + "}\n";
}

BackwardCacheStats backward_cache_stats() {
  const CacheCounts counts = derivative_cache_counts();
  return {.hits = static_cast<std::int64_t>(counts.hits),
          .misses = static_cast<std::int64_t>(counts.misses)};
}

}  // namespace weft::autograd
