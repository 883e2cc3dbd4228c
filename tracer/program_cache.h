// Compiled recordings, found by their keys.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/hash.h"
#include "runtime/once_cache.h"
#include "tracer/executor.h"

namespace weft::trace {

// The executor that compiles recordings. The frontend installs one, and tests may choose another.
ir::Executor* installed_executor();
void install_executor(ir::Executor& executor);

// What a program is compiled from: the ops as they were recorded.
struct Source {
  ir::Graph graph;
  ir::Signature signature;
};

struct Compiled {
  // Null when nothing is left of the recording: no live value and no check.
  std::shared_ptr<ir::Program> program;
  // The messages of its checks. With any, the program's last result says which one failed.
  std::vector<std::string> checks;
  // Kept by a jitted function, to say how the next miss differs.
  std::unique_ptr<const Source> source;
};

using CompiledRef = std::shared_ptr<const Compiled>;

// Expands the composites, lowers the checks and compiles. `before_compiling` is called only if
// there is something to compile, and may refuse by throwing.
Compiled compile(const Source& source, const std::function<void()>& before_compiling = {});

// Keeps the most recently used programs. Thread-safe.
class ProgramCache {
 public:
  explicit ProgramCache(std::size_t capacity) : programs_(capacity) {}

  // On a miss one thread calls `make`. Others that want the same key wait; the rest carry on.
  CompiledRef find_or_make(Hash recording_key, const std::function<Compiled()>& make);

  // Most recently used first.
  std::vector<CompiledRef> programs() const { return programs_.values(); }
  std::size_t size() const { return programs_.size(); }
  void clear() { programs_.clear(); }

 private:
  OnceCache<Hash, CompiledRef> programs_;
};

}  // namespace weft::trace
