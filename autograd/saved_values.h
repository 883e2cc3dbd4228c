// What a tape node keeps for its backward pass, or knows how to compute again.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "tracer/recording/array.h"

namespace weft::autograd {

// A stretch of the forward pass whose nodes keep nothing. When one of them needs its values the
// stretch runs again, and the nth node that it then makes supplies those of the nth original.
class Recomputation : public std::enable_shared_from_this<Recomputation> {
 public:
  // Calls `first` now; `again` must record the same ops.
  static void run(const std::function<void()>& first, std::function<void()> again);

  // Calls `body` as if no stretch were running, so that its nodes keep their values.
  static void exempt(const std::function<void()>& body);

  explicit Recomputation(std::function<void()> again) : again_(std::move(again)) {}

 private:
  friend class SavedValues;

  struct Slot {
    std::vector<ir::TensorType> types;
    std::optional<std::vector<trace::Operand>> values = {};
  };

  std::size_t reserve(const std::vector<trace::Operand>& values);
  void supply(const std::vector<trace::Operand>& values);
  std::vector<trace::Operand> take(std::size_t slot);

  std::function<void()> again_;
  std::vector<Slot> slots_;
  // While it runs again: how many nodes it has made.
  std::optional<std::size_t> supplied_;
};

class SavedValues {
 public:
  SavedValues() = default;
  // Within a Recomputation, keeps only its place there.
  explicit SavedValues(std::vector<trace::Operand> values);

  // Throws after release(), in the name of the op that saved them.
  std::vector<trace::Operand> get(std::string_view op_type_name) const;
  // Numbers alone cost nothing to keep, so a view can be gone through any number of times.
  void release();

 private:
  std::vector<trace::Operand> values_;
  std::shared_ptr<Recomputation> recomputation_;
  std::size_t slot_ = 0;
  bool has_arrays_ = false;
  bool released_ = false;
};

}  // namespace weft::autograd
