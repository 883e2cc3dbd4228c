// Running a planned convolution or matmul on plain arrays, and what it should give.
#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "jit/cpu/kernel_cache.h"
#include "kernels/problem_sizes.h"
#include "runtime/base/arithmetic.h"
#include "runtime/memory/memory.h"
#include "tests/jit/cpu/support.h"

namespace weft::testing {

using kernels::ConvolutionKind;
using kernels::ConvolutionProblem;
using kernels::MatmulProblem;
using kernels::ProductCall;
using std::int64_t;

inline constexpr std::array kKinds = {ConvolutionKind::Forward, ConvolutionKind::DataGradient,
                                      ConvolutionKind::WeightGradient};

// A problem's operands, and what it should give.
struct Case {
  DType dtype;  // Of the result.
  Array a;
  Array b;
  std::vector<double> wanted;
};

inline Array array_of(DType dtype, const std::vector<double>& values) {
  Array array(dtype, std::ssize(values));
  for (int64_t i = 0; i < array.size(); ++i) array.set(i, values[i]);
  return array;
}

struct Geometry {
  Shape x;
  Shape w;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

inline ConvolutionProblem problem_of(const Geometry& g, ConvolutionKind kind,
                                     DType dtype = DType::Float32) {
  ConvolutionProblem problem{kind, dtype, g.x, g.w, {g.x[0], g.w[0]}};
  problem.groups = g.x[1] / g.w[1];
  for (std::size_t d = 2; d < g.x.size(); ++d) {
    problem.y.push_back((g.x[d] + 2 * g.padding - g.dilation * (g.w[d] - 1) - 1) / g.stride + 1);
    problem.stride.push_back(g.stride);
    problem.padding.push_back(g.padding);
    problem.dilation.push_back(g.dilation);
  }
  return problem;
}

// The result of any direction, from ProductOperands' a and b.
std::vector<double> convolve(const ConvolutionProblem& p, const std::vector<double>& first,
                             const std::vector<double>& second);

// Copies its elements, and may change their signs.
class CopyingKernel final : public kernels::BlockKernel {
 public:
  CopyingKernel(const void* from, void* to, DType dtype, bool negates)
      : from_(from),
        to_(to),
        stream_{to, static_cast<int64_t>(element_size(dtype))},
        negates_(negates) {
    prefetched = {&stream_, 1};
  }
  CopyingKernel(const CopyingKernel&) = delete;
  CopyingKernel& operator=(const CopyingKernel&) = delete;
  ~CopyingKernel() = default;

  void run_on(const void* moved, const kernels::Rectangle& part, int64_t worker) const override;

  int64_t elements() const { return elements_; }
  int64_t workers() const { return std::bit_width(workers_.load()); }

 private:
  const void* from_;
  void* to_;
  Stream stream_;
  bool negates_;
  mutable std::atomic<int64_t> elements_ = 0;
  mutable std::atomic<std::uint64_t> workers_ = 0;
};

// A copy of an array that ends where memory does, so that reading past it is a fault.
class Fenced {
 public:
  explicit Fenced(const Array& array)
      : bytes_(array.size() * element_size(array.dtype())),
        readable_(round_up(bytes_, kPageBytes)),
        pages_(static_cast<char*>(
            mmap(nullptr, readable_ + kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(pages_, readable_, PROT_READ | PROT_WRITE);
    std::memcpy(data(), array.data(), bytes_);
  }
  ~Fenced() { munmap(pages_, readable_ + kPageBytes); }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;

  void* data() const { return pages_ + readable_ - bytes_; }

 private:
  static constexpr std::size_t kPageBytes = 4096;

  std::size_t bytes_;
  std::size_t readable_;
  char* pages_;
};

// The result and the workspace start as NaNs, and are followed by bytes that must not change.
// With `negate`, an epilogue changes the sign of each element, and prologues bring whichever
// operands they can. With `packed`, the call gets that and no `b`.
inline Array run(const ProductCall& call, const Case& test, bool negate = false,
                 const Buffer* packed = nullptr) {
  constexpr std::size_t kMargin = 1024;
  const std::size_t out_bytes = test.wanted.size() * element_size(test.dtype);
  const Buffer out(Device::cpu(), out_bytes + kMargin);
  const Buffer workspace(Device::cpu(), call.workspace_bytes() + kMargin);
  for (const Buffer* buffer : {&out, &workspace})
    std::memset(buffer->data(), 0xFF, buffer->bytes());
  const kernels::BlockSupport support = negate ? call.block_support() : kernels::BlockSupport();
  CopyingKernel epilogue(out.data(), out.data(), test.dtype, /*negates=*/true);
  epilogue.consumes = support.spares_result;
  const Fenced a(test.a);
  const Fenced b(test.b);
  const std::array prologues = {CopyingKernel(test.a.data(), a.data(), test.a.dtype(), false),
                                CopyingKernel(test.b.data(), b.data(), test.b.dtype(), false)};
  kernels::BlockKernels blocks{support.epilogue ? &epilogue : nullptr};
  for (const std::size_t i : {0, 1}) {
    if (!support.prologue[i] || (i == 1 && packed != nullptr)) continue;
    const Array& operand = i == 0 ? test.a : test.b;
    std::memset((i == 0 ? a : b).data(), 0xFF, operand.size() * element_size(operand.dtype()));
    blocks.prologue[i] = &prologues[i];
  }
  call.run({.a = a.data(),
            .b = packed == nullptr ? b.data() : nullptr,
            .out = out.data(),
            .workspace = workspace.data(),
            .blocks = blocks,
            .packed = packed == nullptr ? nullptr : packed->data()});
  for (const std::size_t i : {0, 1}) {
    if (blocks.prologue[i] == nullptr) continue;
    const Array& operand = i == 0 ? test.a : test.b;
    int64_t present = 0;
    for (int64_t j = 0; j < operand.size(); ++j) present += std::isnan(operand.real(j)) ? 0 : 1;
    EXPECT_GE(prologues[i].elements(), present) << call.name();
    EXPECT_LE(prologues[i].elements(), operand.size()) << call.name();
  }
  if (support.summing_workers > 0) {
    EXPECT_LE(epilogue.workers(), support.summing_workers) << call.name();
  }
  for (const Buffer* buffer : {&out, &workspace}) {
    const char* end = static_cast<const char*>(buffer->data()) + buffer->bytes();
    EXPECT_EQ(std::string(end - kMargin, end), std::string(kMargin, '\xFF')) << call.name();
  }
  Array result(test.dtype, std::ssize(test.wanted));
  std::memcpy(result.data(), out.data(), out_bytes);
  return result;
}

// What it does not write stays NaN.
inline std::unique_ptr<Buffer> pack(const ProductCall& call, const Case& test) {
  auto packed = std::make_unique<Buffer>(Device::cpu(), call.packing().bytes);
  std::memset(packed->data(), 0xFF, packed->bytes());
  const Buffer workspace(Device::cpu(), call.workspace_bytes());
  call.pack({.b = Fenced(test.b).data(), .out = packed->data(), .workspace = workspace.data()});
  return packed;
}

class ProductTest : public TargetTest {
 protected:
  // Caches a quarter of the usual size, so that small problems take several blocks.
  static cpu::KernelCache& cache() {
    static std::map<std::string, cpu::KernelCache> caches;
    cpu::Processor processor = cpu::find_processor(GetParam());
    processor.l1_bytes = 8 << 10;
    processor.l2_bytes = 128 << 10;
    return caches.try_emplace(GetParam(), processor).first->second;
  }
};

}  // namespace weft::testing
