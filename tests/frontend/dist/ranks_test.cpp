// Tests that hold in a world of any size. They run in this process, which is a world of one, and
// launch_test.cpp runs them again on every rank of larger ones.
#include <unistd.h>
#include <weft/dist.h>
#include <weft/weft.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <optional>

#include "frontend/tensor/jit_state.h"
#include "jit/executors.h"
#include "runtime/base/processors.h"
#include "tests/frontend/modes.h"
#include "tracer/recording/compiled.h"

#if WEFT_WITH_CUDA
#include "tests/sim/sim.h"
#endif

namespace weft::test {
namespace {

using dist::DistributedDataParallel;
using dist::ReduceOp;

// Over all ranks, of 1 + rank.
double total() { return dist::world_size() * (dist::world_size() + 1) / 2.0; }
double mean() { return total() / dist::world_size(); }

testing::AssertionResult same_on_all_ranks(const nn::Module& module) {
  testing::AssertionResult result = testing::AssertionSuccess();
  for (const auto& [name, tensor] : module.state_dict()) {
    const Tensor own = tensor.to(Device::cpu());
    if (dist::broadcast(own).to_vector<double>() != own.to_vector<double>()) {
      result = testing::AssertionFailure() << name << " differs from rank 0's";
    }
  }
  return result;
}

class Ranks : public ModeTest {
 protected:
  void SetUp() override {
    if (GetParam().on_gpu && (!WEFT_WITH_NCCL || cuda_device_count() < dist::world_size())) {
      GTEST_SKIP() << "needs NCCL, and a GPU for each rank";
    }
    ModeTest::SetUp();
  }

  static Device device() { return GetParam().on_gpu ? dist::device() : Device::cpu(); }
  // `values` times 1 + rank.
  static Tensor own(std::vector<float> values) {
    for (float& value : values) value *= static_cast<float>(1 + dist::rank());
    return tensor(values, {.device = device()});
  }
};
WEFT_IN_EVERY_MODE(Ranks);

class JittedRanks : public Ranks {};
WEFT_JITTED_ON_EACH_DEVICE(JittedRanks);

TEST_P(Ranks, ASamplerKnowsItsRank) {
  const data::DistributedSampler sampler{.shuffle = false};
  EXPECT_EQ(sampler({.dataset_size = dist::world_size()}), std::vector<std::int64_t>{dist::rank()});
}

TEST_P(Ranks, ReduceBroadcastAndGather) {
  const int last = dist::world_size() - 1;
  auto all = jit([&](const Tensor& x) {
    return std::vector<Tensor>{dist::all_reduce(x),
                               dist::all_reduce(x, ReduceOp::Avg),
                               dist::all_reduce(x, ReduceOp::Max),
                               dist::all_reduce(x, ReduceOp::Min),
                               dist::all_reduce(x, ReduceOp::Product),
                               dist::broadcast(x, last),
                               dist::all_gather(x)};
  });
  const double n = dist::world_size();
  // The third call is a replay on a GPU.
  for (const float k : {1.F, 2.F, 3.F}) {
    const std::vector<Tensor> results = all(own({k, -1}));
    EXPECT_VALUES(results[0], k * total(), -total());
    EXPECT_VALUES(results[1], k * mean(), -mean());
    EXPECT_VALUES(results[2], k * n, -1);
    EXPECT_VALUES(results[3], k, -n);
    EXPECT_VALUES(results[4], std::pow(k, n) * std::tgamma(n + 1),
                  std::pow(-1, n) * std::tgamma(n + 1));
    EXPECT_VALUES(results[5], k * n, -n);
    std::vector<double> gathered;
    for (int i = 1; i <= n; ++i) gathered.insert(gathered.end(), {k * i * 1.0, -1.0 * i});
    EXPECT_EQ(results[6].shape(), Shape({dist::world_size(), 2}));
    EXPECT_TRUE(holds(results[6], gathered));
  }
  EXPECT_EQ(all.stats().programs, if_jitted(1));
  EXPECT_EQ(all.stats().breaks, 0);
}

TEST_P(Ranks, ANanOnAnyRankWinsAMinimumOrAMaximum) {
  const float first = dist::rank() == 0 ? NAN : 1;
  const float last = dist::rank() == dist::world_size() - 1 ? NAN : 1;
  auto nans = jit([](const Tensor& x) {
    return isnan(cat({dist::all_reduce(x, ReduceOp::Min), dist::all_reduce(x, ReduceOp::Max)}));
  });
  EXPECT_VALUES(nans(own({first, last, INFINITY})), 1, 1, 0, 1, 1, 0);
}

TEST_P(JittedRanks, EveryDtypeAndShapeTravels) {
  const int last = dist::world_size() - 1;
  std::vector<Tensor> inputs;
  for (int i = 0; i <= static_cast<int>(DType::Float64); ++i) {
    const std::vector<int> values = {0, dist::rank() == last ? 1 : 0, 1 + dist::rank()};
    inputs.push_back(tensor(values).to(static_cast<DType>(i)).to(device()));
  }
  const auto results = jit([&] {
    std::vector<std::pair<Tensor, Tensor>> pairs;
    for (const Tensor& x : inputs)
      pairs.emplace_back(dist::all_reduce(x), dist::broadcast(x, last));
    return pairs;
  })();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool flags = inputs[i].dtype() == DType::Bool;
    EXPECT_EQ(results[i].first.dtype(), inputs[i].dtype());
    EXPECT_VALUES(results[i].first, 0, 1, flags ? 1 : total());
    EXPECT_VALUES(results[i].second, 0, 1, flags ? 1.0 : dist::world_size());
  }

  const Tensor x = own({1, 2, 3, 4}).reshape({2, 2}).requires_grad_();
  const auto [transposed, scalar, nothing] = jit([&] {
    return std::tuple(dist::all_reduce(x.t()), dist::all_gather(x[0][0]),
                      dist::all_gather(x.narrow(0, 0, 0)));
  })();
  EXPECT_VALUES(transposed, total(), 3 * total(), 2 * total(), 4 * total());
  EXPECT_FALSE(transposed.requires_grad());
  EXPECT_EQ(scalar.shape(), Shape({dist::world_size()}));
  EXPECT_EQ(nothing.shape(), Shape({dist::world_size(), 0, 2}));
}

// Only rank 0 uses the results, or breaks its trace, so a collective that was dropped, merged or
// moved on any other would be paired with the wrong one.
TEST_P(JittedRanks, CollectivesAreNeverDroppedMergedOrReordered) {
  const bool first = dist::rank() == 0;
  auto f = jit([&](const Tensor& x) {
    const Tensor slow = dist::all_reduce(matmul(x.unsqueeze(1), x.unsqueeze(0)));
    const Tensor a = dist::all_reduce(x);
    EXPECT_TRUE(!first || holds(a, {total(), 2 * total()}));
    const Tensor b = dist::all_reduce(first ? x * 2 : x);
    const Tensor on_host = dist::all_reduce(ones({1}));
    EXPECT_TRUE(!first || holds(on_host, {1.0 * dist::world_size()}));
    dist::barrier();
    const Tensor c = dist::all_reduce(x, ReduceOp::Max);
    return first ? std::vector{b, c} : std::vector<Tensor>();
  });
  for (int call = 0; call < 3; ++call) {
    const std::vector<Tensor> results = f(own({1, 2}));
    if (!first) continue;
    EXPECT_VALUES(results[0], total() + 1, 2 * total() + 2);
    EXPECT_VALUES(results[1], 1.0 * dist::world_size(), 2.0 * dist::world_size());
  }
}

struct Net : nn::Module {
  nn::Conv2d conv{2, 4, 3};
  nn::Linear hidden{16, 7};
  nn::Linear head{7, 3};
  WEFT_MEMBERS(conv, hidden, head)
  Tensor operator()(const Tensor& x) const { return head(tanh(hidden(relu(conv(x)).flatten(1)))); }
};

// Small enough to give Net several buckets.
constexpr dist::DataParallelOptions kSmallBuckets{.bucket_cap_mb = 64.0 / (1 << 20)};

TEST_P(Ranks, TrainAsOneProcessDoesOnTheJoinedBatch) {
  if (GetParam().on_gpu && !GetParam().jitted) GTEST_SKIP() << "too many kernels to simulate";
  constexpr optim::SGDOptions kSgd{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01};
  const auto stepper = [](const Net& net, optim::SGD& optimizer) {
    return jit([&](const Tensor& x, const Tensor& y) {
      optimizer.zero_grad();
      cross_entropy(net(x), y).backward();
      optimizer.step();
    });
  };
  Net alone;
  manual_seed(dist::rank());
  Net net;
  net.to(device());
  const DistributedDataParallel ddp(net, kSmallBuckets);
  optim::SGD alone_optimizer(alone.parameters(), kSgd);
  optim::SGD optimizer(net.parameters(), kSgd);
  auto alone_step = stepper(alone, alone_optimizer);
  auto step = stepper(ddp.module(), optimizer);

  manual_seed(1);
  for (int i = 0; i < 4; ++i) {
    const Tensor x = randn({2 * dist::world_size(), 2, 4, 4});
    const Tensor y = randint(0, 3, {2 * dist::world_size()});
    alone_step(x, y);
    const auto share = [](const Tensor& all) {
      return all.narrow(0, 2 * dist::rank(), 2).clone().to(device());
    };
    step(share(x), share(y));
  }
  EXPECT_TRUE(same_on_all_ranks(net));
  const StateDict expected = alone.state_dict();
  for (const auto& [name, tensor] : net.state_dict()) {
    EXPECT_TRUE(holds(tensor, expected.at(name).to_vector<double>())) << name;
  }
  EXPECT_EQ(step.stats().programs, if_jitted(1));
  EXPECT_EQ(step.stats().breaks, 0);
}

struct Scalars : nn::Module {
  nn::Parameter a{ones({1})};
  nn::Parameter b{ones({1})};
  nn::Parameter c{ones({1})};
  nn::Buffer seen{zeros({1})};
  WEFT_MEMBERS(a, b, c, seen)
  Tensor operator()(const Tensor& x) const {
    seen.add_(x);
    return (c * x).sum();
  }
};

TEST_P(JittedRanks, AnImportedModelTrains) {
  const std::filesystem::path file =
      std::filesystem::temp_directory_path() / ("weft-ranks-" + std::to_string(getpid()) + ".onnx");
  manual_seed(dist::rank());
  io::save_onnx(file, nn::Linear(2, 1), {ones({1, 2})});
  io::OnnxModel model = io::load_onnx(file, {.device = device()});
  std::filesystem::remove(file);
  const DistributedDataParallel ddp(model);
  const Tensor weight = model.state_dict().at("weight");
  const Tensor before = weight.clone();
  optim::SGD optimizer(model.parameters(), {.lr = 1});
  jit([&](const Tensor& x) {
    model({x})[0].sum().backward();
    optimizer.step();
  })(own({1, 1}).unsqueeze(0));
  EXPECT_TRUE(same_on_all_ranks(model));
  EXPECT_TRUE(allclose(before - weight, full_like(weight, mean()), {.atol = 1e-5}));
}

TEST_P(Ranks, AParameterThatOneRankUsedIsAveragedAndOneThatNoneUsedDoesNotMove) {
  Scalars net;
  net.to(device());
  const DistributedDataParallel ddp(net);
  optim::SGD optimizer(net.parameters(), {.lr = 0.5, .weight_decay = 0.25});
  auto step = jit([&](const Tensor& x, int user) {
    optimizer.zero_grad();
    (dist::rank() == user ? ddp(x) + (net.a * 4).sum() : ddp(x)).backward();
    optimizer.step();
  });
  // So the ranks compile, capture and replay at different times.
  for (const int user : {0, 0, 0, dist::world_size() - 1, 0}) {
    step(own({1}), user);
    EXPECT_VALUES(net.a.grad(), 4.0 / dist::world_size());
    EXPECT_FALSE(net.b.grad().defined());
    EXPECT_VALUES(net.b, 1);
    EXPECT_VALUES(net.c.grad(), mean());
  }
  EXPECT_VALUES(net.seen, 5);
  EXPECT_TRUE(same_on_all_ranks(net));
}

TEST_P(Ranks, NoSyncAddsLocallyAndTheNextPassAveragesTheSums) {
  Scalars net;
  net.to(device());
  const DistributedDataParallel ddp(net, {.broadcast_buffers = false});
  const double factor = 1 + dist::rank();
  auto pass = jit([&](const Tensor& x) { (ddp(x) + (net.a * x).sum()).backward(); });
  {
    const auto guard = ddp.no_sync();
    // Not even equally often.
    for (int i = 0; i <= dist::rank(); ++i) pass(own({1 / static_cast<float>(factor)}));
  }
  const Tensor handle = net.a.grad();
  EXPECT_VALUES(handle, factor);
  // The backward pass may also run outside the jitted function.
  jit([&](const Tensor& x) { return ddp(x); })(own({2})).backward();
  EXPECT_VALUES(handle, mean());
  EXPECT_VALUES(net.c.grad(), 3 * mean());
  EXPECT_VALUES(net.seen, 3 * factor);
}

TEST_P(JittedRanks, TwoModelsTwoPassesAndAParameterThatThaws) {
  Scalars first;
  Scalars second;
  first.to(device());
  second.to(device(), DType::BFloat16);
  first.a.requires_grad_(false);
  const DistributedDataParallel first_ddp(first);
  std::optional<DistributedDataParallel<Scalars>> second_ddp(second);
  auto step = jit([&](const Tensor& x) {
    first.zero_grad();
    second.zero_grad();
    const Tensor other = second(x.to(DType::BFloat16));
    (dist::rank() == 0 ? first(x) + other : other + first(x)).backward();
    (first(x) + (first.a * x).sum()).backward();
  });
  step(own({1}));
  EXPECT_FALSE(first.a.grad().defined());
  EXPECT_VALUES(first.c.grad(), 2 * mean());
  EXPECT_VALUES(second.c.grad(), mean());

  first.a.requires_grad_(true);
  second_ddp.reset();
  step(own({1}));
  EXPECT_VALUES(first.a.grad(), mean());
  EXPECT_VALUES(second.c.grad(), 1.0 + dist::rank());
}

TEST_P(JittedRanks, BucketsStartDuringTheBackwardPass) {
  if (dist::world_size() == 1) GTEST_SKIP() << "needs several ranks";
  Net net;
  net.to(device());
  const DistributedDataParallel ddp(net, kSmallBuckets);
  auto step = jit([&](const Tensor& x) {
    net.zero_grad();
    ddp(x).sum().backward();
  });
  const Tensor x = ones({2, 2, 4, 4}).to(device());
  step(x);
  const std::vector<ir::LaunchReport> launches = detail::last_report(step).launches;
  const auto collective = std::ranges::find(launches, "collective", &ir::LaunchReport::kind);
  EXPECT_NE(std::ranges::find(collective, launches.end(), "convolution", &ir::LaunchReport::kind),
            launches.end());
#if WEFT_WITH_CUDA
  if (!GetParam().on_gpu || !sim::simulated()) return;
  for (int i = 0; i < 2; ++i) step(x);
  const sim::Counters before = sim::counters();
  step(x);
  const sim::Counters replay = sim::counters() - before;
  EXPECT_EQ(replay.collectives,
            std::ranges::count(launches, "collective", &ir::LaunchReport::kind));
  EXPECT_EQ(replay.launches, replay.collectives);  // All else is in graphs.
  EXPECT_EQ(replay.captures, 0);
  EXPECT_GE(replay.beside_collectives, 3);
#endif
}

TEST(World, TheInterpreterRunsCollectives) {
  const Tensor x = tensor({1.F + static_cast<float>(dist::rank())});
  trace::install_executor(compiler::interpreting_executor());
  EXPECT_VALUES(dist::all_reduce(x), total());
  EXPECT_VALUES(dist::broadcast(x), 1);
  EXPECT_VALUES(dist::all_gather(x).sum(), total());
  trace::install_executor(compiler::compiling_executor());
}

TEST(World, ALongVectorTravelsInPieces) {
  const Tensor index = arange(700'001).to(DType::Float64);
  const Tensor x = index * (1 + dist::rank());
  EXPECT_VALUES(abs(dist::all_reduce(x, ReduceOp::Avg) - index * mean()).max(), 0);
  EXPECT_VALUES(abs(dist::broadcast(x) - index).max(), 0);
}

TEST(World, BadArgumentsAreRefused) {
  const Tensor x = tensor({1, 2});
  EXPECT_ERROR(dist::all_reduce(x, ReduceOp::Avg), "Avg needs a floating-point tensor");
  EXPECT_ERROR(dist::broadcast(x, dist::world_size()), "but the ranks are 0 to");
  EXPECT_ERROR(dist::all_gather(Tensor()), "all_gather: the tensor is undefined");
  EXPECT_ERROR(dist::set_timeout(0), "expected a positive number of seconds");
  Scalars net;
  EXPECT_ERROR(DistributedDataParallel(net, {.bucket_cap_mb = 0}), "must be positive");
}

class SeveralRanks : public testing::Test {
 protected:
  void SetUp() override {
    if (dist::world_size() == 1) GTEST_SKIP() << "needs several ranks";
  }
};

TEST_F(SeveralRanks, ShareTheirHostsProcessors) {
  if (std::getenv("WEFT_NUM_THREADS") != nullptr || std::getenv("OMP_NUM_THREADS") != nullptr)
    GTEST_SKIP() << "the threads are chosen";
  const auto neighbours =
      1 + dist::all_reduce(tensor({dist::local_rank()}), ReduceOp::Max).item<int>();
  EXPECT_EQ(get_num_threads(), std::max(1, usable_processors() / neighbours));
}

TEST_F(SeveralRanks, DifferentCallsAreAnErrorOnAllAndTheJobGoesOn) {
  const bool first = dist::rank() == 0;
  EXPECT_ERROR(dist::all_reduce(ones({first ? 2 : 3})),
               "rank 0 is in all_reduce (sum) of float32[2], but rank 1 is in all_reduce (sum) of "
               "float32[3]");
  Scalars net;
  const DistributedDataParallel ddp(net);
  EXPECT_ERROR(first ? ddp(ones({1})).backward() : dist::barrier(), "rank 1 is in barrier");
  EXPECT_ERROR(vmap([](const Tensor& x) { return dist::all_reduce(x); })(ones({2, 2})),
               "a transformed function cannot talk to other ranks");
  ddp(ones({1})).backward();
  EXPECT_VALUES(net.c.grad(), 1);
}

TEST_F(SeveralRanks, ModelsThatDifferAreNamed) {
  nn::Linear layer(2, dist::rank() == 1 ? 4 : 3);
  EXPECT_ERROR(DistributedDataParallel{layer},
               "rank 0 has weight, float32[3, 2] on the CPU, rank 1 has weight, float32[4, 2]");
  Scalars net;
  const DistributedDataParallel ddp(net);
  net.a = nn::Parameter(ones({1}));
  EXPECT_ERROR(ddp(ones({1})).backward(), "has other parameters than it had");
}

TEST_F(SeveralRanks, AStepThatOneRankSkippedStopsThemAll) {
  nn::Linear net(2, 3);
  const DistributedDataParallel ddp(net);
  // Only the program can check a label that comes from reals, and by then it has joined the others.
  auto step = jit([&](const Tensor& y) {
    cross_entropy(ddp(ones({1, 2})), (y * 1.0).to(DType::Int64)).backward();
  });
  if (dist::rank() == 1) {
    EXPECT_THROW(step(tensor({3})), Error);
  } else {
    step(tensor({0}));
  }
  EXPECT_ERROR(step(tensor({0})), "an error made rank 1 skip a step");
}

// What goes wrong with a whole job. Each is launched by itself.
class DISABLED_Fault : public testing::Test {
 protected:
  // Rank 1 trains for a step, and then does `fault` in place of the second.
  static void train_until(const std::function<void()>& fault, double timeout = 60) {
    Scalars net;
    const DistributedDataParallel ddp(net);
    auto step = jit([&] { ddp(ones({1})).backward(); });
    step();
    dist::set_timeout(timeout);
    dist::rank() == 1 ? fault() : step();
  }
};

TEST_F(DISABLED_Fault, FewerBatches) {
  train_until([] { std::exit(0); });
}
TEST_F(DISABLED_Fault, Death) {
  train_until([] { raise(SIGKILL); });
}
TEST_F(DISABLED_Fault, Stall) {
  train_until([] { pause(); }, 0.3);
}

TEST_F(DISABLED_Fault, StallOnTheGpu) {
  const Tensor x = ones({1}).to(dist::device());
  EXPECT_VALUES(dist::all_reduce(x), 2);
  dist::set_timeout(0.3);
  if (dist::rank() == 1) pause();
  EXPECT_VALUES(dist::all_reduce(x), 2);
}

// The first ranks to finish wait for the last, however long that takes.
TEST_F(DISABLED_Fault, OnlyALongGoodbye) {
  dist::barrier();
  dist::set_timeout(2);
  if (dist::rank() == 1) sleep(3);
}

}  // namespace
}  // namespace weft::test
