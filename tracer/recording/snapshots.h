// Copies of arrays: to other devices, and of borrowed memory for ops that will read it after its
// owner may have changed it.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "tracer/recording/array.h"

namespace weft::trace {

// Integers that go from the host to a GPU take their range along, so that they can be checked there
// without a wait.
ArrayRef copy_to(Device device, const ir::TensorType& type, const ir::Storage& source);

// What a computed array holds now, in memory that Weft owns.
ArrayRef private_copy(const Array& array);

// The same, for an array that may be read many times. Copies of host memory that has not changed in
// between share a buffer. Each is still an array of its own, so a recording's key does not depend
// on the contents.
class Snapshots {
 public:
  ArrayRef take(const Array& array);
  void clear() {
    if (!latest_.empty()) latest_.clear();
  }

 private:
  std::unordered_map<std::uint64_t, std::weak_ptr<Buffer>> latest_;  // By the source's serial.
};

}  // namespace weft::trace
