#include <gmock/gmock.h>
#include <weft/conv.h>
#include <weft/profiler.h>
#include <weft/weft.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <thread>
#include <vector>

#include "tests/frontend/io/files.h"
#include "tests/support/errors.h"

#if WEFT_WITH_CUDA
#include "tests/sim/sim.h"
#endif

namespace weft::profiler {
namespace {

using ::testing::HasSubstr;

Row only(const Profile& profile, std::string_view kind) {
  std::vector<Row> rows = profile.key_averages();
  std::erase_if(rows, [&](const Row& row) { return row.kind != kind; });
  EXPECT_EQ(rows.size(), 1) << kind << " in\n" << profile.table();
  return rows.at(0);
}

std::int64_t launches(const Profile& profile) {
  std::int64_t calls = 0;
  for (const Row& row : profile.key_averages()) calls += row.kind == "range" ? 0 : row.calls;
  return calls;
}

class Profiler : public FileTest {
 protected:
  // The complete events of the trace.
  std::vector<nlohmann::json> events_of(const Profile& profile) const {
    profile.export_chrome_trace(folder_ / "trace.json");
    std::vector<nlohmann::json> events =
        nlohmann::json::parse(read(folder_ / "trace.json")).at("traceEvents");
    std::erase_if(events, [](const nlohmann::json& event) { return event["ph"] != "X"; });
    return events;
  }
};

class ProfilerOn : public Profiler, public testing::WithParamInterface<const char*> {
 protected:
  Tensor filled(const Shape& shape) const { return ones(shape).to(Device(GetParam())); }
};

TEST_P(ProfilerOn, CountsCallsBytesAndOperations) {
  const Tensor x = filled({4, 8});
  const Tensor w = filled({8, 17});
  const auto step = jit([&] {
    const Tensor y = matmul(x, w).flip({0});  // That keeps the kernel from becoming an epilogue.
    return y * y + y;
  });
  for (int i = 0; i < 3; ++i) step();  // By now a GPU replays it.

  Profile profile;
  for (int i = 0; i < 3; ++i) step();
  const Tensor profiled = step();
  profile.stop();
  EXPECT_EQ(step().to_vector<float>(), std::vector<float>(68, 72));
  EXPECT_EQ(profiled.to_vector<float>(), std::vector<float>(68, 72));

  const Row product = only(profile, "matmul");
  EXPECT_EQ(product.device, Device(GetParam()));
  EXPECT_EQ(product.calls, 4);
  EXPECT_EQ(product.flops, 4 * (2 * 4 * 8 * 17));
  EXPECT_EQ(product.bytes, 4 * sizeof(float) * (32 + 136 + 68));
  EXPECT_GT(product.seconds, 0);
  const Row fused = only(profile, "elementwise");
  EXPECT_EQ(fused.ops, (std::vector<std::string>{"flip", "mul", "add"}));
  EXPECT_EQ(fused.flops, 4 * 2 * 68);
  EXPECT_EQ(fused.bytes, 4 * sizeof(float) * 2 * 68);
  EXPECT_THAT(only(profile, "range").name, HasSubstr("profiler_test.cpp:"));

  // The launches of a track follow one another.
  std::map<int, double> ends;
  for (const nlohmann::json& event : events_of(profile)) {
    if (event["cat"] == "range") continue;
    double& end = ends[event["tid"]];
    EXPECT_GE(event["ts"].get<double>(), end - 1e-6);
    end = event["ts"].get<double>() + event["dur"].get<double>();
  }
  EXPECT_EQ(ends.size(), 1);
}

TEST_P(ProfilerOn, CountsEachConvolutionOfAStepAlike) {
  Tensor x = filled({2, 4, 6, 6}).requires_grad_();
  Tensor w = filled({8, 2, 3, 3}).requires_grad_();
  const Profile profile;
  jit([&] {
    const Tensor y = conv2d(x, w, {.groups = 2});
    y.backward(y.detach());
  })();
  EXPECT_THAT(profile.table(), HasSubstr("  compile\n"));
  std::vector<double> flops;
  for (const Row& row : profile.key_averages()) {
    if (row.kind == "convolution") flops.push_back(row.flops);
  }
  EXPECT_EQ(flops, std::vector<double>(3, 2.0 * (2 * 8 * 4 * 4) * (2 * 3 * 3)));
}

TEST_P(ProfilerOn, SeesEagerOpsOfAllThreadsAndCapsOnlyTheTrace) {
  const Tensor x = filled({4});
  const Profile profile({.max_trace_events = 10});
  // Together more than a GPU keeps unread.
  const auto work = [&] {
    for (int i = 0; i < 2100; ++i) static_cast<void>(x + x);
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(only(profile, "elementwise").calls, 4200);
  EXPECT_EQ(events_of(profile).size(), 10);
}

TEST_P(ProfilerOn, SeesOnlyItsOwnStretch) {
  const Tensor x = filled({4});
  Profile first;
  Tensor y = x + x;
  Profile second;
  y = x + y;
  first.stop();
  y = x + y;
  y = x + y;
  second.stop();
  y = x + y;
  EXPECT_EQ(launches(first), 2);
  EXPECT_EQ(launches(second), 3);
}

#if WEFT_WITH_CUDA
INSTANTIATE_TEST_SUITE_P(, ProfilerOn, testing::Values("cpu", "cuda"));

TEST_F(Profiler, LaunchesOneByOneAndThenReplaysAgain) {
  if (!sim::simulated()) GTEST_SKIP() << "needs the simulated device";
  const Tensor x = ones({4, 4}).to(Device::cuda());
  const auto step = jit([&] { return matmul(x, x) + x; });
  const auto work_of_three_calls = [&] {
    const sim::Counters before = sim::counters();
    for (int i = 0; i < 3; ++i) step();
    synchronize(Device::cuda());
    return sim::counters() - before;
  };
  {
    const Profile profile;
    const sim::Counters profiled = work_of_three_calls();
    EXPECT_EQ(profiled.captures + profiled.replays, 0);
    EXPECT_EQ(profiled.launches, launches(profile));
  }
  EXPECT_EQ(work_of_three_calls().replays, 2);
}
#else
INSTANTIATE_TEST_SUITE_P(, ProfilerOn, testing::Values("cpu"));
#endif

TEST_F(Profiler, NestsLaunchesInRangesOfAnyName) {
  const Tensor x = ones({4});
  static_cast<void>(x.sum());
  const Profile profile;
  {
    const RecordFunction range("a \"b\"\n\xFF");
    static_cast<void>(x.sum());
  }
  const std::vector<nlohmann::json> events = events_of(profile);
  ASSERT_EQ(events.size(), 2);
  const nlohmann::json& launch = events[0];
  const nlohmann::json& range = events[1];
  EXPECT_EQ(range["name"], "a \"b\"\n\uFFFD");
  EXPECT_EQ(launch["args"], nlohmann::json({{"ops", "sum"}, {"bytes", 20}, {"flops", 4}}));
  EXPECT_EQ(launch["tid"], range["tid"]);
  EXPECT_LE(range["ts"], launch["ts"]);
  EXPECT_GE(range["dur"], launch["dur"]);
  EXPECT_THAT(profile.table(), HasSubstr(R"("a \"b\"\n\xff")"));
}

TEST_F(Profiler, SumsTheRowsBeyondTheLimit) {
  const Tensor x = ones({4});
  static_cast<void>((x + x).exp().sum());
  const Profile profile;
  EXPECT_EQ(profile.table(), "No kernel ran.\n");
  static_cast<void>((x + x).exp().sum());
  const std::string table = profile.table({.row_limit = 1});
  EXPECT_EQ(std::ranges::count(table, '\n'), 4) << table;
  EXPECT_THAT(table, AllOf(HasSubstr("GB/s   GFLOP/s"), HasSubstr("2 more"), HasSubstr("100.0%")));
  EXPECT_ERROR(profile.export_chrome_trace(folder_ / "absent/trace.json"), "absent/trace.json");
}

}  // namespace
}  // namespace weft::profiler
