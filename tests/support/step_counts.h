#pragma once

#include <string>
#include <vector>

#include "tracer/ir/executor.h"

namespace weft::test {

// A sentence for each way in which a ResNet-50 step falls short of these: no kernel between two
// convolutions transposes; each batch norm, with its ReLU and residual add, takes at most 3
// launches each way; the optimizer takes at most 4 of its own.
std::vector<std::string> excess_launches(const ir::ProgramReport& report);

}  // namespace weft::test
