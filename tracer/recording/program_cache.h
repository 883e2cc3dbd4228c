// Compiled recordings, found by their keys.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/base/hash.h"
#include "runtime/base/once_cache.h"
#include "tracer/ir/executor.h"
#include "tracer/recording/checks.h"

namespace weft::trace {

// The executor that compiles recordings. The frontend installs one, and tests may choose another.
ir::Executor* installed_executor();
void install_executor(ir::Executor& executor);

// What a program is compiled from: the ops as they were recorded.
struct Source {
  ir::Graph graph;
  ir::Signature signature;
  // For each check that the ops expand to, whether it is known to pass.
  std::vector<bool> settled_checks = {};
};

// With its composites expanded and its checks lowered: what an executor takes.
ir::CheckedGraph lower(const Source& source);

struct Compiled {
  // Null when nothing is left of the recording: no live value and no check.
  std::shared_ptr<ir::Program> program;
  // With any, the program's further results say which one failed.
  std::vector<ir::LoweredCheck> checks;
  // Kept by a jitted function, to say how the next miss differs.
  std::unique_ptr<const Source> source;
};

using CompiledRef = std::shared_ptr<const Compiled>;

// Lowers and compiles. `before_compiling` is called only if there is something to compile, and may
// refuse by throwing.
Compiled compile(const Source& source, const std::function<void()>& before_compiling = {});

class Recording;

// For a sealed recording that no jitted function keeps: its kernels take their sizes as arguments.
Compiled compile_generic(const Recording& recording);
// The same, from a cache that the whole process shares.
CompiledRef eager_program_for(const Recording& recording, Hash key);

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
