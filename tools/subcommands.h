// The subcommands of `weft`, each in a file of its name.
#pragma once

#include <vector>

#include "tools/command.h"

namespace weft::tools {

Command run_command();
Command compile_command();
Command doctor_command();
Command cache_command();
Command graph_command();
Command inspect_command();

inline std::vector<Command> subcommands() {
  return {
      run_command(),   compile_command(), cache_command(),
      graph_command(), inspect_command(), doctor_command(),
  };
}

}  // namespace weft::tools
