// A graph of cuDNN's primitive operations, computed one operation at a time. It knows nothing of
// attention, so a wrong graph gives a wrong result.
#pragma once

#include <cudnn_graph.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "tests/sim/strided.h"

namespace weft::sim {

struct FusedTensor {
  std::int64_t id = 0;
  Strided form;  // Of four dimensions. Its address is 0 unless it is in device memory.
  std::optional<double> number;  // If it is passed by value.
};

struct FusedOperation {
  cudnnBackendDescriptorType_t type{};
  std::int64_t mode = 0;  // A cudnnPointwiseMode_t or a cudnnReduceTensorOp_t.
  std::int64_t axis = -1;
  std::vector<FusedTensor> operands;
  FusedTensor result;
};

struct FusedGraph {
  std::vector<FusedOperation> operations;  // Each after those whose results it uses.
  double error_factor = 1;                 // Of each matmul.
};

// It is a violation unless results are clear of other tensors, all are clear of the workspace, and
// the rows of halves are 16 bytes apart or a multiple of that.
void require_sound_memory(const FusedGraph& graph, Address workspace, std::size_t workspace_bytes);

// It is a violation if a graph of more than two matmuls broadcasts a term along its rows.
void require_whole_bias(const FusedGraph& graph);

// Each result is rounded to its own type, and both factors of a matmul to the narrower of theirs.
void compute(const FusedGraph& graph, const Actor& actor);

}  // namespace weft::sim
