#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "tests/sim/state.h"

namespace weft::sim {

// The objects behind one of a library's opaque handle types. A handle is never given out twice.
template <typename Handle, typename Object>
class Handles {
 public:
  explicit Handles(const char* what) : what_(what) {}

  Handle add(Object object) {
    // Clear of the small numbers that name the default streams.
    const auto handle = reinterpret_cast<Handle>(std::uintptr_t{++issued_} << 8);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  Object& operator[](Handle handle) {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) {
      violate(CUDA_ERROR_INVALID_HANDLE, "the {} was destroyed, or never created", what_);
    }
    return found->second;
  }

  void remove(Handle handle) {
    (*this)[handle];
    objects_.erase(handle);
  }

 private:
  const char* what_;
  std::uint64_t issued_ = 0;
  std::map<Handle, Object> objects_;
};

}  // namespace weft::sim
