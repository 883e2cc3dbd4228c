// Turns a model into a program. make_plan() lists the stages in order.
#pragma once

#include <vector>

#include "frontend/io/onnx/import/program.h"
#include "frontend/io/onnx/model.h"

namespace weft::io::onnx {

struct Plan {
  Program program;
  // The initialisers that the program reads and that are not host arrays, in the file's order.
  std::vector<Weight> weights;
};

// Throws for a graph that is not well formed, and for one with ops or types that Weft lacks, all of
// which it lists.
Plan make_plan(Model model);

}  // namespace weft::io::onnx
