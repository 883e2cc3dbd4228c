#include "runtime/cpu/thread_pool.h"

#include <omp.h>
#include <pthread.h>
#include <weft/settings.h>

#include <algorithm>

#include "runtime/base/arithmetic.h"
#include "runtime/cpu/contention.h"

namespace weft {
namespace {

// GNU OpenMP does not notice a fork(), and in the child would wait for threads that are gone. So
// the forking thread's team ends first, and each process starts another when it next needs one.
[[maybe_unused]] const int kRegistered =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

}  // namespace

int team_size() {
  return omp_in_parallel() != 0 ? 1 : std::min(get_num_threads(), omp_get_thread_limit());
}

void detail::run_ranges(std::int64_t count, RangeFunction function, const void* context) {
  if (count <= 0) return;
  const int threads = team_size();
  if (threads == 1) return function(context, 0, count);
  watch_for_contention(threads);
  // The whole team even for little work: GNU OpenMP ends the threads that a smaller team leaves
  // out.
#pragma omp parallel num_threads(threads)
  {
    const std::int64_t team = omp_get_num_threads();
    const std::int64_t member = omp_get_thread_num();
    const std::int64_t begin = divide_up(count * member, team);
    const std::int64_t end = divide_up(count * (member + 1), team);
    if (begin < end) function(context, begin, end);
  }
}

OpenMpThreads::OpenMpThreads(int threads)
    : threads_before_(omp_get_max_threads()), dynamic_before_(omp_get_dynamic()) {
  omp_set_num_threads(threads);
  omp_set_dynamic(0);
  watch_for_contention(threads);
}

OpenMpThreads::~OpenMpThreads() {
  omp_set_num_threads(threads_before_);
  omp_set_dynamic(dynamic_before_);
}

}  // namespace weft
