// Starts this very program on several ranks, with the real mpirun, to run the tests of
// ranks_test.cpp there.
#include <sys/wait.h>
#include <weft/device.h>

#include <cstdlib>
#include <string>

#include "runtime/base/check.h"
#include "tests/frontend/io/files.h"
#include "tests/support/mpirun.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Outcome {
  int status = 0;
  std::string output;
};

class Launch : public FileTest {
 protected:
  // Runs the tests that `filter` picks, with `prefix` before the program's name.
  Outcome run(const std::string& prefix, const std::string& filter) const {
    const std::filesystem::path log = folder_ / "log";
    // Far more than any takes: it turns a hang into a failure.
    const std::string command = format_text(
        "MPIRUN='{}' TMPDIR='{}' OMP_WAIT_POLICY=passive WEFT_DEVICE= timeout 400 env {} '{}' "
        "--gtest_filter='{}' --gtest_also_run_disabled_tests --gtest_brief=1 >'{}' 2>&1 </dev/null",
        WEFT_MPIRUN, folder_.string(), prefix,
        std::filesystem::read_symlink("/proc/self/exe").string(), filter, log.string());
    const int status = std::system(command.c_str());
    return {WEXITSTATUS(status), read(log)};
  }

  static void expect_passes(const Outcome& outcome, int ranks) {
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    int passes = 0;
    for (std::size_t at = 0;
         (at = outcome.output.find("[  PASSED  ]", at + 1)) != std::string::npos;) {
      ++passes;
    }
    EXPECT_EQ(passes, ranks) << outcome.output;
    EXPECT_THAT(outcome.output, Not(HasSubstr("[  PASSED  ] 0 tests")));
  }

  static void expect_ends_with(const Outcome& outcome, const std::string& message) {
    constexpr int kTimedOut = 124;
    EXPECT_THAT(outcome.status, AllOf(Not(0), Not(kTimedOut)));
    EXPECT_THAT(outcome.output, HasSubstr(message));
  }
};

class Mpirun : public Launch {
 protected:
  void SetUp() override { WEFT_NEEDS_RANKS(); }

  Outcome on_ranks(int ranks, const std::string& filter, const std::string& settings = "") const {
    return run(format_text("{} '{}/scripts/local_mpirun' -n {}", settings, WEFT_SOURCE_DIR, ranks),
               filter);
  }

  static bool has_two_gpus() { return WEFT_WITH_NCCL && cuda_device_count() >= 2; }
};

TEST_F(Mpirun, TwoProcesses) { expect_passes(on_ranks(2, "*Ranks*:World.*-*cuda*"), 2); }

TEST_F(Mpirun, ThreeProcesses) {
  expect_passes(on_ranks(3, "Ranks.*jit_cpu:SeveralRanks.*:World.*"), 3);
}

TEST_F(Mpirun, TwoProcessesWithAGpuEach) {
  if (!has_two_gpus()) GTEST_SKIP() << "needs NCCL and two GPUs";
  expect_passes(on_ranks(2, "*Ranks*cuda*"), 2);
}

TEST_F(Mpirun, TwoHosts) {
  const Outcome outcome = run(format_text("'{}/tests/frontend/dist/two_hosts'", WEFT_SOURCE_DIR),
                              "*Train*jit_cpu:SeveralRanks.Share*:World.ALong*");
  if (outcome.status == 77) GTEST_SKIP() << "network namespaces cannot be made here";
  expect_passes(outcome, 2);
}

TEST_F(Mpirun, FewerBatchesAreAClearError) {
  expect_ends_with(on_ranks(3, "*.FewerBatches"),
                   "rank 0 is in a backward pass through model 1, but rank 1 is exiting");
}

TEST_F(Mpirun, ADeadProcessEndsTheJob) { expect_ends_with(on_ranks(2, "*.Death"), "rank 1"); }

TEST_F(Mpirun, AStalledProcessIsNamedAndEndsTheJob) {
  expect_ends_with(on_ranks(3, "*.Stall"),
                   "ending the job: after 0.3 s, rank 0 is in a backward pass through model 1 and "
                   "still waits for rank 1");
}

TEST_F(Mpirun, AStalledGpuEndsTheJob) {
  if (!has_two_gpus()) GTEST_SKIP() << "needs NCCL and two GPUs";
  expect_ends_with(on_ranks(2, "*.StallOnTheGpu"),
                   "after 0.3 s, rank 0 is in all_reduce (sum) of float32[1] on its GPU");
}

TEST_F(Mpirun, OneProcessMayWorkOnAfterTheOthersHaveFinished) {
  expect_passes(on_ranks(2, "*.OnlyALongGoodbye"), 2);
}

TEST_F(Mpirun, AMissingLibraryIsNamed) {
  expect_ends_with(on_ranks(2, "World.Bad*", "WEFT_MPI_LIBRARY=/missing/libmpi.so"),
                   "cannot load Open MPI (/missing/libmpi.so");
}

TEST_F(Launch, AProcessAloneNeedsNoMpi) {
  expect_passes(run("WEFT_MPI_LIBRARY=/missing/libmpi.so", "World.Bad*"), 1);
}

TEST_F(Launch, NcclMayBeToldNotToBlockOnCuda) {
  if (!WEFT_WITH_NCCL || cuda_device_count() == 0) GTEST_SKIP() << "needs NCCL and a GPU";
  expect_passes(run("NCCL_COMM_BLOCKING=0", "*OneRank*jit_cuda"), 1);
}

TEST_F(Launch, TasksThatCannotFindEachOtherAreRefused) {
  expect_ends_with(run("SLURM_STEP_NUM_TASKS=2", "World.Bad*"), "srun --mpi=pmix");
}

}  // namespace
}  // namespace weft::test
