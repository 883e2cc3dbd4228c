// The convolutions and matmuls of a graph, as calls that the back end has planned.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "jit/fusion/aliasing.h"
#include "jit/loop/nest.h"
#include "jit/plan/backend.h"

namespace weft::compiler {

struct PlannedCall {
  // Null if the libraries have nothing for the problem.
  std::shared_ptr<const kernels::LibraryCall> call;
  std::string problem;
  loop::TensorId a = 0;
  loop::TensorId b = 0;
  bool steady_weights = false;
};

class CallPlanner {
 public:
  CallPlanner(const LaidOutGraph& laid_out, const Aliases& aliases, const ir::Signature& signature,
              Backend& backend);

  // With `adds_bias`, `node` is a matmul whose result is row-major.
  PlannedCall plan(const ir::Node& node, bool adds_bias = false) const;

 private:
  const LaidOutGraph& laid_out_;
  const Aliases& aliases_;
  const ir::Signature& signature_;
  Backend& backend_;
  std::set<ir::ValueId> steady_;
};

}  // namespace weft::compiler
