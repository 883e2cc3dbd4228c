// How many processors this process can keep busy.
#pragma once

#include <filesystem>
#include <optional>

namespace weft {

// Those that it may run on, or fewer if its container has a smaller quota.
int usable_processors();

// The tightest quota of processor time on this process's control group and those above it, in
// processors, rounded up. It reads /proc and the control groups' files under `root`.
std::optional<int> processor_quota(const std::filesystem::path& root = "/");

}  // namespace weft
