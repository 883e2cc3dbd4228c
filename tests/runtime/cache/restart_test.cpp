// What a second process finds of the first one's work, on the CPU and on the simulated device.
#include <csignal>
#include <list>

#include "runtime/base/build_id.h"
#include "runtime/cache/nearest.h"
#include "tests/runtime/cache/processes.h"

namespace weft::cache {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class Restart : public CacheTest {
 protected:
  Entry newest(Kind kind) const {
    Entry found;
    for (const File& file : files(kind)) {
      Entry entry = Folder(cache_).read(file.name).value();
      if (entry.created > found.created) found = std::move(entry);
    }
    return found;
  }

  // Runs a step that must be a clean miss, and names the fields in which its program's key differs.
  std::vector<std::string> fields_changed(const Key& before, const std::string& steps,
                                          const std::string& settings = "") const {
    const Outcome outcome = run(steps + " step=1", settings);
    EXPECT_THAT(outcome.output, StartsWith(kStepResult));
    std::vector<std::string> fields;
    for (const Difference& difference : differences(before, newest(Kind::Program).key)) {
      fields.push_back(difference.field);
    }
    return fields;
  }

  void expect_warm(const std::string& steps, const std::string& result) const {
    const Outcome outcome = run(steps);
    EXPECT_THAT(outcome.output, StartsWith(result));
    EXPECT_EQ(outcome.number("misses"), 0);
    EXPECT_EQ(outcome.number("compiled"), 0);
  }
};

class OnEachDevice : public Restart, public testing::WithParamInterface<bool> {
 protected:
  OnEachDevice() { simulated_ = GetParam(); }
};

TEST_P(OnEachDevice, AWarmStartCompilesNothingAndTimesNothing) {
  const std::string timing = " ms\n";
  const Outcome cold = run("step=1", "WEFT_LOG=debug");
  EXPECT_GT(cold.number("compiled"), 0);
  EXPECT_GT(cold.count(timing), 0);
  EXPECT_EQ(files(Kind::Program).size(), 1);
  EXPECT_EQ(files(Kind::Tuning).size(), 2);

  const Outcome warm = run("step=1", "WEFT_LOG=debug");
  EXPECT_THAT(warm.output, HasSubstr(kStepResult));
  EXPECT_EQ(warm.count(timing), 0);
  for (const char* none : {"compiled", "misses", "writes"}) EXPECT_EQ(warm.number(none), 0) << none;
}

TEST_P(OnEachDevice, AnIntegerAndARealAreNotConfused) {
  EXPECT_THAT(run("add=1").output, StartsWith("int32 3;"));
  EXPECT_THAT(run("add=1.0").output, StartsWith("float32 3;"));
  expect_warm("add=1 add=1.0", "int32 3;float32 3;");
}

TEST_P(OnEachDevice, InputTypesAreNotConfused) {
  const std::string twice = "float32 -5 601;float32 -5 601;";
  EXPECT_THAT(run("widen=int16 widen=int32").output, StartsWith(twice));
  expect_warm("widen=int32 widen=int16", twice);
}

TEST_P(OnEachDevice, SetsOfOutputsAreNotConfused) {
  EXPECT_THAT(run("outputs=both").output, StartsWith("float32 4 9;float32 6 12; "));
  EXPECT_THAT(run("outputs=second").output, StartsWith("float32 6 12; "));
  expect_warm("outputs=second outputs=both", "float32 6 12;float32 4 9;float32 6 12; ");
}

TEST_P(OnEachDevice, EightProcessesFillOneEmptyCache) {
  const auto [steps, result] = simulated_ ? std::pair("outputs=both", "float32 4 9;float32 6 12; ")
                                          : std::pair("step=1", kStepResult);
  std::list<Process> processes;
  for (int i = 0; i < 8; ++i) processes.emplace_back(worker(steps));
  for (Process& process : processes) {
    const Outcome outcome = process.finish();
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.output, StartsWith(result));
  }
  EXPECT_EQ(files(std::nullopt).size(), 0);
  // Their timings may have disagreed, which leaves the program to be planned once more.
  EXPECT_EQ(run(steps).number("compiled"), 0);
  expect_warm(steps, result);
}

TEST_P(OnEachDevice, EntriesCutInHalfAreRebuilt) {
  // Planning compiles kernels that a later start never asks for. Only those that it does are kept,
  // and they are cut before anything is planned again.
  run("step=1");
  for (const File& file : files(Kind::Kernel)) fs::remove(path_of(file));
  run("step=1");
  for (const Kind kind : {Kind::Cubin, Kind::Kernel, Kind::Program, Kind::Tuning}) {
    SCOPED_TRACE(name_of(kind));
    const std::vector<File> cut = files(kind);
    if (kind == Kind::Cubin && !simulated_) continue;
    for (const File& file : cut) fs::resize_file(path_of(file), fs::file_size(path_of(file)) / 2);
    const Outcome outcome = run("step=1");
    EXPECT_THAT(outcome.output, StartsWith(kStepResult));
    EXPECT_GT(outcome.number("misses"), 0);
    for (const File& file : cut) EXPECT_NO_THROW(Folder(cache_).read(file.name));
  }
  expect_warm("step=1", kStepResult);
}

TEST_P(OnEachDevice, AProcessThatHangsOrDiesWhileCompilingHoldsNobodyUp) {
  Process victim(worker("stop_at_write=3 step=1"));
  const auto pid = static_cast<pid_t>(victim.read_line().number("stopped"));
  EXPECT_THAT(run("step=1").output, StartsWith(kStepResult));
  kill(pid, SIGKILL);
  EXPECT_EQ(victim.finish().status, -SIGKILL);
  expect_warm("step=1", kStepResult);

  // What it left is removed once it is too old to be a write in progress.
  const std::vector<File> unfinished = files(std::nullopt);
  ASSERT_GE(unfinished.size(), 1);
  EXPECT_EQ(Folder(cache_).trim(1 << 30).size(), 0);
  for (const File& file : unfinished) {
    fs::last_write_time(path_of(file), fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  EXPECT_EQ(Folder(cache_).trim(1 << 30).size(), unfinished.size());
}

TEST_P(OnEachDevice, TwoThousandProgramsStayUnderTheCapAndMemoryLevelsOff) {
  constexpr std::int64_t kCap = 10'000'000;
  const Outcome outcome = run("own_lengths=2000", format_text("WEFT_CACHE_MAX_BYTES={}", kCap));
  EXPECT_GE(outcome.number("writes"), 2000);
  EXPECT_LT(files(Kind::Program).size(), 2000);
  const Outcome du = Process(format_text("du -sk '{}'", cache_.string())).finish();
  EXPECT_LE(std::stoll(du.output) * 1024, kCap);
  EXPECT_GT(std::stoll(du.output) * 1024, kCap / 2);
  EXPECT_LT(outcome.number("heap_at_end") - outcome.number("heap_half_way"), 2'000'000)
      << outcome.output;
}

TEST_P(OnEachDevice, FiveThousandLengthsShareAProgram) {
  const Outcome outcome = run("lengths=1-5000");
  EXPECT_EQ(outcome.number("programs"), 2);
  EXPECT_EQ(outcome.number(" writes"), outcome.number("early_writes"));
  // The tensors themselves, and the allocator's spare blocks, grow with the length.
  EXPECT_LT(outcome.number("heap_at_end") - outcome.number("heap_half_way"), 400'000)
      << outcome.output;
}

TEST_P(OnEachDevice, ALaterProcessCompilesNothingForANewSizeOfWhatHasVaried) {
  run("lengths=5-6");
  const Outcome outcome = run("lengths=300-310");
  EXPECT_EQ(outcome.number("programs"), 1);
  EXPECT_EQ(outcome.number("misses"), 0);
  EXPECT_EQ(outcome.number("compiled"), 0);
}

INSTANTIATE_TEST_SUITE_P(Cache, OnEachDevice,
                         testing::ValuesIn(WEFT_WITH_CUDA ? std::vector{false, true}
                                                          : std::vector{false}),
                         [](const auto& simulated) {
                           return simulated.param ? "simulated" : "cpu";
                         });

TEST_F(Restart, EachCpuSettingAndVersionChangesTheKey) {
  run("step=1");
  const Key key = newest(Kind::Program).key;
  EXPECT_THAT(fields_changed(key, "", "WEFT_CPU_TARGET=x86-64"), ElementsAre("target", "features"));
  EXPECT_THAT(fields_changed(key, "", "ONEDNN_MAX_CPU_ISA=SSE41"),
              ElementsAre("onednn instructions"));
  EXPECT_THAT(fields_changed(key, "", "WEFT_NUM_THREADS=1"), ElementsAre("threads"));
  EXPECT_THAT(fields_changed(key, "", "WEFT_TUNE=0"), ElementsAre("tuning"));
  EXPECT_THAT(fields_changed(key, "", "NEWER=onednn"), ElementsAre("onednn"));
  EXPECT_THAT(fields_changed(key, "", "NEWER=llvm"), ElementsAre("llvm"));
  expect_warm("step=1", kStepResult);
}

TEST_F(Restart, NoCodeIsSharedWithALesserProcessorOrAnotherLlvm) {
  run("step=1");
  EXPECT_EQ(run("step=1", "WEFT_CPU_TARGET=x86-64").number("hits"), 0);
  EXPECT_EQ(run("step=1", "NEWER=llvm").number("hits"), 0);
}

TEST_F(Restart, AnotherBuildSharesNothing) {
  run("step=1");
  const Key key = newest(Kind::Program).key;
  const std::string_view digits = value_of(key.fields, "build");
  ASSERT_EQ(digits.size(), 40);
  EXPECT_NE(digits, build_id());  // The linker gave this program, with other code, another id.

  std::string id;
  for (std::size_t i = 0; i < digits.size(); i += 2) {
    id += static_cast<char>(std::stoi(std::string(digits.substr(i, 2)), nullptr, 16));
  }
  std::string program = read(worker_);
  ++program.at(program.find(id));
  worker_ = write("other_build", program);
  fs::permissions(worker_, fs::perms::owner_all);
  const Outcome outcome = run("step=1");
  EXPECT_EQ(outcome.number("hits"), 0);
  EXPECT_THAT(differences(key, newest(Kind::Program).key),
              ElementsAre(testing::Field(&Difference::field, "build")));
}

TEST_F(Restart, AProgramTakesWhicheverAlgorithmIsTheChoice) {
  run("step=1");
  for (const File& file : files(Kind::Tuning)) {
    Entry entry = Folder(cache_).read(file.name).value();
    entry.data = entry.data == "GEMM" ? "oneDNN" : "GEMM";
    Folder(cache_).write(entry, 1 << 30);
  }
  EXPECT_THAT(run("step=1").output, StartsWith(kStepResult));
  EXPECT_EQ(newest(Kind::Program).replaced, "");
  expect_warm("step=1", kStepResult);
}

TEST_F(Restart, ADumpIsWrittenEvenWhenTheCacheIsWarm) {
  run("add=1");
  EXPECT_GT(run("add=1", "WEFT_DUMP=" + (folder_ / "dump").string()).number("compiled"), 0);
  EXPECT_FALSE(fs::is_empty(folder_ / "dump"));
}

#if WEFT_WITH_CUDA
TEST_F(Restart, EachGpuSettingAndVersionChangesTheKey) {
  simulated_ = true;
  run("step=1");
  const Key key = newest(Kind::Program).key;
  EXPECT_THAT(fields_changed(key, "strict"), ElementsAre("tf32 convolution"));
  EXPECT_THAT(fields_changed(key, "device=cuda:1"), ElementsAre("target", "gpu"));
  for (const std::string library : {"driver", "nvrtc", "cudnn", "cublaslt"}) {
    EXPECT_THAT(fields_changed(key, "", "NEWER=" + library), ElementsAre(library));
  }
}

TEST_F(Restart, TheSimulatedDevicesCodeIsMarkedAsSuch) {
  simulated_ = true;
  run("add=1");
  for (const Kind kind : {Kind::Program, Kind::Kernel, Kind::Cubin}) {
    EXPECT_THAT(value_of(newest(kind).key.fields, "nvrtc"), HasSubstr("simulated"));
  }
  EXPECT_GT(std::stoi(std::string(value_of(newest(Kind::Kernel).texts, "registers"))), 0);
}
#endif

}  // namespace
}  // namespace weft::cache
