// A convolution or a matmul of the graph, as a call that the back end has planned.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "jit/backend.h"
#include "jit/fusion/homes.h"
#include "jit/loop/nest.h"

namespace weft::compiler {

struct PlannedCall {
  // Null if the libraries have nothing for the problem.
  std::shared_ptr<const kernels::LibraryCall> call;
  std::string problem;
  loop::TensorId a = 0;
  loop::TensorId b = 0;
};

// With `adds_bias`, `node` is a matmul whose result is row-major.
PlannedCall plan_call(const LaidOutGraph& laid_out, const Homes& homes, const ir::Node& node,
                      const ir::Signature& signature, Backend& backend, bool adds_bias = false);

}  // namespace weft::compiler
