// Runs a node whose op has no code of Weft's own, by the function that the standard defines it as.
#pragma once

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "frontend/io/onnx/import/call.h"
#include "frontend/io/onnx/import/planning.h"

namespace weft::io::onnx {

// A definition may depend on the inputs' dtypes and ranks, so it is planned when they are first
// seen.
class Definitions {
 public:
  // The type and the rank of each input.
  using Signature = std::vector<std::pair<ElementType, std::size_t>>;

  Results run(const Call& call);

 private:
  const Plan& plan_for(const Call& call);

  std::mutex mutex_;
  std::map<Signature, Plan> plans_;
};

}  // namespace weft::io::onnx
