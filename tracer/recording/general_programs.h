#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "runtime/base/fork.h"
#include "tracer/recording/compiled.h"

namespace weft::trace {

// The programs that serve many sizes of one family. Thread-safe.
class GeneralPrograms {
 public:
  explicit GeneralPrograms(std::size_t capacity) : capacity_(capacity) {}

  // The best that fits no worse than `worst`. Null if there is none.
  CompiledRef find(std::span<const std::int64_t> slots, GeneralProgram::Fit worst) const;
  // The oldest goes when there are too many.
  void add(GeneralProgram program);
  // Each at the sizes that it was made with, the latest first.
  std::vector<CompiledRef> all() const;

  std::size_t size() const { return list()->size(); }
  // How many have exactly these groups of slots as their symbols.
  std::size_t count_with(const ir::SlotGroups& groups) const;

 private:
  using List = std::vector<std::shared_ptr<const GeneralProgram>>;

  std::shared_ptr<const List> list() const;

  std::size_t capacity_;
  mutable ForkSafeMutex mutex_;
  std::shared_ptr<const List> list_ = std::make_shared<const List>();  // The oldest first.
};

}  // namespace weft::trace
