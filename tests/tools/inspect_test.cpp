#include <weft/io.h>
#include <weft/nn.h>
#include <weft/onnx_export.h>
#include <weft/ops.h>

#include "tests/frontend/io/torch_files.h"
#include "tests/tools/command.h"

namespace weft {
namespace {

using testing::HasSubstr;
using Inspect = CommandTest;

TEST_F(Inspect, ListsTheTensorsOfAnyFileOfWeights) {
  using namespace test::pickled;
  const std::string root = dict({{"net", dict({{"w\33", view({3, 4}, {4, 1})}})},
                                 {"phase", view({2}, {1}, 0, "ComplexFloatStorage")}});
  write("net.pt", test::legacy_torch_file(dict({{"a", view({}, {})}})));
  EXPECT_EQ(run({"inspect", folder_}).out, "tensors:\n  a  float32[]\n1 tensor, 1 elements\n");
  EXPECT_EQ(
      run({"inspect", write("net.pt", test::torch_archive(root))}).out,
      "tensors:\n  net.w\\x1b  float32[3, 4]\n  phase      complex64[2]\n2 tensors, 14 elements\n");
  io::save_npy(folder_ / "ids.npy", arange(5));
  EXPECT_THAT(run({"inspect", folder_ / "ids.npy", "--json"}).out,
              HasSubstr(R"("dtype": "int64")"));
}

TEST_F(Inspect, DescribesAnOnnxModel) {
  io::save_onnx(folder_ / "net.onnx", nn::Linear(4, 3), {ones({2, 4})},
                {.dynamic_dims = {{{0, "batch"}}}});
  const std::string text = run({"inspect", folder_ / "net.onnx", "--nodes"}).out;
  for (const char* part :
       {"opsets: ai.onnx 20", "Gemm 1", "= Gemm(input, weight, bias)", "input  float32[batch, 4]",
        "output  float32[batch, 3]", "weight  float32[3, 4]", "2 tensors, 15 elements"}) {
    EXPECT_THAT(text, HasSubstr(part));
  }
}

TEST_F(Inspect, NamesABadFile) {
  for (const char* name : {"bad.onnx", "bad.pt", "bad.npy"}) {
    const Outcome outcome = run({"inspect", write(name, "\xFF\xFF\xFF")});
    EXPECT_EQ(outcome.code, 1);
    EXPECT_THAT(outcome.err, HasSubstr(name));
  }
}

}  // namespace
}  // namespace weft
