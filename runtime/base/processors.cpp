#include "runtime/base/processors.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstdint>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#if WEFT_WITH_CPU
#include <omp.h>
#endif

namespace weft {
namespace {

namespace fs = std::filesystem;

int allowed_processors() {
#if WEFT_WITH_CPU
  // When it is told to bind threads, OpenMP confines the main thread to the first of its places as
  // the process starts.
  std::set<int> placed;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> processors(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, processors.data());
    placed.insert(processors.begin(), processors.end());
  }
  if (!placed.empty()) return static_cast<int>(placed.size());
#endif
  return processors_of_this_thread();
}

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// This process's group in the version 2 hierarchy, or in the version 1 hierarchy that limits time.
std::optional<fs::path> own_group(const fs::path& root, bool version_2) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

// Without a limit, version 2 says "max", and version 1 says -1.
std::optional<int> quota_of(const fs::path& group, bool version_2) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (version_2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, INT_MAX));
}

}  // namespace

std::optional<int> processor_quota(const fs::path& root) {
  std::optional<int> least;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // ID PARENT DEVICE TOP FOLDER OPTIONS... - TYPE SOURCE OPTIONS, as proc(5) has it.
    std::istringstream fields(line);
    std::string word;
    std::string top;
    std::string folder;
    std::string type;
    std::string options;
    fields >> word >> word >> word >> top >> folder;
    while (fields >> word && word != "-") {
    }
    fields >> type >> word >> options;
    const bool version_2 = type == "cgroup2";
    if (!version_2 && !(type == "cgroup" && lists_cpu(options))) continue;
    const std::optional<fs::path> own = own_group(root, version_2);
    if (!own) continue;

    // A container is shown only the groups from `top` down.
    const fs::path below = own->lexically_relative(top);
    if (below.empty() || *below.begin() == "..") continue;
    fs::path group = root / fs::path(folder).relative_path();
    for (const fs::path& step : "." / below) {
      const std::optional<int> quota = quota_of(group /= step, version_2);
      if (quota && (!least || *quota < *least)) least = quota;
    }
  }
  return least;
}

int usable_processors() {
  return std::min(allowed_processors(), processor_quota().value_or(INT_MAX));
}

ProcessorSet affinity_of_this_thread() {
  std::array<cpu_set_t, sizeof(ProcessorSet) / sizeof(cpu_set_t)> mask{};
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return {};
  return std::bit_cast<ProcessorSet>(mask);
}

int processors_of_this_thread() {
  return std::max(1, static_cast<int>(affinity_of_this_thread().count()));
}

}  // namespace weft
