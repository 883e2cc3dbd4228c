// The subcommands of `weft`, each in a file of its name.
#pragma once

#include <vector>

#include "tools/command.h"

namespace weft::tools {

inline std::vector<Command> subcommands() { return {}; }

}  // namespace weft::tools
