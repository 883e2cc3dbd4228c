// How many processors this process can keep busy.
#pragma once

#include <bitset>
#include <filesystem>
#include <optional>

namespace weft {

// Those that it may run on, or fewer if its container has a smaller quota.
int usable_processors();

// Linux allows so many processors, and refuses to fill a set that is shorter than its own.
using ProcessorSet = std::bitset<8192>;

// Those that the calling thread may run on, as may any thread that it starts. OpenMP can bind it to
// one.
ProcessorSet affinity_of_this_thread();
// Their number, which is at least 1.
int processors_of_this_thread();

// The tightest quota of processor time on this process's control group and those above it, in
// processors, rounded up. It reads /proc and the control groups' files under `root`.
std::optional<int> processor_quota(const std::filesystem::path& root = "/");

}  // namespace weft
