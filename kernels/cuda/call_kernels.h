// The kernels of kernels/cuda/device/calls, from which calls are made that no library has.
#pragma once

#include <weft/dtype.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "kernels/call.h"
#include "kernels/cuda/nvrtc.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/launch.h"

namespace weft::cuda {

// One of those files, with the types and constants that it leaves open. No size is among them, so
// there are few variants in all.
class CallSource {
 public:
  // Defines Element and Real.
  CallSource(std::string_view file, DType element);
  // A user's source, whose errors are the user's, and name the lines of `name`.
  static CallSource of_user(std::string_view name, std::string text);

  // A bool is an unsigned char there.
  CallSource& with_type(std::string_view name, DType dtype);
  CallSource& with_constant(std::string_view name, int value);

  // Needs no GPU.
  Compilation compile(int architecture) const;

  // One of its kernels, which stays loaded for as long as the process lives. The first use takes
  // the file's machine code from the disk cache, or compiles it. Thread-safe.
  CUfunction kernel(Context& context, const char* entry) const;

 private:
  CallSource() = default;

  std::string text() const;
  std::string cached_cubin(int architecture) const;

  std::string file_;
  std::string definitions_;
  std::string users_text_;
};

// Queues a kernel whose one parameter is a struct.
template <typename Struct>
void launch_with(const KernelGrid& grid, Struct argument, const kernels::Arguments& call) {
  void* parameter = &argument;
  launch_kernel(grid, &parameter, static_cast<CUstream>(call.stream));
}

// Hands out the parts of a call's workspace, each aligned as a buffer is.
class WorkspaceLayout {
 public:
  // Gives the part's offset.
  std::size_t add(std::int64_t elements, DType dtype);
  std::size_t add_bytes(std::size_t bytes);

  std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

}  // namespace weft::cuda
