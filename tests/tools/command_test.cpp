#include "tests/tools/command.h"

#include <gmock/gmock.h>
#include <weft/weft.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

#include "tests/support/errors.h"
#include "tracer/text/saved_ir.h"

#if WEFT_WITH_CUDA
#include "tests/sim/sim.h"
#endif

namespace weft {
namespace {

using Json = nlohmann::json;
using ::testing::HasSubstr;
using ::testing::Not;

// Saved by the release that brought each version, and never to be edited.
const std::string kVersion1 = WEFT_FIXTURES "/version-1.weft";
const std::string kVersion2 = WEFT_FIXTURES "/version-2.weft";

constexpr char kSmallProgram[] = R"(weft-ir 1 program
graph(%x: float32[4, 4]) {
  %y: float32[4, 4] = prim.matmul(%x, %x)
  %e: float32[4, 4] = prim.exp(%y) from "\"] evil \\"
  %s: float32[4] = prim.reduce_sum(%e) {dims=[1]}
  return %s
})";

class Command : public CommandTest {
 protected:
  Json json_of(std::vector<std::string> arguments,
               const std::vector<std::string>& variables = {}) const {
    arguments.emplace_back("--json");
    const Outcome outcome = run(arguments, variables);
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    return Json::parse(outcome.out);
  }

  void expect_exit(const std::vector<std::string>& arguments, int code, const std::string& text) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.code, code) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(text));
    EXPECT_EQ(outcome.out, "");
  }

  // Each box that `weft graph` draws: its kind, and then its ops.
  std::vector<std::string> boxes_of(const std::string& path, const std::string& target) const {
    const Json drawing = json_of({"graph", path, "--target", target});
    std::vector<std::string> boxes;
    for (const Json& group : drawing["groups"]) {
      boxes.push_back(group["kind"]);
      for (const std::size_t node : group["nodes"]) {
        boxes.back() += " " + drawing["nodes"][node]["op"].get<std::string>();
      }
    }
    return boxes;
  }

  // Saves a training step that has run on `device`, and returns its statistics.
  JitStats save_step(Device device) const {
    nn::Linear layer(8, 4);
    layer.to(device);
    optim::SGD optimizer(layer.parameters(), {.lr = 0.1});
    const Tensor x = ones({2, 8}).to(device);
    const Tensor labels = zeros({2}, {.dtype = DType::Int64}).to(device);
    const auto step = jit([&] {
      optimizer.zero_grad();
      cross_entropy(layer(x), labels).backward();
      optimizer.step();
    });
    step();
    step.save_ir(saved_);
    return step.stats();
  }

  std::string saved_ = folder_ / "step.weft";
  std::string small_ = write("small.weft", kSmallProgram);
};

TEST_F(Command, HasHelpAndRefusesWrongUsage) {
  for (const char* name : {"compile", "graph", "doctor"}) {
    const Outcome help = run({name, "--help"});
    EXPECT_EQ(help.code, 0);
    EXPECT_THAT(help.out, HasSubstr("--json"));
    expect_exit({}, 2, name);
  }
  expect_exit({"compiel"}, 2, "compiel");
  expect_exit({"compile"}, 2, "FILE is required");
  expect_exit({"compile", small_, "--target", "sm_9x"}, 2, "expected cpu or sm_");
  expect_exit({"graph", small_, "--multiprocessors", "0"}, 2, "expected 1 to 4096");
  expect_exit({"graph", small_, "--json", "--format", "svg"}, 2, "exclude each other");
}

TEST_F(Command, SaysWhatIsWrongWithAFile) {
  const auto expect_refusal = [&](const std::string& path, const std::string& text) {
    expect_exit({"graph", path, "--target", "sm_90"}, 1, path + text);
  };
  expect_refusal(folder_ / "absent.weft", ": cannot open the file");
  expect_refusal(folder_, ": it is not a regular file");
  expect_refusal(write("empty.weft", ""), ": it is empty");
  expect_refusal(write("other.weft", "graph"), ":1:1: this is not saved IR");
  expect_refusal(write("cut.weft", "weft-ir 1\nprogram graph("), ":2:15: expected a value");
  std::filesystem::resize_file(small_, std::uintmax_t{1} << 36);
  expect_refusal(small_, ": it is over 64 MiB");
}

TEST_F(Command, SaveIrNeedsAProgramAndTakesBreaksAndTheBackwardPass) {
  const auto function = jit([](const Tensor& x) { return x * (x + x).sum().item<float>(); });
  EXPECT_ERROR(function.save_ir(saved_), "no last call");
  function(ones({2}).requires_grad_()).sum().backward();
  function.save_ir(saved_);
  EXPECT_EQ(ir::parse_saved_ir(read(saved_)).size(), 3);
  EXPECT_ERROR(function.save_ir(folder_ / "absent/step.weft"), "absent/step.weft");
}

// The primitives of a saved file, which must print as it was written.
std::set<ir::Primitive> read_whole(const std::string& text, int version) {
  std::set<ir::Primitive> primitives;
  std::string again = "weft-ir " + std::to_string(version) + "\n";
  for (const auto& [graph, signature] : ir::parse_saved_ir(text)) {
    for (const ir::Node& node : graph.nodes()) primitives.insert(*node.op->primitive);
    again += to_string(graph, signature);
  }
  EXPECT_EQ(again, text);
  return primitives;
}

TEST_F(Command, StillReadsVersion1) {
  EXPECT_EQ(read_whole(read(kVersion1), 1).size(), 71);  // All that the first release has.
  EXPECT_FALSE(json_of({"graph", kVersion1, "--target", "sm_90"})["groups"].empty());
}

TEST_F(Command, StillReadsVersion2) {
  std::set<ir::Primitive> primitives = read_whole(read(kVersion1), 1);
  primitives.merge(read_whole(read(kVersion2), 2));
  primitives.merge(read_whole(read(WEFT_FIXTURES "/version-2-kernels.weft"), 2));
  EXPECT_EQ(primitives.size(), static_cast<std::size_t>(ir::Primitive::None))
      << "a new primitive needs a file that later releases must read";
  for (const char* target : {"cpu", "sm_90"}) {
    EXPECT_EQ(run({"compile", kVersion2, "--target", target}).code, 0) << target;
  }
}

TEST_F(Command, BoxesWhatIsFused) {
  EXPECT_THAT(boxes_of(small_, "sm_90"),
              testing::ElementsAre("matmul prim.matmul", "reduction prim.exp prim.reduce_sum"));

  const std::string dot = run({"graph", small_, "--target", "sm_90"}).out;
  EXPECT_THAT(dot, AllOf(HasSubstr("subgraph cluster1"), HasSubstr(R"(exp (\"] evil \\))")));
  EXPECT_THAT(run({"graph", small_, "--target", "sm_90", "--collapse"}).out,
              AllOf(Not(HasSubstr("subgraph")), HasSubstr("group0 -> group1")));
}

TEST_F(Command, DrawsABiasInsideTheCallThatAddsIt) {
  const nn::Linear layer(64, 32);
  const auto function = jit([&](const Tensor& x) { return layer(x).detach(); });
  function(ones({8, 64}));
  function.save_ir(saved_);
  EXPECT_THAT(boxes_of(saved_, "sm_90"),
              testing::ElementsAre(testing::MatchesRegex("matmul .*prim.matmul .*prim.add")));
}

TEST_F(Command, HandsOtherFormatsToGraphviz) {
  const std::string picture = folder_ / "a b; c.svg";
  const std::vector<std::string> arguments = {"graph", small_, "--target", "sm_90", "-o", picture};
  const std::vector<std::string> path = {"PATH=" + folder_.string()};
  EXPECT_THAT(run(arguments, path).err, HasSubstr("cannot start Graphviz"));

  using std::filesystem::perms;
  permissions(write("dot", "#!/bin/sh\nread line; echo \"$1 $line\""), perms::owner_all);
  EXPECT_EQ(run(arguments, path).code, 0);
  write("dot", "#!/bin/sh\necho half; exit 1");
  EXPECT_EQ(run(arguments, path).code, 1);
  EXPECT_EQ(read(picture), "-Tsvg digraph program {\n");
}

#if WEFT_WITH_CPU
TEST_F(Command, CompilesWhatTheCpuRan) {
  const std::string dump = folder_ / "dump";
  set_dump_directory(dump);
  const JitStats stats = save_step(Device::cpu());
  set_dump_directory("");

  const Json report = json_of({"compile", saved_, "-o", folder_ / "out"});
  EXPECT_EQ(report["programs"][0]["launches"].size(), stats.kernels);
  ASSERT_FALSE(report["kernels"].empty());
  for (const Json& kernel : report["kernels"]) {
    EXPECT_TRUE(read(folder_ / "out" / kernel["binary"]).starts_with("\177ELF"));
  }
  EXPECT_THAT(run({"compile", saved_}).out, HasSubstr("2 library calls"));

  std::vector<std::string> passes;
  for (const auto& file : std::filesystem::directory_iterator(dump)) {
    const std::string stem = file.path().stem();
    if (!stem.starts_with("program-")) continue;
    passes.push_back(stem.substr(stem.find('-', stem.find('.')) + 1) +
                     file.path().extension().string());
    if (file.path().extension() != ".weft") continue;
    EXPECT_EQ(run({"graph", file.path()}).code, 0) << file.path();
  }
  EXPECT_THAT(passes, testing::IsSupersetOf({"expand.weft", "simplify.weft", "layouts.txt",
                                             "materialize.txt", "aliasing.txt", "stages.txt",
                                             "groups.txt", "ordering.txt", "schedule.txt",
                                             "loops.txt", "addresses.txt"}));
}

constexpr char kLayer[] = R"(weft-ir 1 program
graph(%x: float32[4, 64], %w: float32[64, 64]) {
  %size: float32[64, 64] = prim.abs(%w)
  %y: float32[4, 64] = prim.matmul(%x, %size)
  %e: float32[4, 64] = prim.exp(%y)
  return %e
})";

TEST_F(Command, DrawsAnEpilogueInsideItsCall) {
  const std::string path = write("layer.weft", kLayer);
  EXPECT_THAT(boxes_of(path, "cpu"),
              testing::ElementsAre("elementwise prim.abs", "matmul prim.matmul prim.exp"));
  const std::string dot = run({"graph", path}).out;
  for (const char* edge :
       {"node0 -> node3", "node2 -> node3", "node3 -> node4", "node4 -> node5"}) {
    EXPECT_THAT(dot, HasSubstr(edge));
  }
}

TEST_F(Command, CompilesTheKernelsWithinALibraryCall) {
  const Json report = json_of({"compile", write("layer.weft", kLayer)});
  EXPECT_THAT(report["programs"].dump(), HasSubstr("with an epilogue"));
  ASSERT_EQ(report["kernels"].size(), 2);  // The preparation and the exponential.
  for (const Json& kernel : report["kernels"]) EXPECT_EQ(kernel["launches"], 1);
}

TEST_F(Command, DoesNotCountALoopAsALibraryCall) {
  EXPECT_THAT(run({"compile", kVersion2}).out,
              AllOf(HasSubstr("Program 1: 1 loop, "), HasSubstr(" and 0 library calls")));
}

// To run it would be to call whatever address %function holds.
constexpr char kHostKernel[] = R"(weft-ir 2 program
graph(%function: int64[1], %x: float32[4]) {
  %status: int64[1], %y: float32[4] = prim.custom(%function, %x)
      {name="twice", source="", dtypes=[5, 8], shape=[1, 4], size=[0, 0]}
  %e: float32[4] = prim.exp(%y)
  return %e
})";

TEST_F(Command, PlansAUsersFunctionAsOneCall) {
  const std::string path = write("host.weft", kHostKernel);
  for (const char* target : {"cpu", "sm_90"}) {
    EXPECT_THAT(boxes_of(path, target),
                testing::ElementsAre("custom prim.custom", "elementwise prim.exp"));
  }
  EXPECT_THAT(run({"compile", path}).out, HasSubstr("1 kernel run and 1 library call"));
}

constexpr char kKernelWithoutOperands[] = R"(weft-ir 2 program
graph(%x: float32[4]) {
  %y: float32[4] = prim.custom() {name="none", source="", dtypes=[8], shape=[4], size=[0, 0]}
  return %y
})";

// The kernel's result is the same at every step, so it would be moved out of the loop.
constexpr char kCudaKernelInALoop[] = R"(weft-ir 2 program
graph(%h: float32[4], %w: float32[4]) {
  %last: float32[4] = prim.loop(%h, %w) {steps=3, carries=1, sequences=0, reverse=false,
      body=graph(%0: float32[4], %1: float32[4]) {
    %2: float32[4] = prim.custom(%1) {name="twice", source="x", dtypes=[8], shape=[4], size=[1, 4]}
    %3: float32[4] = prim.add(%0, %2)
    return %3
  }}
  return %last
})";

TEST_F(Command, RefusesAUsersKernelThatTheTargetCannotRun) {
  for (const char* name : {"compile", "graph"}) {
    expect_exit({name, write("none.weft", kKernelWithoutOperands)}, 1,
                "prim.custom: a kernel must have an operand");
    expect_exit({name, write("loop.weft", kCudaKernelInALoop)}, 1,
                "twice: this kernel was written for another device");
  }
}
#endif

#if WEFT_WITH_CUDA
TEST_F(Command, CompilesTheKernelsThatAGpuLaunchesWithoutOne) {
  if (!sim::simulated()) GTEST_SKIP() << "needs the simulated device";
  const sim::DryRun dry_run;
  const JitStats stats = save_step(Device::cuda());

  const Json report = json_of({"compile", saved_, "--target", "sm_90", "-o", folder_ / "out"},
                              {"CUDA_VISIBLE_DEVICES="});
  EXPECT_EQ(report["programs"][0]["launches"].size(), stats.kernels);
  ASSERT_FALSE(report["kernels"].empty());
  for (const Json& kernel : report["kernels"]) {
    const std::string name = kernel["name"];
    EXPECT_THAT(dry_run.kernels(), testing::Contains(name));
    EXPECT_GT(kernel["registers"], 0);
    EXPECT_EQ(kernel["spill_bytes"], 0);
    EXPECT_THAT(read(folder_ / "out" / kernel["binary"]), HasSubstr(name));
  }
  EXPECT_THAT(run({"compile", small_, "--target", "sm_80"}).out, HasSubstr("1 kernel for sm_80"));
  expect_exit({"compile", small_, "--target", "sm_12"}, 1, "cannot compile for sm_12");
}

TEST_F(Command, MarksLaunchesForNsight) {
  const std::string tool = "NVTX_INJECTION64_PATH=" WEFT_NVTX_TOOL;
  const std::string no_gpu = "CUDA_VISIBLE_DEVICES=";
  EXPECT_THAT(run({"doctor"}, {tool, no_gpu}).err,
              AllOf(HasSubstr("NVTX push compile\n"), Not(HasSubstr("matmul"))));
  EXPECT_THAT(run({"doctor"}, {tool, no_gpu, "WEFT_PROFILE=1"}).err,
              testing::ContainsRegex("NVTX push [a-z.]*matmul[^\n]*\nNVTX pop\n"));
}
#endif

TEST_F(Command, DoctorSaysWhyCudaIsNotUsable) {
  const std::string cache = folder_ / "new/cache";
  const Json report =
      json_of({"doctor"}, {"CUDA_VISIBLE_DEVICES=", "WEFT_CACHE=1", "WEFT_CACHE_DIR=" + cache});
  EXPECT_EQ(report["cpu"]["usable"], true);
  EXPECT_EQ(report["cuda"]["usable"], false);
  EXPECT_THAT(report["cuda"]["why_not"].get<std::string>(), testing::ContainsRegex("cuda|CUDA"));
  EXPECT_EQ(report["cache"]["folder"], cache);
  EXPECT_EQ(report["cache"]["usable"], true);
  EXPECT_THAT(report["weft"]["library"].get<std::string>(), HasSubstr("libweft.so"));
}

TEST_F(Command, DoctorFailsOnABadSetting) {
  const auto expect_problem = [&](const std::string& setting, const std::string& text) {
    const Outcome outcome = run({"doctor"}, {"CUDA_VISIBLE_DEVICES=", "WEFT_CACHE=1",
                                             "WEFT_CACHE_DIR=" + folder_.string(), setting});
    EXPECT_EQ(outcome.code, 1) << setting;
    EXPECT_THAT(outcome.out, testing::ContainsRegex("problems\n  - " + text));
  };
  expect_problem("WEFT_DEVICE=cuda", "cuda:0 is not available");
  expect_problem("WEFT_NUM_THREADS=many", "WEFT_NUM_THREADS: expected");
  expect_problem("WEFT_LOG=loud", "WEFT_LOG");
  expect_problem("WEFT_CACHE_DIR=" + small_ + "/cache", "the cache folder");
}

TEST_F(Command, TakesNoSwitchForTheNameOfATrace) {
  for (const std::string word : {"off", "on"}) {
    const Outcome outcome = run({"doctor"}, {"-C", folder_, "WEFT_PROFILE=" + word});
    EXPECT_EQ(outcome.err.find("GFLOP/s") != std::string::npos, word == "on");
    EXPECT_FALSE(std::filesystem::exists(folder_ / word));
  }
}

TEST_F(Command, IsProfiledLikeAnyProgramByTheSetting) {
  const std::string trace = folder_ / "trace.json";
  const Outcome outcome = run({"doctor"}, {"WEFT_PROFILE=" + trace});
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("GFLOP/s"), HasSubstr("matmul")));
  const Json events = Json::parse(read(trace))["traceEvents"];
  EXPECT_GE(
      std::ranges::count_if(events, [](const Json& e) { return e.value("cat", "") == "matmul"; }),
      1);

  const Outcome unwritable = run({"doctor"}, {"WEFT_PROFILE=" + small_ + "/trace.json"});
  EXPECT_EQ(unwritable.code, outcome.code);
  EXPECT_THAT(unwritable.err, HasSubstr("WEFT_PROFILE: export_chrome_trace"));
}

}  // namespace
}  // namespace weft
