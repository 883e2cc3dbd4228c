// Each test lets the first allocation of some work fail, then the second, and so on.
#include <gtest/gtest.h>
#include <weft/data.h>
#include <weft/memory.h>
#include <weft/weft.h>

#include <cstdint>
#include <functional>
#include <map>
#include <new>
#include <ostream>
#include <string>
#include <thread>
#include <vector>

#include "tests/jit/cuda/training.h"
#include "tests/runtime/memory/allocation/shortage.h"

namespace weft::test {
namespace {

enum class Outcome : std::uint8_t { Undisturbed, Coped, Threw };

Outcome attempt(Memory memory, std::int64_t granted, const std::function<void()>& work) {
  // A cached block is no allocation.
  if (memory == Memory::Host) empty_cache(Device::cpu());
  if (memory == Memory::Device) empty_cache(gpu());
  try {
    const Shortage shortage(memory, granted);
    work();
    return shortage.has_refused() ? Outcome::Coped : Outcome::Undisturbed;
  } catch (const OutOfMemoryError&) {
    EXPECT_NE(memory, Memory::Objects);
  } catch (const std::bad_alloc&) {
    EXPECT_EQ(memory, Memory::Objects);
  }
  return Outcome::Threw;
}

// Calls `trial` with 0, `stride`, and so on, until nothing fails. Returns how many threw.
std::int64_t sweep(const std::function<Outcome(std::int64_t granted)>& trial,
                   std::int64_t stride = 1) {
  std::int64_t throws = 0;
  for (std::int64_t granted = 0; !testing::Test::HasFailure(); granted += stride) {
    SCOPED_TRACE("after " + std::to_string(granted) + " allocations");
    const Outcome outcome = trial(granted);
    if (outcome == Outcome::Undisturbed) break;
    if (outcome == Outcome::Threw) ++throws;
  }
  testing::Test::RecordProperty("throws", std::to_string(throws));
  return throws;
}

bool can_run_short_on_device() {
#if WEFT_WITH_CUDA
  return sim::simulated();
#else
  return false;
#endif
}

Tensor ramp(const Shape& shape, const TensorOptions& options = {}) {
  std::vector<double> values(shape.numel());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 7) - 3;
  return tensor(values, {.dtype = options.dtype.value_or(DType::Float32), .device = options.device})
      .reshape(shape);
}

struct Net : nn::Module {
  nn::Conv2d conv{3, 4, 3};
  nn::BatchNorm2d norm{4};
  nn::Linear head{16, 3};
  WEFT_MEMBERS(conv, norm, head)

  Tensor operator()(const Tensor& x) const { return head(relu(norm(conv(x))).flatten(1)); }
};

enum class Call : std::uint8_t { Eager, First, Second, Steady };

struct Scenario {
  const char* name;
  Memory memory;
  Call call;
  // Compiling takes tens of thousands of objects, so only some of those fail.
  std::int64_t stride = 1;

  friend std::ostream& operator<<(std::ostream& out, const Scenario& scenario) {
    return out << scenario.name;
  }
};

class Training {
 public:
  explicit Training(const Scenario& scenario)
      : eager_(scenario.call == Call::Eager),
        // No library runs float64. Their calls make objects while a program is running.
        options_{.dtype = scenario.memory == Memory::Objects ? DType::Float64 : DType::Float32,
                 .device = scenario.memory == Memory::Device ? gpu() : Device::cpu()} {
    forget_program();
  }

  void forget_program() {
    step_ = [this](const Tensor& images) {
      optimizer_.zero_grad();
      Tensor loss = cross_entropy(net_(images), labels_);
      loss.backward();
      optimizer_.step();
      return loss;
    };
    if (!eager_) step_ = jit(step_);
  }

  void step() { step_(ramp({2, 3, 4, 4}, options_)); }

  // Eager ops are done one by one, so a step that fails late has moved the running statistics.
  std::map<std::string, std::vector<double>> state() const {
    StateDict all = optimizer_.state_dict();
    all.merge(net_.state_dict());
    std::map<std::string, std::vector<double>> values;
    for (const auto& [name, held] : all) {
      if (eager_ && (name.starts_with("norm.running") || name.starts_with("norm.num"))) continue;
      values[name] = held.to_vector<double>();
    }
    return values;
  }

 private:
  Net seeded_net() const {
    manual_seed(1);
    Net net;
    net.to(*options_.dtype);
    net.to(*options_.device);
    return net;
  }

  bool eager_;
  TensorOptions options_;
  Net net_ = seeded_net();
  optim::Adam optimizer_{net_.parameters()};
  Tensor labels_ = tensor({2, 0}, {.device = options_.device});
  std::function<Tensor(const Tensor&)> step_;
};

Outcome disturb_step(const Scenario& scenario, std::int64_t granted, Training& training,
                     Training& undisturbed) {
  if (scenario.call == Call::First || scenario.call == Call::Second) training.forget_program();
  if (scenario.call == Call::Second) {
    training.step();
    undisturbed.step();
  }
  const auto before = undisturbed.state();
  const Outcome outcome = attempt(scenario.memory, granted, [&] { training.step(); });
  if (outcome == Outcome::Threw) {
    EXPECT_EQ(training.state(), before);
    training.step();
  }
  undisturbed.step();
  EXPECT_NE(undisturbed.state(), before);
  EXPECT_EQ(training.state(), undisturbed.state());
  return outcome;
}

using Step = testing::TestWithParam<Scenario>;

TEST_P(Step, ChangesNothingLeaksNothingAndCanBeRepeated) {
  const Scenario& scenario = GetParam();
  const bool on_device = scenario.memory == Memory::Device;
  if (on_device && !can_run_short_on_device()) GTEST_SKIP() << "needs the simulated device";
  const ScopedTuning untuned(false);
  const Device device = on_device ? gpu() : Device::cpu();
  Training(scenario).step();
  empty_cache(device);  // An eager op's program may keep a table on its device.
  const std::size_t in_use = memory_stats(device).allocated_bytes;
  {
    Training training(scenario);
    Training undisturbed(scenario);
    // This also compiles the kernels, so LLVM and NVRTC have no part in what follows.
    for (int step = 0; step < 3; ++step) {
      training.step();
      undisturbed.step();
    }
    const auto trial = [&](std::int64_t granted) {
      return disturb_step(scenario, granted, training, undisturbed);
    };
    EXPECT_GT(sweep(trial, scenario.stride), 0);
  }
  empty_cache(device);
  EXPECT_EQ(memory_stats(device).allocated_bytes, in_use);
}

constexpr Scenario kScenarios[] = {
    {"HostEager", Memory::Host, Call::Eager},
    {"HostFirstCall", Memory::Host, Call::First},
    {"HostSteadyCall", Memory::Host, Call::Steady},
    {"DeviceEager", Memory::Device, Call::Eager},
    {"DeviceFirstCall", Memory::Device, Call::First},
    {"DeviceCapturingCall", Memory::Device, Call::Second},
    {"DeviceSteadyCall", Memory::Device, Call::Steady},
#if WEFT_WITH_CPU
    {"ObjectsEager", Memory::Objects, Call::Eager},
    {"ObjectsFirstCall", Memory::Objects, Call::First, 1009},
    {"ObjectsSteadyCall", Memory::Objects, Call::Steady},
#endif
};
INSTANTIATE_TEST_SUITE_P(, Step, testing::ValuesIn(kScenarios), testing::PrintToStringParamName());

TEST(Recording, GoesOnAfterAnOpThatFailed) {
  // More inputs than are scanned, and a key that outgrows its place in the trace.
  std::vector<Tensor> parts;
  for (int i = 0; i < 24; ++i) parts.push_back(tensor(1.0F));
  const Tensor total = tensor(0.0F);
  std::int64_t granted = 0;
  Outcome outcome{};
  const auto add_up = jit([&] {
    total.zero_();
    const auto add = [&] { total.add_(stack(parts).sum()); };
    outcome = attempt(Memory::Objects, granted, add);
    if (outcome == Outcome::Threw) add();
  });
  // A thread's trace keeps the memory that it has grown into, so each trial gets a new one.
  const auto trial = [&](std::int64_t count) {
    granted = count;
    std::jthread([&] { add_up(); }).join();
    EXPECT_EQ(total.item<float>(), 24);
    return outcome;
  };
  trial(INT64_MAX);
  EXPECT_GT(sweep(trial), 0);
}

TEST(Recording, RunsWhatCameBeforeAShortageInTheBody) {
  const Tensor weight = ones({3});
  Tensor kept;
  const auto step = jit([&] {
    weight.add_(1);
    kept = weight * 2;
    const Shortage shortage(Memory::Host, 0);
    tensor({1, 2, 3});
  });
  empty_cache(Device::cpu());
  EXPECT_THROW(step(), OutOfMemoryError);
  EXPECT_EQ(weight.to_vector<float>(), std::vector<float>(3, 2));
  EXPECT_EQ(kept.to_vector<float>(), std::vector<float>(3, 4));
}

#if WEFT_WITH_CUDA
// Each tensor of the last part fits, but not all of them together.
TEST(Recording, KeepsThePartsThatFitUnderACap) {
  if (!can_run_short_on_device()) GTEST_SKIP() << "needs the simulated device";
  const TensorOptions there{.device = gpu()};
  const Tensor weight = ones({}, there).requires_grad_();
  Tensor total = zeros({}, there);
  std::vector<Tensor> hoard(4);
  using Batches = std::vector<std::int64_t>;
  const auto accumulate = jit([&](const Batches& batches) {
    for (const std::int64_t batch : batches) {
      const Tensor x = ones({batch}, there);
      for (Tensor& held : hoard) held = x * 2;
      const Tensor loss = (x * weight).sum();
      loss.backward();
      total = total + loss.detach();
    }
  });
  empty_cache(gpu());
  const sim::MemoryLimit limit(0, 3 << 20);
  EXPECT_THROW(accumulate(Batches{2, 3, 1 << 18}), OutOfMemoryError);
  EXPECT_EQ(total.item<float>(), 5);
  accumulate(Batches{8});
  EXPECT_EQ(weight.grad().item<float>(), 13);
}
#endif

TEST(Transforms, CanBeRepeated) {
  const Tensor rows = tensor({1.0, 2.0, 3.0}, {.dtype = DType::Float64});
  const auto slopes = jit(vmap(grad([](const Tensor& x) { return x * x; })));
  const std::vector<double> expected = {2, 4, 6};
  const auto trial = [&](std::int64_t granted) {
    const Outcome outcome = attempt(Memory::Objects, granted, [&] { slopes(rows); });
    EXPECT_EQ(slopes(rows).to_vector<double>(), expected);
    return outcome;
  };
  slopes(rows);
  EXPECT_GT(sweep(trial), 0);
}

// Timing algorithms takes scratch memory, and a library's workspace grows with the threads.
TEST(Workspaces, FailBeforeAnythingChanges) {
  const ScopedTuning tuned(true);
  const ScopedSetting<get_num_threads, set_num_threads> one_thread(1);
  const Tensor images = ramp({8, 16, 8, 8}).clone();
  const Tensor weight = ramp({16, 16, 3, 3}).clone().requires_grad_();
  // Only oneDNN takes groups, so it has a part whatever the processor.
  const Tensor grouped = ramp({32, 8, 3, 3}).clone().requires_grad_();
  const Tensor steps = tensor(0.0F);
  const auto step = jit([&] {
    weight.set_grad({});
    grouped.set_grad({});
    conv2d(conv2d(images, weight), grouped, {.groups = 2}).sum().backward();
    steps.add_(1);
  });
  const auto trial = [&](std::int64_t granted) {
    const auto before = steps.item<float>();
    const Outcome outcome = attempt(Memory::Host, granted, step);
    EXPECT_EQ(steps.item<float>(), outcome == Outcome::Threw ? before : before + 1);
    return outcome;
  };
  EXPECT_GT(sweep(trial), 0);
  set_num_threads(4);
  EXPECT_GT(sweep(trial), 0);
}

TEST(Pinned, ADeviceStartsAtALaterTry) {
  if (!can_run_short_on_device()) GTEST_SKIP() << "needs the simulated device";
  const auto round_trip = [] {
    EXPECT_EQ(tensor(5.0F, {.device = Device::cuda(1)}).item<float>(), 5);
  };
  EXPECT_GT(sweep([&](auto granted) { return attempt(Memory::Pinned, granted, round_trip); }), 0);
}

TEST(Pinned, ALoaderReadsItsEpochAgain) {
  if (!can_run_short_on_device()) GTEST_SKIP() << "needs the simulated device";
  synchronize(gpu());
  const std::vector<float> rows = {1, 2, 3, 4, 5, 6};
  data::DataLoader loader(data::TensorDataset({tensor(rows)}), {.batch_size = 2, .device = gpu()});
  const auto read_epoch = [&] {
    loader.set_epoch(0);
    std::vector<float> seen;
    for (const data::Batch& batch : loader) {
      for (const float row : batch[0].to_vector<float>()) seen.push_back(row);
    }
    EXPECT_EQ(seen, rows);
  };
  for (const Memory memory : {Memory::Pinned, Memory::Device}) {
    EXPECT_GT(sweep([&](auto granted) { return attempt(memory, granted, read_epoch); }), 0);
  }
}

}  // namespace
}  // namespace weft::test
