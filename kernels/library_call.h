// Convolution and matmul, as problems that a vendor library can plan and run.
#pragma once

#include <weft/dtype.h>
#include <weft/shape.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace weft::kernels {

enum class ConvolutionKind : std::uint8_t {
  Forward,         // (x, w) -> y
  DataGradient,    // (dy, w) -> dx
  WeightGradient,  // (dy, x) -> dw
};

// Shapes are in PyTorch's logical order: x is [N, C, spatial...], w is [K, C / groups, window...]
// and y is [N, K, spatial...], with 1 to 3 spatial dimensions and no size of 0. All three lie in
// memory channels-last, and have one dtype.
struct ConvolutionProblem {
  ConvolutionKind kind = ConvolutionKind::Forward;
  DType dtype = DType::Float32;
  Shape x;
  Shape w;
  Shape y;
  Dims stride;
  Dims padding;  // On both sides.
  Dims dilation;
  std::int64_t groups = 1;
  bool allow_tf32 = false;
  bool steady_weights = false;  // See Packing.
};

// out[batch, m, n] = a[batch, m, k] x b[batch, k, n], with no size of 0. Each matrix is dense, and
// the batch is outermost. `out` is row-major; a transposed operand is column-major.
struct MatmulProblem {
  DType dtype = DType::Float32;
  std::int64_t batch = 1;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  bool a_transposed = false;
  bool b_transposed = false;
  bool allow_tf32 = false;
  bool wide_result = false;  // `out` is float32, although `dtype` is a half type.
  // Adds LibraryOperands::bias, of n elements, to each row. Only a GPU is asked, with a batch of 1.
  bool adds_bias = false;
  bool steady_weights = false;  // See Packing.

  DType result_type() const { return wide_result ? DType::Float32 : dtype; }
};

// Every field, as text: a cache key and a label.
std::string to_string(const ConvolutionProblem& problem);
std::string to_string(const MatmulProblem& problem);

// A CPU kernel that a call runs on each part of its result, once, as soon as that part is final.
struct Epilogue {
  // Each task takes LibraryCall::epilogue_lanes() elements.
  void (*function)(const std::uint64_t* arguments, std::int32_t begin, std::int32_t end);
  const std::uint64_t* arguments;
  std::int32_t lanes;
  // What else it reads or writes that is laid out as the result is, to be fetched beforehand.
  std::span<const void* const> companions;

  void operator()(std::int64_t first, std::int64_t count) const {
    function(arguments, static_cast<std::int32_t>(first) / lanes,
             static_cast<std::int32_t>(first + count) / lanes);
  }
};

// The layout in which a CPU call works on `b`. When a problem has steady weights, `b` is expected
// to be the same from run to run, and its caller may keep it packed. The result has the same bits
// whether it does or not.
struct Packing {
  std::string name;  // Equal for calls that can use each other's.
  std::size_t bytes = 0;
};

struct LibraryOperands {
  const void* a = nullptr;
  const void* b = nullptr;
  void* out = nullptr;
  void* workspace = nullptr;
  void* stream = nullptr;  // The CUstream, on a GPU.
  const void* bias = nullptr;
  const Epilogue* epilogue = nullptr;
  const void* packed = nullptr;  // When set, it takes the place of `b`.
  std::span<std::byte> spare;    // For a call that has outgrown its workspace.
};

// How many plans a device remembers. A program keeps its own alive.
inline constexpr std::size_t kRememberedPlans = 4096;

// One problem, planned and ready to run from any thread. On a GPU, pointers are aligned to
// kBufferAlignment, and run() only queues work, so it may be captured. On the CPU, `a` and `b`
// may be a caller's memory, aligned only to their element.
class LibraryCall {
 public:
  virtual ~LibraryCall() = default;

  // The library and its choice of algorithm, for reports.
  virtual std::string name() const = 0;
  virtual std::size_t workspace_bytes() const = 0;
  // The size of the spare that it wants: 0, unless the number of threads has changed since it was
  // planned and its workspace no longer does. Given too little, it allocates as it runs.
  virtual std::size_t spare_bytes() const { return 0; }
  // If it takes an Epilogue, the number of elements that all parts are a multiple of. Otherwise 0.
  virtual std::int32_t epilogue_lanes() const { return 0; }
  virtual void run(const LibraryOperands& operands) const = 0;

  // A call may drop its machine code between runs, and make it again, except while what this
  // returns is held.
  virtual std::shared_ptr<const void> retain() const { return nullptr; }

  // Of 0 bytes if it works on `b` as it lies, or if its weights are not steady.
  virtual Packing packing() const { return {}; }
  // Writes `b` to `out` in that layout.
  virtual void pack(const LibraryOperands& /*operands*/) const {}
};

}  // namespace weft::kernels
