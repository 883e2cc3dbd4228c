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

  enum class Fit : std::uint8_t {
    Suited,  // Only a program that was made for sizes of these classes.
    Valid,   // Failing that, any that gives the right result.
  };
  // Null if there is none.
  CompiledRef find(std::span<const std::int64_t> slots, Fit fit) const;
  // The oldest goes when there are too many.
  void add(GeneralProgram program);
  // Each at the sizes that it was made with, the latest first.
  std::vector<CompiledRef> all() const;

 private:
  using List = std::vector<std::shared_ptr<const GeneralProgram>>;

  std::shared_ptr<const List> list() const;

  std::size_t capacity_;
  mutable ForkSafeMutex mutex_;
  std::shared_ptr<const List> list_ = std::make_shared<const List>();  // The oldest first.
};

}  // namespace weft::trace
