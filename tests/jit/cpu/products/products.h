// Running a planned convolution or matmul on plain arrays, and what it should give.
#pragma once

#include <sys/mman.h>

#include <array>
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

// An epilogue. // Its arguments are the elements, their size, and how many a task takes.
void flip_signs(const std::uint64_t* arguments, std::int32_t begin, std::int32_t end);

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
// With `negate`, an epilogue changes the sign of each element. With `packed`, the call gets that
// and no `b`.
inline Array run(const ProductCall& call, const Case& test, bool negate = false,
                 const Buffer* packed = nullptr) {
  constexpr std::size_t kMargin = 1024;
  const std::size_t out_bytes = test.wanted.size() * element_size(test.dtype);
  const Buffer out(Device::cpu(), out_bytes + kMargin);
  const Buffer workspace(Device::cpu(), call.workspace_bytes() + kMargin);
  for (const Buffer* buffer : {&out, &workspace})
    std::memset(buffer->data(), 0xFF, buffer->bytes());
  const std::array<std::uint64_t, 3> arguments = {
      std::bit_cast<std::uint64_t>(out.data()), element_size(test.dtype),
      static_cast<std::uint64_t>(call.epilogue_lanes())};
  const void* prefetched = out.data();
  const kernels::Epilogue epilogue{
      flip_signs, arguments.data(), call.epilogue_lanes(), {&prefetched, 1}};
  const Fenced a(test.a);
  const Fenced b(test.b);
  call.run({a.data(), packed == nullptr ? b.data() : nullptr, out.data(), workspace.data(), nullptr,
            nullptr, negate ? &epilogue : nullptr, packed == nullptr ? nullptr : packed->data()});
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
