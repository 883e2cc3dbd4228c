/// @file
/// Where the time goes. `WEFT_PROFILE` profiles a whole program without changing it.
#pragma once

#include <weft/device.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
/// Timing of kernels.
namespace weft::profiler {

namespace detail {
class Session;
class Range;
}  // namespace detail

/// For Profile.
struct ProfileOptions {
  /// The trace keeps this many events, the first ones. The table counts them all.
  std::size_t max_trace_events = 1'000'000;
};

/// For Profile::table().
struct TableOptions {
  /// Kernels beyond this many are summed in one line.
  std::size_t row_limit = 100;
};

/// The totals of one kernel, library call or named range.
struct Row {
  /// "elementwise", "reduction", "convolution", "matmul", "collective" or "range".
  std::string kind;
  /// As in the table.
  std::string name;
  /// The ops that it computes a part of.
  std::vector<std::string> ops;
  /// Where it ran.
  Device device = Device::cpu();
  /// How often.
  std::int64_t calls = 0;
  /// Summed over the calls, as the next two are. Time is measured by the clock on the CPU. On a GPU
  /// it comes from CUDA events, and includes the launch if the GPU was waiting for the host.
  double seconds = 0;
  /// Read and written. Each operand and result counts once, whether it is in a cache or in memory.
  double bytes = 0;
  /// Floating-point operations. A matmul or a convolution counts two for each product of the direct
  /// method, even when Winograd runs. A fused kernel counts one for each arithmetic primitive on
  /// reals, including `exp`, and one for each element that it reduces.
  double flops = 0;
};

/// Times every kernel and library call that any thread launches, eager or jitted, from its
/// construction until stop(). Reading it waits for the GPUs. Thread-safe; profiles may overlap.
///
/// Copies between devices, and ops that the reference interpreter runs, are not listed. With no
/// profile active, a program pays one atomic load and each launch one null test. `WEFT_PROFILE`
/// reports nothing in the child of a fork.
class Profile {
 public:
  explicit Profile(const ProfileOptions& options = {});
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// Ends the timing. What has been timed can still be read.
  void stop();

  /// The longest total first.
  std::vector<Row> key_averages() const;
  /// Calls, time, GB/s and GFLOP/s, as text.
  std::string table(const TableOptions& options = {}) const;
  /// Writes JSON that Perfetto and chrome://tracing open. It warns if there were more events than
  /// the trace keeps.
  void export_chrome_trace(const std::filesystem::path& path) const;

 private:
  std::shared_ptr<detail::Session> session_;
};

/// Names the calling thread's time until the end of its scope: in any profile, and as an NVTX
/// range.
class RecordFunction {
 public:
  explicit RecordFunction(std::string_view name);
  ~RecordFunction();
  RecordFunction(const RecordFunction&) = delete;
  RecordFunction& operator=(const RecordFunction&) = delete;

 private:
  std::unique_ptr<detail::Range> range_;
};

}  // namespace weft::profiler
#pragma GCC visibility pop
