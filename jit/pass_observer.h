#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tracer/ir/executor.h"

namespace weft::compiler {

// Verifies one program as it goes through the passes, and dumps it after each that changes it.
class PassObserver {
 public:
  PassObserver(const ir::Graph& graph, const ir::Signature& signature);

  // The dump is saved IR, unless the graph has symbols or composites.
  void after(std::string_view pass, const ir::Graph& graph);
  // `describe` is called only for a dump.
  void after(std::string_view pass, const std::function<std::string()>& describe);

 private:
  void write(std::string_view pass, std::string_view extension, std::string text);

  const ir::Signature& signature_;

  std::string prefix_;
  std::string last_text_;
  int files_ = 0;
};

}  // namespace weft::compiler
