// The handles and headers of the tensors that a jitted body reads, such as a model's weights.
//
// A program pushes them out of the processor's caches. Recording the next call would then wait for
// each in turn, from the handle to the cell, the array and the buffer: 0.4 ms for a token of a
// 30-layer decoder. So each read prefetches what came a little later in the call before.
#pragma once

#include <weft/tensor.h>

#include <atomic>
#include <cstddef>
#include <vector>

namespace weft::detail {

class WorkingSet {
 public:
  // One call. It does nothing inside another, or while another thread's call has the set.
  class Call {
   public:
    explicit Call(WorkingSet& set);
    ~Call();
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

   private:
    WorkingSet* set_ = nullptr;
  };

  // Says that the calling thread's next call is likely to read this defined tensor too.
  static void note(const Tensor& tensor);

 private:
  // They may dangle, so they are only ever prefetched.
  struct Addresses {
    const void* handle;
    const void* impl;
    const void* cell;
    const void* array;
    const void* buffer;
  };

  std::vector<Addresses> tensors_;
  std::size_t next_ = 0;
  std::atomic<bool> in_use_ = false;
};

}  // namespace weft::detail
