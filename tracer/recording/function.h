// What a jitted function remembers from call to call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "runtime/base/fork.h"
#include "tracer/recording/program_cache.h"
#include "tracer/recording/recording.h"

namespace weft::trace {

// A place where a trace had to run before its function returned.
struct Break {
  // "item", or "a copy to another device".
  const char* cause;
  // Its line is 0 when the user's code has no part in it.
  std::source_location at = {};
};

// "item at train.cpp:12".
std::string to_string(const Break& where);

// What one call ran.
struct CallRecord {
  std::vector<CompiledRef> programs;
  std::vector<Break> breaks;
};

// Thread-safe.
class Function {
 public:
  struct Options {
    bool error_on_break = false;
    std::optional<std::int64_t> max_compiles;
    std::size_t max_programs = 0;
  };

  struct History {
    std::int64_t calls = 0;
    std::int64_t compiles = 0;
    std::string last_compile_reason;
    bool generic_sizes = false;  // Of the last compile.
    CallRecord last_call;
  };

  explicit Function(const Options& options) : options_(options), cache_(options.max_programs) {}

  // The program of a sealed recording.
  CompiledRef program_for(const Recording& recording, Hash key);
  bool allows_breaks() const { return !options_.error_on_break; }
  void finish_call(CallRecord record);

  // Refuses all further compiles.
  void freeze();
  History history() const;

  // Holds the programs of backward passes that run outside `jit` through this function's results.
  std::shared_ptr<Function> backward_function();

 private:
  Compiled compile_recording(const Recording& recording);
  void admit_compile(const std::string& reason);

  Options options_;
  ProgramCache cache_;

  mutable ForkSafeMutex mutex_;
  bool frozen_ = false;
  int resizes_ = 0;
  History history_;
  std::shared_ptr<Function> backward_;
};

}  // namespace weft::trace
