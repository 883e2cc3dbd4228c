// An op that no pass knows becomes a call, once a back end claims it.
#include <gmock/gmock.h>
#include <weft/weft.h>

#include <array>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <string>

#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/jit_state.h"
#include "jit/plan/backend.h"
#include "tests/frontend/modes.h"
#include "tracer/ops/common/slices.h"

#if WEFT_WITH_CUDA
#include "runtime/cuda/libraries.h"
#endif

#if WEFT_WITH_CPU
namespace weft::test {
namespace {

// (a, b, c) -> (a above b, c above a). Its calls are copies, which are as simple on either device.
const ir::Op& toy_op() {
  static const auto* const op =
      new ir::Op{.op_type_name = "toy",
                 .inputs = {"a", "b", "c"},
                 .outputs = {"ab", "ca"},
                 .define =
                     [](ir::Builder&, std::span<const ir::Value> in, const ir::Attributes&) {
                       return std::vector{ir::ops::concatenate(in.first(2), 0),
                                          ir::ops::concatenate(std::array{in[2], in[0]}, 0)};
                     },
                 .claimable = true};
  return *op;
}

std::atomic<int> toy_runs = 0;

class ToyCall final : public kernels::Call {
 public:
  ToyCall(kernels::Problem problem, bool on_gpu) : problem_(std::move(problem)), on_gpu_(on_gpu) {}

  std::string name() const override { return "four copies"; }
  std::size_t workspace_bytes() const override { return 0; }
  void run(const kernels::Arguments& arguments) const override {
    ++toy_runs;
    constexpr std::size_t kPieces[2][2] = {{0, 1}, {2, 0}};
    for (std::size_t result = 0; result < 2; ++result) {
      auto* to = static_cast<std::byte*>(arguments.results[result]);
      for (const std::size_t operand : kPieces[result]) {
        const std::size_t bytes = bytes_of(problem_.operands[operand]);
        copy(to, arguments.operands[operand], bytes, arguments.stream);
        to += bytes;
      }
    }
  }

 private:
  void copy(void* to, const void* from, std::size_t bytes, [[maybe_unused]] void* stream) const {
    if (!on_gpu_) std::memcpy(to, from, bytes);
#if WEFT_WITH_CUDA
    if (!on_gpu_) return;
    cuda::check(cuda::driver().cuMemcpyDtoDAsync(reinterpret_cast<CUdeviceptr>(to),
                                                 reinterpret_cast<CUdeviceptr>(from), bytes,
                                                 static_cast<CUstream>(stream)),
                "copy");
#endif
  }

  kernels::Problem problem_;
  bool on_gpu_;
};

class ClaimedOp : public ModeTest {
 protected:
  // The back end takes float32 alone.
  void SetUp() override {
    ModeTest::SetUp();
    if (IsSkipped()) return;
    compiler::Backend* backend = &compiler::cpu_backend();
#if WEFT_WITH_CUDA
    if (GetParam().on_gpu) backend = &compiler::cuda_backend(device());
#endif
    kernels::CallKind kind{.op = "toy"};
    kind.candidates = [on_gpu = GetParam().on_gpu](const kernels::Problem& problem, bool) {
      std::vector<kernels::Candidate> candidates;
      if (problem.operands[0].dtype != DType::Float32) return candidates;
      candidates.push_back({"copies", [=] { return std::make_shared<ToyCall>(problem, on_gpu); }});
      return candidates;
    };
    backend->planner().claim(std::move(kind));
  }

  static std::vector<Tensor> toy(const Tensor& a, const Tensor& b, const Tensor& c) {
    return dispatch::apply_all(toy_op(), std::array<dispatch::Operand, 3>{a, b, c}, {}, device());
  }
  static std::vector<Tensor> plain(const Tensor& a, const Tensor& b, const Tensor& c) {
    return {cat({a, b}), cat({c, a})};
  }
  // Between other ops, and with an operand that has to be copied first.
  static Tensor loss_by(const auto& op, const Tensor& x, const Tensor& y) {
    const std::vector<Tensor> both = op(x * 2, y.t(), x + 1);
    return square(both[0]).sum() + (both[1] * both[1] * both[1]).sum();
  }
  static Tensor integers(const Shape& shape) {
    return randint(-3, 4, shape, here()).to(DType::Float32);
  }
  static std::int64_t toy_launches(const JitBase& jitted) {
    return std::ranges::count(detail::last_report(jitted).launches, "toy", &ir::LaunchReport::kind);
  }
};

WEFT_IN_EVERY_MODE(ClaimedOp);

TEST_P(ClaimedOp, RunsAsACallAtAnySize) {
  const auto f = jit([](const Tensor& x, const Tensor& y) { return loss_by(toy, x, y); });
  const int before = toy_runs;
  for (const int rows : {2, 3, 3, 3, 7, 5}) {
    const Tensor x = integers({rows, 4});
    const Tensor y = integers({4, 6});
    EXPECT_TRUE(equal(f(x, y), loss_by(plain, x, y)));
  }
  EXPECT_GT(toy_runs, before);
  EXPECT_EQ(toy_launches(f), if_jitted(1));
  EXPECT_EQ(f.stats().programs, if_jitted(2));
}

TEST_P(ClaimedOp, FallsBackOnItsDefinition) {
  const auto f = jit([](const Tensor& x, const Tensor& y) { return loss_by(toy, x, y); });
  const int before = toy_runs;
  const Tensor x = integers({2, 4});
  const Tensor y = integers({4, 6});
  const Tensor wide = x.to(DType::Float64);
  EXPECT_TRUE(equal(f(wide, y.to(DType::Float64)), loss_by(plain, wide, y.to(DType::Float64))));
  EXPECT_TRUE(equal(f(x.narrow(0, 0, 0), y), loss_by(plain, x.narrow(0, 0, 0), y)));
  EXPECT_EQ(toy_runs, before);
}

TEST_P(ClaimedOp, HasDerivativesOfAnyOrder) {
  const Tensor x = integers({3, 4}).requires_grad_();
  const Tensor y = integers({4, 6}).requires_grad_();
  const auto derivatives = [&](const auto& op) {
    std::vector<Tensor> found = autograd::grad({loss_by(op, x, y)}, {x, y}, {.create_graph = true});
    found.push_back(autograd::grad({square(found[0]).sum()}, {x})[0]);
    return found;
  };
  const auto f = jit([&] { return derivatives(toy); });
  const std::vector<Tensor> found = f();
  const std::vector<Tensor> wanted = derivatives(plain);
  for (std::size_t i = 0; i < wanted.size(); ++i) EXPECT_TRUE(equal(found[i], wanted[i])) << i;
  EXPECT_EQ(toy_launches(f), if_jitted(1));
}

TEST_P(ClaimedOp, ComesBackFromTheDiskCache) {
  if (!GetParam().jitted) GTEST_SKIP() << "an eager op's program is not stored";
  const Tensor x = integers({3, 4});
  const Tensor y = integers({4, 6});
  const Tensor wanted = loss_by(plain, x, y);
  std::string folder = std::filesystem::temp_directory_path() / "weft-toy-XXXXXX";
  const std::string usual = cache_directory();
  set_cache_directory(mkdtemp(folder.data()));
  set_cache_enabled(true);
  std::array<CacheStats, 2> after;
  std::array<Tensor, 2> found;
  for (int round = 0; round < 2; ++round) {
    const auto f = jit([&] { return loss_by(toy, x, y); });
    found[round] = f();
    after[round] = cache_stats();
    EXPECT_EQ(toy_launches(f), 1);
  }
  set_cache_enabled(false);
  set_cache_directory(usual);
  std::filesystem::remove_all(folder);
  EXPECT_TRUE(equal(found[1], wanted));
  EXPECT_EQ(after[1].misses, after[0].misses);
  EXPECT_EQ(after[1].hits, after[0].hits + 1);
}

}  // namespace
}  // namespace weft::test
#endif
