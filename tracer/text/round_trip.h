// Checks that the IR survives being printed and parsed.
#pragma once

#include "tracer/ir/executor.h"

namespace weft::ir {

// Whether every graph that is built, and every program that is compiled, gets that check. True when
// WEFT_VERIFY is 1, as it is for the tests.
bool verifying();

// Throw InternalError unless the same comes back. A graph with symbols is not checked, since the
// parser reads only constant sizes.
void check_round_trip(const Graph& graph);
void check_round_trip(const Graph& graph, const Signature& signature);

}  // namespace weft::ir
