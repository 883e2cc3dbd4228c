// Finds the layers that an exporter took apart, by their arithmetic, and puts one node in the place
// of each one's last: attention, layer and RMS norms, and a product with a bias. The nodes before
// it are left for the planner to drop. Shapes are not known yet, so the ops of kFusedDomain decide
// in each call whether Weft's fused op applies.
#pragma once

#include "frontend/io/onnx/import/inlining.h"

namespace weft::io::onnx {

// The domain of the fused nodes. A file that uses it is refused.
constexpr char kFusedDomain[] = "weft.fused";

void fuse_layers(FlatGraph& flat);

}  // namespace weft::io::onnx
