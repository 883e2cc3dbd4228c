/// @file
/// Ops from kernels of the user's own: a C++ function for the CPU, and CUDA source for a GPU.
#pragma once

#include <weft/tensor.h>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace weft {

/// The shape and dtype of a tensor.
struct TensorSpec {
  /// Its sizes.
  Shape shape;
  /// The type of its elements.
  DType dtype = DType::Float32;
};

/// The memory that a kernel's C++ function works on. All of it is dense and row-major.
class KernelArrays {
 public:
  /// The shape and dtype of an input.
  const TensorSpec& input_spec(std::size_t index) const;
  /// Those of a result.
  const TensorSpec& result_spec(std::size_t index) const;

  /// The elements of an input. Throws unless they are of type `T`.
  template <Element T>
  std::span<const T> input(std::size_t index) const {
    const std::size_t count = count_of(input_spec(index), kDTypeOf<T>);
    return {static_cast<const T*>(inputs_[index]), count};
  }
  /// Those of a result, likewise. They hold anything at first, and each must be written.
  template <Element T>
  std::span<T> result(std::size_t index) const {
    const std::size_t count = count_of(result_spec(index), kDTypeOf<T>);
    return {static_cast<T*>(results_[index]), count};
  }

 private:
  friend class KernelCall;

  static std::size_t count_of(const TensorSpec& spec, DType dtype);

  std::span<const TensorSpec> input_specs_;
  std::span<const TensorSpec> result_specs_;
  std::span<const void* const> inputs_;
  std::span<void* const> results_;
};

/// How a CUDA kernel is launched.
struct KernelLaunch {
  /// `gridDim.x`.
  std::int64_t blocks = 1;
  /// `blockDim.x`.
  std::int64_t threads = 256;
  /// Passed as `long long`, after the pointers.
  std::vector<std::int64_t> arguments = {};
};

/// What a kernel's backward is given.
struct KernelGradients {
  /// Those of the call.
  std::vector<Tensor> inputs;
  /// Likewise.
  std::vector<Tensor> results;
  /// One for each result.
  std::vector<Tensor> gradients;
};

/// For Kernel. It needs `cpu`, `cuda` or both.
struct KernelDefinition {
  /// An identifier, which errors and profiles show.
  std::string name;
  /// The results for these inputs. By default there is one, like the first input.
  std::function<std::vector<TensorSpec>(const std::vector<Tensor>& inputs)> results = nullptr;
  /// Computes the results from the inputs alone, with no use of tensors. It may be called later
  /// than the kernel was, on another thread, or not at all if the results go unused. What it throws
  /// becomes an Error.
  std::function<void(const KernelArrays& arrays)> cpu = nullptr;
  /// CUDA C++ that defines `extern "C" __global__ void name(...)`. That takes a pointer to each
  /// input and result, and then the launch's arguments. The element types are called `Input0`,
  /// `Result0` and so on.
  std::string cuda = {};
  /// By default there is a thread for each element of the first result, in whole blocks, and the
  /// one argument is their number.
  std::function<KernelLaunch(const std::vector<Tensor>& inputs)> launch = nullptr;
  /// Gives a gradient for each input, which may be undefined. It may use any ops and kernels.
  std::function<std::vector<Tensor>(const KernelGradients& call)> backward = nullptr;
};

/// An op that runs a user's kernel. Under `jit` it is a step of the program like any other.
///
///     const Kernel cube({.name = "cube", .cpu = [](const KernelArrays& arrays) {
///       std::ranges::transform(arrays.input<float>(0), arrays.result<float>(0).begin(),
///                              [](float x) { return x * x * x; });
///     }});
///     const Tensor y = cube({x})[0];
class Kernel {
 public:
  explicit Kernel(KernelDefinition definition);

  /// The results for `inputs`, of which there is at least one, all on one device.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const;

 private:
  std::shared_ptr<const KernelDefinition> definition_;
};

}  // namespace weft
#pragma GCC visibility pop
