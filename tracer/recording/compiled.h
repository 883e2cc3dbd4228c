// A recording as a program.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tracer/ir/sizes/generalize.h"
#include "tracer/recording/source.h"

namespace weft::trace {

// The executor that compiles recordings. The frontend installs one, and tests may choose another.
ir::Executor* installed_executor();
void install_executor(ir::Executor& executor);

// One executor's programs are no answer for another's.
Hash for_installed_executor(Hash key);

// What is the same at all the sizes that a program serves.
struct Compilation {
  // With any, the program's further results say which one failed.
  std::vector<ir::LoweredCheck> checks;
  // At the sizes that it was compiled with. An eager op keeps it only for its checks' messages.
  std::optional<Source> source;
  // A line for each value that has a size which varies, and does not follow from an earlier line.
  std::vector<std::string> varying;
};

struct Compiled {
  // Null when nothing is left of the recording: no live value and no check.
  std::shared_ptr<ir::Program> program;
  std::shared_ptr<const Compilation> compilation;
  // For a program that serves many sizes, the slots and the symbols' values of this one.
  std::vector<std::int64_t> slots;
  std::vector<std::int64_t> symbols;

  // At its own sizes.
  Source source() const;
  ir::LoweredCheck check(std::size_t number) const;
};

using CompiledRef = std::shared_ptr<const Compiled>;

// Lowers and compiles. `before_compiling` is called only if there is something to compile, and may
// refuse by throwing.
CompiledRef compile(Source source, const std::function<void()>& before_compiling = {});

// A program for many sizes of one family of recordings.
struct GeneralProgram {
  ir::SizeMatcher matcher;
  ir::SlotGroups groups;
  CompiledRef first;

  // Null if it does not serve them.
  CompiledRef at(std::span<const std::int64_t> slots) const;
  // How near its symbols would be to the classes of size that it was made for.
  enum class Fit : std::uint8_t { Suited, SuitedButForOnes, Valid };
  Fit fit(std::span<const std::int64_t> slots) const;
};

// As compile(), with a symbol for each of `groups`. `slots` are the source's.
GeneralProgram compile_general(const Source& source, std::span<const std::int64_t> slots,
                               const ir::SlotGroups& groups, ir::Heuristics heuristics,
                               const std::function<void()>& before_compiling = {});

}  // namespace weft::trace
