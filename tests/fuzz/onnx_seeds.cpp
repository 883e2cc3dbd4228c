#include <weft/ops.h>

#include <string>
#include <vector>

#include "tests/frontend/onnx/text_models.h"
#include "tests/fuzz/targets.h"

namespace weft::fuzz {

std::vector<std::string> onnx_seeds() {
  const std::vector<std::string> graphs = {
      R"(layers (float[1, 2, 4, 4] x) => (float[1, 2] y)
         <float[2] v = {1, 2}, float[2, 2, 1, 1] k = {1, 2, 3, 4}, float[4] scales = {1, 1, 2, 2}> {
           a = Conv <pads = [0, 1, 0, 0]> (x, k, v)
           b = BatchNormalization (a, v, v, v, v)
           c = MaxPool <kernel_shape = [2, 2], ceil_mode = 1> (b)
           d = Resize <mode = "cubic"> (c, "", scales)
           e = GlobalAveragePool (d)
           f = Flatten (e)
           g = MatMul (f, w)
           y = Add (g, v) })",
      R"(fused (float[1, 2, 2] x) => (float[1, 2, 2] y)
         <float two = {2}, float least = {-3e38}, int64[1] last = {-1}, bool[2] keep = {1, 0}> {
           centre = ReduceMean (x, last)
           a = Sub (x, centre)
           b = Pow (a, two)
           c = ReduceMean (b, last)
           d = Add (c, two)
           e = Sqrt (d)
           f = Div (a, e)
           g = Mul (f, w)
           h = MatMul (g, x)
           i = Where (keep, h, least)
           j = Softmax (i)
           y = MatMul (j, x) })",
      R"(shapes (float[2, 3] x) => (float[n] y) <int64[1] one = {1}, int64[2] pads = {1, -1}> {
           a = Shape (x)
           b = Slice (a, one, one)
           c = ReduceProd (a)
           d = Concat <axis = 0> (b, c)
           e = Reshape (x, d)
           f = Pad (e, pads)
           g, h = Split <num_outputs = 2> (f)
           i = Gather (g, one)
           y = Expand (i, c) })",
      R"(control (float[2] x, bool go) => (float[2] y) {
           a = local.Leak <slope = 0.5> (x)
           b = Scan (a, w) <num_scan_inputs = 1,
                            body = s (float[2] c, float[2] r) => (float[2] n) { n = Add (c, r) }>
           y = If (go) <then_branch = t () => (float[2] z) { z = Identity (b) },
                        else_branch = e () => (float[2] z) { z = Mish (x) }> }
         <domain: "local", opset_import: ["" : 18]>
         Leak <slope> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) })"};
  std::vector<std::string> seeds;
  for (const std::string& graph : graphs) {
    seeds.push_back(io::onnx::codec().serialize(io::onnx::model_of(graph, {{"w", eye(2)}}), false));
  }
  return seeds;
}

}  // namespace weft::fuzz
