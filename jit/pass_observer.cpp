#include "jit/pass_observer.h"

#include <utility>

#include "runtime/base/dump.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/text/round_trip.h"
#include "tracer/text/saved_ir.h"

namespace weft::compiler {

namespace {

bool can_be_saved(const ir::Graph& graph) {
  return graph.symbols() == nullptr && !graph.has_composites();
}

}  // namespace

PassObserver::PassObserver(const ir::Graph& graph, const ir::Signature& signature)
    : signature_(signature) {
  if (ir::verifying() && can_be_saved(graph)) ir::check_round_trip(graph, signature);
  if (dumping()) prefix_ = "program-" + to_string(ir::hash_of(graph)).substr(0, 12);
}

void PassObserver::after(std::string_view pass, const ir::Graph& graph) {
  if (ir::verifying()) ir::verify(graph);
  if (prefix_.empty()) return;
  if (!can_be_saved(graph)) return write(pass, "txt", to_string(graph));
  write(pass, "weft", ir::saved_ir_header() + to_string(graph, signature_));
}

void PassObserver::after(std::string_view pass, const std::function<std::string()>& describe) {
  if (!prefix_.empty()) write(pass, "txt", describe());
}

void PassObserver::write(std::string_view pass, std::string_view extension, std::string text) {
  if (text != last_text_)
    write_dump(format_text("{}.{}-{}.{}", prefix_, files_++, pass, extension), text);
  last_text_ = std::move(text);
}

}  // namespace weft::compiler
