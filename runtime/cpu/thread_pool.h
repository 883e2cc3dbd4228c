// The threads that CPU code runs on: OpenMP's, so that generated kernels and oneDNN share one pool
// instead of spinning against each other.
#pragma once

#include <cstdint>

namespace weft {

// The size of the team that the calling thread gets: get_num_threads(), or 1 inside a parallel
// region, be it ours or the host program's.
int team_size();

namespace detail {

using RangeFunction = void (*)(const void* context, std::int64_t begin, std::int64_t end);
void run_ranges(std::int64_t count, RangeFunction function, const void* context);

}  // namespace detail

// Cuts [0, count) into one contiguous range for each thread and calls `body(begin, end)` on those
// that are not empty. `body` must not throw.
template <typename Body>
void parallel_ranges(std::int64_t count, const Body& body) {
  if (count == 1) return body(0, 1);
  detail::run_ranges(
      count,
      [](const void* context, std::int64_t begin, std::int64_t end) {
        (*static_cast<const Body*>(context))(begin, end);
      },
      &body);
}

// While it lives, a library that the calling thread enters finds OpenMP set to exactly `threads`.
// These settings are per thread, and the host program gets its own back.
class OpenMpThreads {
 public:
  explicit OpenMpThreads(int threads);
  ~OpenMpThreads();
  OpenMpThreads(const OpenMpThreads&) = delete;
  OpenMpThreads& operator=(const OpenMpThreads&) = delete;

 private:
  int threads_before_;
  int dynamic_before_;
};

}  // namespace weft
