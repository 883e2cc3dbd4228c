#include <weft/weft.h>

#include <string>

#include "frontend/io/onnx/model_file.h"
#include "tests/frontend/onnx/text_models.h"
#include "tests/tools/command.h"

namespace weft {
namespace {

class RunCommand : public CommandTest {
 protected:
  RunCommand() {
    io::onnx::Model model =
        io::onnx::model_of("net (float[n] a, float[n] b) => (float[n] y) { y = Sub (a, b) }");
    model.graph.outputs[0].name = model.graph.nodes[0].outputs[0] = "../y";
    io::onnx::write_model(folder_ / "m.onnx", model);
    io::save_npy(folder_ / "5.npy", tensor({5.0}));
    io::save_npy(folder_ / "2.npy", tensor({2.0}));
  }

  Outcome run_here(const std::vector<std::string>& arguments) const {
    return run(arguments, {"-C", folder_, "WEFT_DEVICE=cpu"});
  }
};

TEST_F(RunCommand, PrintsOrWritesTheOutputs) {
  const Outcome printed = run_here({"run", "m.onnx", "5.npy", "2.npy", "--profile"});
  EXPECT_THAT(printed.out, testing::ContainsRegex("\"../y\": float32.1.\n.*3\\..*GFLOP/s"));
  EXPECT_EQ(run_here({"run", "m.onnx", "b=5.npy", "2.npy", "-o", "out"}).code, 0);
  EXPECT_EQ(io::load_npy(folder_ / "out/___y.npy").item<float>(), -3);
}

TEST_F(RunCommand, SaysWhatIsWrong) {
  const Outcome few = run_here({"run", "m.onnx", "5.npy"});
  EXPECT_EQ(few.code, 2);
  EXPECT_THAT(few.err, testing::HasSubstr(R"(for each of the model's inputs: "a" "b")"));
  EXPECT_EQ(run_here({"run", "m.onnx", "a=5.npy", "a=2.npy"}).code, 2);
  const Outcome foreign = run_here({"run", "5.npy"});
  EXPECT_EQ(foreign.code, 1);
  EXPECT_THAT(foreign.err, testing::HasSubstr("'5.npy': it is truncated, damaged or not an ONNX"));
}

}  // namespace
}  // namespace weft
