// The subcommands of `weft`, each in a file of its name.
#pragma once

#include <vector>

#include "tools/command.h"

namespace weft::tools {

Command graph_command();

inline std::vector<Command> subcommands() {
  return {
      graph_command(),
  };
}

}  // namespace weft::tools
