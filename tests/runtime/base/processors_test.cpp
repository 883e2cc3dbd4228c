#include "runtime/base/processors.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "tests/frontend/io/files.h"

namespace weft {
namespace {

// The files that Linux shows a process, under a root of the test's own.
class ProcessorQuota : public FileTest {
 protected:
  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((folder_ / path).parent_path());
    write(path, text + "\n");
  }
};

TEST_F(ProcessorQuota, OfVersion2IsTheTightestAboveTheProcess) {
  put("proc/self/cgroup", "0::/pods/one/task");
  put("proc/self/mountinfo",
      "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
      "30 21 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  put("sys/fs/cgroup/pods/one/task/cpu.max", "max 100000");
  EXPECT_EQ(processor_quota(folder_), std::nullopt);
  put("sys/fs/cgroup/pods/cpu.max", "800000 100000");
  put("sys/fs/cgroup/pods/one/cpu.max", "250000 100000");
  put("sys/fs/cgroup/pods/two/cpu.max", "100000 100000");
  EXPECT_EQ(processor_quota(folder_), 3);
}

TEST_F(ProcessorQuota, OfAContainerThatSeesOnlyItsOwnGroup) {
  put("proc/self/cgroup", "0::/");
  put("proc/self/mountinfo", "30 21 0:26 / /sys/fs/cgroup ro - cgroup2 cgroup rw");
  put("sys/fs/cgroup/cpu.max", "20000 100000");
  EXPECT_EQ(processor_quota(folder_), 1);
}

TEST_F(ProcessorQuota, OfVersion1IsInTheHierarchyThatLimitsTime) {
  put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/");
  put("proc/self/mountinfo",
      "31 30 0:27 /other /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
      "32 30 0:28 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup "
      "rw,cpu,cpuacct");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(processor_quota(folder_), std::nullopt);
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000");
  EXPECT_EQ(processor_quota(folder_), 4);
}

TEST_F(ProcessorQuota, IsNoneWithoutTheFiles) { EXPECT_EQ(processor_quota(folder_), std::nullopt); }

}  // namespace
}  // namespace weft
