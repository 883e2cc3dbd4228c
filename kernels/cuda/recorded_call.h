#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "kernels/call.h"
#include "runtime/cuda/launch.h"

namespace weft::cuda {

// A call whose kernels can read all their addresses and sizes from a record in device memory. A
// graph that holds it therefore serves any call with the same kernels, on any buffers.
//
// Each kernel's parameters are the record itself, and an address that takes its place unless it is
// null. The kernel may start early, and spare blocks of its grid return at once.
class RecordedCall : public kernels::Call {
 public:
  static constexpr std::size_t kMaxWords = 64;

  // Equal for calls that have the same kernels.
  CUfunction identity() const { return grids_.front().function; }
  // Those of its largest grid.
  std::int64_t blocks() const;

  // Appends the record, which has the same length in calls of the same identity.
  virtual void write_record(const kernels::Arguments& arguments,
                            std::vector<std::uint64_t>& words) const = 0;

  void run(const kernels::Arguments& arguments) const final;
  // With a `bound` other than 0, each grid has that many blocks.
  void run_from(CUdeviceptr record, std::int64_t bound, CUstream stream, EarlyStart early) const;

 protected:
  // Before it is run.
  void add_launch(const KernelGrid& grid) { grids_.push_back(grid); }

  template <typename Record>
  static void append(const Record& record, std::vector<std::uint64_t>& words) {
    constexpr std::size_t kWords = sizeof(Record) / sizeof(std::uint64_t);
    static_assert(kWords <= kMaxWords && kWords * sizeof(std::uint64_t) == sizeof(Record));
    words.resize(words.size() + kWords);
    std::memcpy(&words[words.size() - kWords], &record, sizeof(Record));
  }

 private:
  std::vector<KernelGrid> grids_;
};

}  // namespace weft::cuda
