// How the tracer runs a graph without knowing the compiler.
#pragma once

#include <weft/device.h>
#include <weft/settings.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "runtime/memory/memory.h"
#include "runtime/types/layout.h"
#include "runtime/types/number.h"
#include "tracer/ir/graph.h"

namespace weft::ir {

// A computed value. Its type is known to whoever holds it.
struct Storage {
  std::shared_ptr<Buffer> buffer;
  Layout layout;
};

// "Output `output` is the new value of the tensor whose old value is input `input`." Both have one
// type, and no input or output is in two updates.
struct Update {
  std::size_t input;
  std::size_t output;
};

// What a program is compiled for, beside its graph.
struct Signature {
  Device device;
  // Each input's layout; none for a number, which is an int64 or float64 scalar given by value.
  std::vector<std::optional<Layout>> inputs;
  std::vector<Update> updates;
  Tf32Policy tf32;
  // Kernels take even their fixed sizes as arguments, so that programs which differ only in those
  // share them.
  bool generic_sizes = false;
  // The program will run many times: worth timing algorithms for, keeping its memory, and
  // replaying as a CUDA Graph. True for a jitted function, false for an eager op.
  bool repeated = false;
};

// A buffer on the program's device, or a number. The caller keeps the buffer alive during the run.
// The buffer of an updated input is overwritten: the caller first copies one that is borrowed or
// that anything else needs, another input included.
using Argument = std::variant<Buffer*, Number>;

struct LaunchReport {
  // "elementwise", "reduction", "convolution", "matmul", "loop", "collective", or a claimed op's
  // name.
  std::string kind;
  // The kernel's or the library algorithm's name, with its sizes.
  std::string name;
  // The origins of the nodes that it computes, without repeats.
  std::vector<std::string> ops;
  std::size_t bytes_read = 0;
  std::size_t bytes_written = 0;
  // Floating-point operations, as jit/planning/report.h counts them.
  double flops = 0;
  // Whether it reads a whole tensor in another order than it writes.
  bool transposes = false;
};

struct ProgramReport {
  // What one run launches, in order, library calls included.
  std::vector<LaunchReport> launches;
  // Why neighbouring kernels stayed apart, a sentence each.
  std::vector<std::string> refused_fusions;
  std::size_t arena_bytes = 0;
  // The arena and the results.
  std::size_t peak_bytes = 0;
};

class Program {
 public:
  virtual ~Program() = default;

  // Returns a Storage for each output. Its buffer is the caller's alone to read and, through a
  // later update, to overwrite, when exclusively_held() says so. An update's result is in its
  // input's buffer and layout, and its entry here has a null buffer. If this throws before the
  // device has started, no input was written. Thread-safe; on a GPU it only queues the work.
  virtual std::vector<Storage> run(std::span<const Argument> arguments) = 0;

  virtual const ProgramReport& report() const = 0;

  // For a program of a graph with symbols: the same for other values of those, or null if it does
  // not serve them. It takes microseconds, and shares the code. Thread-safe.
  virtual std::shared_ptr<Program> resized(std::span<const std::int64_t> /*symbols*/) const {
    return nullptr;
  }
};

// Whether nothing but `storage` can see its buffer.
inline bool exclusively_held(const Storage& storage) {
  return storage.buffer.use_count() == 1 && !storage.buffer->borrowed();
}

class Executor {
 public:
  virtual ~Executor() = default;

  // Whether a graph for that device may have symbols. Its program is then for their samples.
  virtual bool takes_symbols(Device /*device*/) const { return false; }

  // `graph` holds only primitives and claimable composites, and no Check. Thread-safe. Programs are
  // not cached here, but kernels are.
  virtual std::shared_ptr<Program> compile(const Graph& graph, const Signature& signature) = 0;
};

}  // namespace weft::ir
