// Differentiating a definition inside a backward graph, with nothing saved from its forward pass.
#pragma once

#include <span>
#include <vector>

#include "autograd/rules.h"

namespace weft::autograd {

// The gradient of each input of `definition` that needs one, or null. `inputs` and `gradients`, of
// which some may be null, are values of one builder. What the rules ask for is computed again.
std::vector<ir::Value> pull_back(const ir::Graph& definition, std::span<const ir::Value> inputs,
                                 std::span<const bool> needs_gradient,
                                 std::span<const ir::Value> gradients);

// For a claimable op with no rule of its own. The forward pass keeps the op whole, so that a back
// end may claim it, and the backward pass goes through its definition.
void definition_rule(const Step& step);

}  // namespace weft::autograd
