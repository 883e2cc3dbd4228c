// Users' kernels, on the CPU and on CUDA.
#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "tests/frontend/modes.h"

namespace weft {
namespace {

class UserKernels : public test::ModeTest {};

// a * b * b.
KernelDefinition weighted_square() {
  return {.name = "weighted_square",
          .cpu =
              [](const KernelArrays& arrays) {
                std::ranges::transform(arrays.input<float>(0), arrays.input<float>(1),
                                       arrays.result<float>(0).begin(),
                                       [](float a, float b) { return a * b * b; });
              },
          .cuda = R"(
extern "C" __global__ void weighted_square(const Input0* a, const Input1* b, Result0* out, long long n) {
  const long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i < n) out[i] = a[i] * b[i] * b[i];
})",
          .backward =
              [](const KernelGradients& call) {
                const Tensor shared = call.gradients[0] * call.inputs[1];
                return std::vector{shared * call.inputs[1], shared * call.inputs[0] * 2};
              }};
}

TEST_P(UserKernels, RunInOneProgramWithTheirBackward) {
  const Kernel kernel(weighted_square());
  const Tensor a = leaf({1, 2, 3, 4});
  const Tensor b = leaf({1, 2, 3, 4});
  const auto step = jit([&] {
    Tensor y = kernel({a.reshape({2, 2}).t(), b.reshape({2, 2}) + 1})[0] + 1;
    y.sum().backward();
    return y;
  });
  EXPECT_VALUES(step(), 5, 28, 33, 101);
  EXPECT_VALUES(a.grad(), 4, 16, 9, 25);
  EXPECT_VALUES(b.grad(), 4, 18, 16, 40);
  for (int i = 0; i < 4; ++i) EXPECT_VALUES(step(), 5, 28, 33, 101);
  EXPECT_EQ(step.stats().breaks, 0);
  EXPECT_EQ(step.stats().programs, if_jitted(2));  // The second adds to the gradients.
}

TEST_P(UserKernels, TakeAnySizeAndGoThroughVmapAndScan) {
  const Kernel kernel(weighted_square());
  const auto cube = jit([&](const Tensor& x) { return kernel({x, x})[0]; });
  for (const std::int64_t size : {3, 5, 7, 300, 1000, 0}) {
    const Tensor x = randn({size}, here());
    EXPECT_TRUE(allclose(cube(x), x * x * x)) << size;
  }
  EXPECT_LE(cube.stats().programs, 4);
  const Tensor rows = floats({1, 2, 3, 4}).reshape({2, 2});
  EXPECT_VALUES(vmap(cube)(rows), 1, 8, 27, 64);
  const auto body = [&](const Tensor& carry, const Tensor& x) {
    return std::pair(kernel({carry, x})[0], nullptr);
  };
  EXPECT_VALUES(scan(body, ones({2}, here()), rows).first, 9, 64);
}

TEST_P(UserKernels, ChooseTheirResultsAndLaunch) {
  const Kernel ends(
      {.name = "ends",
       .results =
           [](const std::vector<Tensor>& x) {
             return std::vector<TensorSpec>{{{x[0].size(0)}}, {{}, DType::Int32}};
           },
       .cpu =
           [](const KernelArrays& arrays) {
             const std::int64_t columns = arrays.input_spec(0).shape[1];
             for (std::size_t row = 0; float& end : arrays.result<float>(0))
               end = arrays.input<float>(0)[++row * columns - 1];
             arrays.result<std::int32_t>(1)[0] = static_cast<std::int32_t>(columns);
           },
       .cuda =
           R"(extern "C" __global__ void ends(const float* x, float* last, int* width, long long columns) {
  last[blockIdx.x] = x[(blockIdx.x + 1) * columns - 1];
  if (blockIdx.x == 0) *width = columns;
})",
       .launch =
           [](const std::vector<Tensor>& x) {
             return KernelLaunch{x[0].size(0), 1, {x[0].size(1)}};
           }});
  const Tensor x = leaf({1, 2, 3, 4, 5, 6});
  const std::vector<Tensor> results = jit([&] { return ends({x.reshape({2, 3})}); })();
  EXPECT_VALUES(results[0], 3, 6);
  EXPECT_VALUES(results[1], 3);
  EXPECT_ERROR(results[0].sum().backward(), "ends: the kernel has no backward");
}

TEST_P(UserKernels, TwoWithOneNameStayApart) {
  for (const int amount : {1, 2}) {
    const Kernel fill({.name = "fill",
                       .cpu =
                           [=](const KernelArrays& arrays) {
                             arrays.result<float>(0)[0] = static_cast<float>(amount);
                           },
                       .cuda = "extern \"C\" __global__ void fill(const float*, float* y, long "
                               "long) { if (threadIdx.x == 0) *y = " +
                               std::to_string(amount) + "; }"});
    EXPECT_VALUES(jit([&] { return fill({floats({0})})[0]; })(), static_cast<double>(amount));
  }
}

WEFT_IN_EVERY_MODE(UserKernels);

TEST(UserKernel, WhatItThrowsFailsTheCallAndChangesNothing) {
  const Kernel fails({.name = "fails",
                      .cpu = [](const KernelArrays&) { throw std::runtime_error("no {} luck"); }});
  const Tensor total = zeros({1});
  EXPECT_ERROR(jit([&] { total.add_(fails({ones({1})})[0]); })(), "fails: no {} luck");
  EXPECT_VALUES(total, 0);
  EXPECT_ERROR(Kernel(weighted_square())({ones({1}).to(DType::Float64), ones({1})}),
               "weighted_square: it asks for the elements of a float64 tensor as float32");
  const Kernel reenters({.name = "reenters",
                         .cpu = [](const KernelArrays&) { (ones({3}) + 1).sum().item<float>(); }});
  EXPECT_ERROR(reenters({ones({1})}), "reenters: a kernel's function cannot use tensors");
  EXPECT_ERROR(Kernel({.name = "a b", .cuda = "x"}), "must be an identifier");
}

TEST(UserKernel, RefusesAResultThatNoTensorCouldHold) {
  const auto run = [](const Shape& shape) {
    return Kernel({.name = "k",
                   .results = [&](const auto&) { return std::vector{TensorSpec{shape}}; },
                   .cpu = [](const KernelArrays&) {}})({ones({1})});
  };
  EXPECT_ERROR(run({2, -1}), "k: a result: the shape [2, -1] has a negative size");
  EXPECT_ERROR(run({std::int64_t{1} << 32, std::int64_t{1} << 31}), "is too large");
}

TEST(UserKernel, RunsOnceOnIntegers) {
  int calls = 0;
  const Kernel doubles({.name = "doubles", .cpu = [&](const KernelArrays& arrays) {
                          ++calls;
                          arrays.result<std::int64_t>(0)[0] = 2 * arrays.input<std::int64_t>(0)[0];
                        }});
  EXPECT_VALUES(doubles({ones({1}).to(DType::Int64)})[0], 2);
  EXPECT_EQ(calls, 1);
}

TEST(UserKernel, ACompileErrorShowsTheUsersLine) {
  if (cuda_device_count() == 0) GTEST_SKIP() << "no CUDA device";
  const Tensor x = ones({1}, {.device = Device::cuda()});
  const auto run = [&](const char* source) {
    return Kernel({.name = "k", .cuda = source})({x})[0].item<float>();
  };
  constexpr char kMisspelt[] =
      "extern \"C\" __global__ void k(const float* x, float* y, long long n) {\n  *y = oops;\n}";
  EXPECT_ERROR(run(kMisspelt), "(2): error");
  EXPECT_ERROR(run(kMisspelt), "*y = oops;");
  EXPECT_ERROR(run("extern \"C\" __global__ void k(const float*, float*, int) {}"),
               "k must take 2 pointers");
  EXPECT_ERROR(Kernel({.name = "k", .cpu = [](const KernelArrays&) {}})({x}),
               "has no `cuda` source");
}

}  // namespace
}  // namespace weft
