// How a planner chooses, with a toy op on a device whose timings are scripted.
#include "kernels/planner.h"

#include <gmock/gmock.h>
#include <weft/cache.h>
#include <weft/error.h>
#include <weft/settings.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/host_function.h"
#include "runtime/memory/memory.h"
#include "runtime/memory/reclaimable.h"

namespace weft::kernels {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// (a, b, c) -> (a * b + c, a - b), for vectors.
Problem toy_problem(std::int64_t size = 5000) {
  const Strided vector{DType::Float32, {size}, {1}};
  return {.op = "toy", .operands = {vector, vector, vector}, .results = {vector, vector}};
}

enum class Fault : std::uint8_t { None, SkipsTheLast, SwapsOperands, WrongSecondResult };

class ToyCall final : public Call {
 public:
  ToyCall(std::string name, std::int64_t size, Fault fault)
      : name_(std::move(name)), size_(size), fault_(fault) {}

  std::int64_t size() const { return size_; }
  std::string name() const override { return name_; }
  std::size_t workspace_bytes() const override { return 0; }

  void run(const Arguments& arguments) const override {
    const auto* a = static_cast<const float*>(arguments.operands[0]);
    const auto* b = static_cast<const float*>(arguments.operands[1]);
    const auto* c = static_cast<const float*>(arguments.operands[2]);
    if (fault_ == Fault::SwapsOperands) std::swap(b, c);
    const float scale = fault_ == Fault::WrongSecondResult ? 1.01F : 1;
    for (std::int64_t i = 0; i < size_ - (fault_ == Fault::SkipsTheLast ? 1 : 0); ++i) {
      static_cast<float*>(arguments.results[0])[i] = a[i] * b[i] + c[i];
      static_cast<float*>(arguments.results[1])[i] = scale * (a[i] - b[i]);
    }
  }

 private:
  std::string name_;
  std::int64_t size_;
  Fault fault_;
};

struct Offer {
  std::string name;
  double cost = 1;
  double seconds = 1;
  Fault fault = Fault::None;
  bool trusted = false;
  bool deterministic = true;
};

// What the device is told to do, and what it has done.
struct Script {
  std::vector<Offer> offers;
  bool has_memory = true;
  int threads = 1;
  std::vector<std::string> timed;
  std::vector<std::string> run;
};

class ScriptedDevice final : public TuningDevice {
 public:
  explicit ScriptedDevice(Script& script) : script_(script) {}

  Device device() const override { return Device::cpu(); }
  cache::Fields environment() const override { return {{"device", "scripted"}}; }
  int threads() const override { return script_.threads; }
  double noise() const override { return 0.05; }

  std::shared_ptr<std::byte> scratch(std::size_t bytes) override {
    if (!script_.has_memory) throw OutOfMemoryError("no scratch memory");
    const auto buffer = std::make_shared<Buffer>(Device::cpu(), bytes);
    return {buffer, static_cast<std::byte*>(buffer->data())};
  }

  bool run(const Call& call, const Arguments& arguments) override {
    script_.run.push_back(call.name());
    call.run(arguments);
    return true;
  }

  std::vector<double> time(std::span<const CallRef> calls, const Arguments& /*all*/) override {
    std::vector<double> seconds;
    for (const CallRef& call : calls) {
      script_.timed.push_back(call->name());
      seconds.push_back(std::ranges::find(script_.offers, call->name(), &Offer::name)->seconds);
    }
    return seconds;
  }

 private:
  Script& script_;
};

class Planning : public testing::Test {
 protected:
  Planning() {
    std::string name = std::filesystem::temp_directory_path() / "weft-planner-XXXXXX";
    set_cache_directory(mkdtemp(name.data()));
    set_cache_enabled(false);
    set_tuning_enabled(true);
  }
  ~Planning() override { std::filesystem::remove_all(cache_directory()); }

  CallKind toy_kind() {
    CallKind kind{.op = "toy"};
    kind.candidates = [this](const Problem& problem, bool /*tune*/) {
      std::vector<Candidate> candidates;
      for (const Offer& offer : script_.offers) {
        const std::int64_t size = problem.results[0].shape[0];
        candidates.push_back(
            {.name = offer.name,
             .plan = [=] { return std::make_shared<ToyCall>(offer.name, size, offer.fault); },
             .cost = offer.cost,
             .deterministic = offer.deterministic,
             .trusted = offer.trusted});
      }
      return candidates;
    };
    return kind;
  }

  // It knows as little as a new process does.
  std::unique_ptr<Planner> fresh_planner() {
    auto planner = std::make_unique<Planner>(std::make_unique<ScriptedDevice>(script_));
    planner->claim(toy_kind());
    return planner;
  }

  // The name of the call, or "none".
  std::string choice(bool tune) {
    script_.timed.clear();
    script_.run.clear();
    testing::internal::CaptureStderr();
    const CallRef call = fresh_planner()->plan(toy_problem(), tune);
    warnings_ = testing::internal::GetCapturedStderr();
    return call ? call->name() : "none";
  }

  Script script_{.offers = {{"only"}}};
  std::string warnings_;
};

TEST_F(Planning, KnowsOnlyWhatIsClaimed) {
  Planner planner;
  EXPECT_EQ(planner.kind("toy"), nullptr);
  EXPECT_EQ(planner.plan(toy_problem(), true), nullptr);
  const cache::Fields before = planner.environment();
  planner.claim(toy_kind());
  const CallKind* first = planner.kind("toy");
  EXPECT_EQ(planner.plan(toy_problem(), true)->name(), "only");
  EXPECT_NE(planner.environment(), before);

  script_.offers = {{"later"}};
  planner.claim(toy_kind());
  EXPECT_EQ(planner.plan(toy_problem(), true)->name(), "later");
  EXPECT_EQ(first->op, "toy");
}

TEST_F(Planning, TimesWhatTheModelCannotTellApart) {
  script_.offers = {{"far", 2, 0.1}, {"near", 1.2, 0.5}, {"cheapest", 1, 1}};
  EXPECT_EQ(choice(false), "cheapest");
  EXPECT_THAT(script_.timed, IsEmpty());
  EXPECT_EQ(choice(true), "near");
  EXPECT_THAT(script_.timed, ElementsAre("cheapest", "near"));
  script_.offers[1].seconds = 0.97;
  EXPECT_EQ(choice(true), "cheapest");
}

TEST_F(Planning, PrefersADeterministicCandidateUnlessItIsClearlySlower) {
  script_.offers = {{.name = "atomic", .seconds = 0.9, .deterministic = false}, {"ordered"}};
  EXPECT_EQ(choice(false), "ordered");
  EXPECT_EQ(choice(true), "ordered");
  script_.offers[0].seconds = 0.8;
  EXPECT_EQ(choice(true), "atomic");
}

TEST_F(Planning, DropsACandidateThatDisagreesWithTheTrustedOne) {
  for (const Fault fault : {Fault::SkipsTheLast, Fault::SwapsOperands, Fault::WrongSecondResult}) {
    script_.offers = {{"wrong", 1, 0.1, fault}, {"right"}, {"slow", 9, 9, Fault::None, true}};
    EXPECT_EQ(choice(true), "right");
    EXPECT_THAT(warnings_, HasSubstr("wrong gives a wrong result for toy("));
    script_.offers[1].fault = fault;
    EXPECT_EQ(choice(true), "slow");
    EXPECT_THAT(warnings_, HasSubstr("right gives a wrong result"));
  }
}

TEST_F(Planning, ChecksALoneCandidateAgainstWhatItsKindExpects) {
  CallKind kind = toy_kind();
  kind.expectations = [](const Problem& /*problem*/, std::span<const TrialOperand> in) {
    return std::vector<Expectation>{{0, {4999}, in[0][4999] * in[1][4999] + in[2][4999]}};
  };
  for (const Fault fault : {Fault::None, Fault::SkipsTheLast}) {
    script_.offers[0].fault = fault;
    const std::unique_ptr<Planner> planner = fresh_planner();
    planner->claim(kind);
    EXPECT_EQ(planner->plan(toy_problem(), true) != nullptr, fault == Fault::None);
  }
}

TEST_F(Planning, TriesSamplesButGivesTheCallForTheWhole) {
  script_.offers = {{"first"}, {"second", 1, 0.1}};
  std::vector<std::int64_t> planned;
  CallKind kind = toy_kind();
  kind.candidates = [&, all = kind.candidates](const Problem& problem, bool tune) {
    planned.push_back(problem.results[0].shape[0]);
    return all(problem, tune);
  };
  kind.sample = [](const Problem& /*problem*/, Purpose purpose) {
    return toy_problem(purpose == Purpose::Timing ? 100 : 10);
  };
  const std::unique_ptr<Planner> planner = fresh_planner();
  planner->claim(kind);
  const CallRef call = planner->plan(toy_problem(), true);
  EXPECT_THAT(planned, ElementsAre(5000, 100, 10));
  EXPECT_EQ(call->name(), "second");
  EXPECT_EQ(dynamic_cast<const ToyCall&>(*call).size(), 5000);
}

TEST_F(Planning, TriesCandidatesOnceForAllProcesses) {
  set_cache_enabled(true);
  script_.offers = {{"wrong", 1, 0.1, Fault::SkipsTheLast}, {"right"}, {"slow", 9, 9, {}, true}};
  script_.has_memory = false;
  EXPECT_EQ(choice(true), "wrong") << "nothing could be tried, so nothing is stored";
  script_.has_memory = true;
  EXPECT_EQ(choice(true), "right");
  EXPECT_EQ(choice(true), "right");
  EXPECT_THAT(script_.timed, IsEmpty());
  EXPECT_THAT(script_.run, IsEmpty());
  EXPECT_EQ(warnings_, "");

  script_.offers[1].name = "renamed";
  EXPECT_EQ(choice(true), "renamed");
}

TEST_F(Planning, TriesNothingWhereSizesVaryOrTuningIsOff) {
  script_.offers = {{"first"}, {"second", 1, 0.1}};
  Problem varying = toy_problem();
  varying.sizes_vary = true;
  EXPECT_EQ(fresh_planner()->plan(varying, true)->name(), "first");
  set_tuning_enabled(false);
  EXPECT_EQ(choice(true), "first");
}

TEST_F(Planning, KeepsPlansApartByProblemTuningAndThreads) {
  const std::unique_ptr<Planner> planner = fresh_planner();
  const CallRef call = planner->plan(toy_problem(), false);
  EXPECT_EQ(planner->plan(toy_problem(), false), call);
  EXPECT_NE(planner->plan(toy_problem(), true), call);

  std::vector<Problem> others(9, toy_problem());
  others[0].operands[2].strides[0] = 2;
  others[1].results[1].dtype = DType::Int32;
  others[2].attributes = {std::int64_t{0}};
  others[3].attributes = {0.0};
  others[4].attributes = {std::string()};
  others[5].allow_tf32 = true;
  others[6].tail.bias = true;
  others[7].constant_operand = 0;
  others[8].sizes_vary = true;
  std::map<CallRef, std::string> seen = {{call, "the first"}};
  for (const Problem& other : others) {
    EXPECT_TRUE(seen.emplace(planner->plan(other, false), to_string(other)).second)
        << to_string(other);
  }
  script_.threads = 2;
  EXPECT_NE(planner->plan(toy_problem(), false), call);
}

TEST_F(Planning, BoundsItsPlansAndGivesBackTheUntunedOnes) {
  const std::unique_ptr<Planner> planner = fresh_planner();
  const CallRef tuned = planner->plan(toy_problem(), true);
  const std::weak_ptr<const Call> oldest = planner->plan(toy_problem(1), false);
  for (std::int64_t size = 2; size < 5000; ++size) planner->plan(toy_problem(size), false);
  EXPECT_TRUE(oldest.expired());
  EXPECT_EQ(reclaimable_bytes(), planner->kind("toy")->cache_bytes);
  clear_reclaimable();
  EXPECT_EQ(reclaimable_bytes(), 0);
  EXPECT_EQ(planner->plan(toy_problem(), true), tuned);
}

TEST_F(Planning, ARefusedKernelDoesNotBarAnotherOfItsName) {
  set_cache_enabled(true);
  const auto plan = [&](const std::string& cuda_source) {
    Planner planner(std::make_unique<ScriptedDevice>(script_));
    planner.claim(host_function_kind());
    return planner.plan({.op = kCustomOp, .attributes = {std::string("twice"), cuda_source}},
                        /*tune=*/true);
  };
  EXPECT_EQ(plan("__global__ void twice() {}"), nullptr);
  EXPECT_NE(plan(""), nullptr);
}

}  // namespace
}  // namespace weft::kernels
