#pragma once

namespace weft::tools {

// Runs the `weft` command, and returns its exit code.
[[gnu::visibility("default")]] int run_command_line(int argc, const char* const* argv);

}  // namespace weft::tools
