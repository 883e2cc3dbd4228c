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
#include "runtime/base/once_cache.h"
#include "tracer/recording/cache_miss.h"
#include "tracer/recording/compiled.h"
#include "tracer/recording/recording.h"

namespace weft::trace {

class Recording;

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

// The first sizes that it meets get a program of their own. Once some have varied, one program
// serves all values of those, and a size that keeps coming back earns its own. Thread-safe.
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

    CallRecord last_call;
  };

  explicit Function(const Options& options)
      : options_(options), own_(options.max_programs), families_(options.max_programs) {}

  // The program of a sealed recording.
  CompiledRef program_for(const Recording& recording, Hash key);
  bool allows_breaks() const { return !options_.error_on_break; }
  void finish_call(CallRecord record);

  // Refuses all further compiles, once it can serve each size that has varied.
  void freeze();
  History history() const;

  // Holds the programs of backward passes that run outside `jit` through this function's results.
  std::shared_ptr<Function> backward_function();

 private:
  struct Family;

  enum class Compiles : std::uint8_t { Refused, OnlyIfNeeded, AlsoForSpeed };

  CompiledRef find_general(Family& family, const Recording& recording, Hash key, const Sizes& sizes,
                           Compiles allowed);
  CompiledRef own_program(const Recording& recording, Hash key, bool earned);
  CompiledRef add_general(Family& family, Source source, std::span<const std::int64_t> slots,
                          bool with_ones);
  Compiles compiles_allowed() const;
  Miss explain(const Source& source) const;
  void admit_compile(const std::string& reason);
  void note_compile(const Compiled& compiled, std::string reason);

  Options options_;
  OnceCache<Hash, CompiledRef> own_;  // By the recording's key.
  OnceCache<Hash, std::shared_ptr<Family>> families_;

  mutable ForkSafeMutex mutex_;
  bool frozen_ = false;
  int lone_resizes_ = 0;  // Programs for new sizes of ops that no program with symbols can serve.
  History history_;
  std::shared_ptr<Function> backward_;
};

}  // namespace weft::trace
