#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "jit/profiler/session.h"

namespace weft::profiler::detail {

std::string format_table(std::span<const Row> rows, std::size_t row_limit);

// In Chrome's Trace Event Format, with a track for each thread and each GPU.
void write_trace(const Session& session, const std::filesystem::path& path);

}  // namespace weft::profiler::detail
