// One GPU: its primary context and Weft's streams on it.
#pragma once

#include <weft/device.h>
#include <weft/error.h>

#include <mutex>
#include <string>

#include "runtime/cuda/libraries.h"

namespace weft::cuda {

// Two streams on which programs are captured and algorithms timed, apart from the work stream so
// that other threads can go on queueing there. Hold `mutex` to use them.
struct PrivateStreams {
  std::mutex mutex;
  CUstream main = nullptr;
  CUstream side = nullptr;  // A parallel branch, which yields to `main`.
};

class Context {
 public:
  // Never destroyed: the driver may shut down before any static's destructor runs. Throws Error,
  // saying why, when the device cannot be used.
  static Context& of(Device device);

  // Every entry into CUDA code starts with this, whatever the thread did before.
  void make_current() const;
  // For destructors: makes it current and calls `release`. A failure is dropped, since it means
  // that the process is exiting, or that CUDA has failed and says so at its next use.
  template <typename Release>
  void clean_up(const Release& release) const {
    try {
      make_current();
      release();
    } catch (const Error&) {
      return;
    }
  }

  Device device() const { return device_; }
  const std::string& name() const { return name_; }
  // 90 for sm_90.
  int architecture() const { return architecture_; }
  int multiprocessors() const { return multiprocessors_; }

  // All of the device's work is ordered on this stream, which is never captured.
  CUstream work_stream() const { return work_stream_; }
  // Where a program's collectives run beside its kernels. Each run forks from the work stream, and
  // joins it again.
  CUstream collective_stream() const { return collective_stream_; }
  // Where a batch is copied while the work stream uses the one before.
  CUstream upload_stream() const { return upload_stream_; }
  PrivateStreams& private_streams() { return private_streams_; }
  // Held while a program is queued. Its first run is on the private streams, and no other program
  // may run meanwhile, since split reductions share their counters. It is taken before those
  // streams' mutex.
  std::mutex& queueing_mutex() const { return queueing_mutex_; }

  // Waits for all queued kernels, and keeps captures from starting while the result is held: what
  // it takes to unload code, for which the driver does not promise to wait. The context is current.
  [[nodiscard]] std::unique_lock<std::mutex> drain();

 private:
  explicit Context(Device device);

  Device device_;
  std::string name_;
  int architecture_ = 0;
  int multiprocessors_ = 0;
  CUcontext context_ = nullptr;
  CUstream work_stream_ = nullptr;
  CUstream collective_stream_ = nullptr;
  CUstream upload_stream_ = nullptr;
  PrivateStreams private_streams_;
  mutable std::mutex queueing_mutex_;
};

// The number of GPUs that the driver sees. Throws Error, saying why, when it cannot be used.
int start_driver();

// Whether the machine has one, usable or not.
bool has_gpu();

// 0, with the reason in the log, when the driver or a library is missing or every GPU is too old.
int usable_device_count();

}  // namespace weft::cuda
