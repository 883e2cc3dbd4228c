/// @file
/// Sharing memory with other libraries through DLPack. Include <dlpack/dlpack.h> to look inside.
#pragma once

#include <weft/tensor.h>

#include <source_location>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

#pragma GCC visibility push(default)
namespace weft {

/// For to_dlpack() and from_dlpack().
///
/// On CUDA, an export makes the other library's stream wait for Weft's work so far. An import, and
/// the deleter of an export, make Weft's stream wait for the other. The host waits for Weft's
/// stream before it calls an import's deleter.
struct DLPackOptions {
  /// For CUDA memory, the `cudaStream_t` on which the other library uses it. Null is the legacy
  /// default stream. An export needs the stream until its deleter has been called.
  void* stream = nullptr;
  /// For an import: a promise that the other library will not change the memory, as for borrow().
  bool immutable = false;
};

/// The tensor's present value, read-only and without a copy, unless the tensor is a view. Its
/// strides are those of Weft's layout. A later change in place gives the tensor other memory, so
/// the export stays as it is. The receiver must call the deleter, once.
[[nodiscard]] DLManagedTensorVersioned* to_dlpack(
    const Tensor& tensor, const DLPackOptions& options = {},
    std::source_location at = std::source_location::current());

/// The same for a library from before DLPack 1.0, which cannot be told not to write.
[[nodiscard]] DLManagedTensor* to_dlpack_legacy(
    const Tensor& tensor, const DLPackOptions& options = {},
    std::source_location at = std::source_location::current());

/// Wraps the memory as borrow() does, if it is dense in some order of its dimensions, and otherwise
/// copies it. Takes over `managed` even when it throws, and calls its deleter once. Most CPU memory
/// from NumPy and PyTorch is not aligned as borrow() needs, so clone a tensor that you use often.
Tensor from_dlpack(DLManagedTensorVersioned* managed, const DLPackOptions& options = {});
Tensor from_dlpack(DLManagedTensor* managed, const DLPackOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
