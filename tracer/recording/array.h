// The values that tensors hold.
#pragma once

#include <weft/device.h>

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <utility>

#include "runtime/types/number.h"
#include "runtime/types/value_range.h"
#include "tracer/ir/executor.h"
#include "tracer/ir/type.h"

namespace weft::trace {

class Recording;

// An immutable value. It is pending while its recording has yet to run, and from then on it is
// computed, or it has failed and keeps the reason. Any thread may use one that is not pending.
class Array {
 public:
  // The exception to that is `changeable` memory, whose owner may rewrite it between two ops.
  Array(ir::TensorType type, ir::Storage storage, bool changeable = false)
      : type_(std::move(type)),
        device_(storage.buffer->device()),
        changeable_(changeable),
        exposed_(changeable),
        storage_(std::move(storage)) {}
  Array(const ir::TensorType& type, Device device, const Recording& recording, ir::ValueId id)
      : type_(type), device_(device), recording_(&recording), id_(id) {}
  // One that has no memory and was never given a value. It counts as failed, and `reason` is
  // what reading it says.
  static std::shared_ptr<Array> make_unset(const ir::TensorType& type, Device device, Layout layout,
                                           const char* reason = kNeverLoaded);
  ~Array() { delete range_.load(std::memory_order_relaxed); }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;

  const ir::TensorType& type() const { return type_; }
  Device device() const { return device_; }
  bool changeable() const { return changeable_; }

  // Null unless it is pending. It may be another thread's: compare it, never follow it.
  const Recording* recording() const { return recording_.load(std::memory_order_acquire); }
  bool pending() const { return recording() != nullptr; }
  bool computed() const { return !pending() && !failure_; }
  bool unset() const { return unset_; }
  // Of an array that is computed or unset.
  const Layout& layout() const { return storage_.layout; }

  // Of an array that is not pending. Throws if it has failed.
  const ir::Storage& storage() const {
    if (failure_) fail_for_lack_of_value();
    return storage_;
  }

  // Bounds on its integers, if any are known. The first that are set stay.
  const ValueRange* range() const { return exposed_ ? nullptr : range_.load(); }
  void set_range(const ValueRange& range) const;
  // Adds to what knowing the range would have been worth so far, and returns the sum.
  std::int64_t add_interest(std::int64_t worth) const {
    return exposed_ ? worth : interest_ += worth;
  }
  // Says that code outside Weft can reach the memory, so that no range is trusted.
  void expose() const { exposed_ = true; }

 private:
  friend class Recording;

  static constexpr const char* kNeverLoaded =
      "it was made with no initialisation, and nothing has been loaded into it";

  Array(ir::TensorType type, Device device, Layout layout, const char* reason);

  [[noreturn]] void fail_for_lack_of_value() const;

  void settle(ir::Storage storage, std::exception_ptr failure = nullptr) {
    storage_ = std::move(storage);
    failure_ = std::move(failure);
    recording_.store(nullptr, std::memory_order_release);
  }

  ir::TensorType type_;
  Device device_;
  bool changeable_ = false;
  bool unset_ = false;
  mutable std::atomic<bool> exposed_ = false;
  std::atomic<const Recording*> recording_ = nullptr;
  ir::ValueId id_ = -1;  // Its number in the recording, while it is pending.
  ir::Storage storage_;
  std::exception_ptr failure_;
  mutable std::atomic<const ValueRange*> range_ = nullptr;
  mutable std::atomic<std::int64_t> interest_ = 0;
};

// The count of these references is what tells whether a value is still needed, and whether its
// buffer may be overwritten. Keep none longer than you must.
using ArrayRef = std::shared_ptr<Array>;

// An input of an op: an array, or else a number that the program gets at run time.
struct Operand {
  ArrayRef array;
  Number number = {};

  ir::TensorType type() const {
    if (array) return array->type();
    return {std::holds_alternative<double>(number) ? DType::Float64 : DType::Int64, {}};
  }
};

// Where a tensor and its views keep their current value. Trace::assign() changes it.
struct Cell {
  ArrayRef value;
  // While `value` is pending: whether it will take over the buffer of the cell's last computed one.
  bool updating = false;
};

}  // namespace weft::trace
