// Runs examples/llm as a user would.
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "tests/examples/llm/tiny_model.h"
#include "tests/frontend/io/tensorboard/event_reader.h"

namespace weft::test {
namespace {

class LlmCommand : public TinyModel {
 protected:
  // What it prints, or else its error.
  std::string run(const std::string& arguments) const {
    const std::string line =
        "cd '" + folder_.string() + "' && " WEFT_LLM " " + arguments + " --device cpu >out 2>err";
    return read(folder_ / (std::system(line.c_str()) == 0 ? "out" : "err"));
  }
};

TEST_F(LlmCommand, LearnsATextFromShardsAndRecitesIt) {
  std::filesystem::rename(folder_ / "model.safetensors", folder_ / "part.safetensors");
  write("model.safetensors.index.json",
        R"({"weight_map": {"model.norm.weight": "part.safetensors"}})");
  write("generation_config.json", R"({"eos_token_id": [14]})");
  write("text", "\uFEFFcé1\r\nb<e>");
  EXPECT_THAT(run("fine-tune . text lora --steps 60 --lr 0.01 --log-dir board"),
              testing::HasSubstr("step 60"));
  const std::vector<float> losses = events::values(folder_ / "board", "train/loss");
  ASSERT_EQ(losses.size(), 60);
  EXPECT_LT(losses.back(), losses.front());
  EXPECT_EQ(run("generate . c --adapters lora --temperature 0"), "é1\nb\n");
}

TEST_F(LlmCommand, RefusesBadInputAndLosesNothing) {
  using testing::HasSubstr;
  write("text", "abcabc");
  EXPECT_THAT(run("generate . " + std::string(25, 'c')), HasSubstr("context of 24"));
  EXPECT_THAT(run("generate . " + std::string(24, 'c')), HasSubstr("has filled the model's"));
  EXPECT_THAT(run("generate . ''"), HasSubstr("no tokens"));
  EXPECT_THAT(run("generate . c --top-p nan"), HasSubstr("from 0 to 1"));
  EXPECT_THAT(run("fine-tune . text lora --length 25"), HasSubstr("context of 24"));
  EXPECT_THAT(run("fine-tune . text none/lora"), HasSubstr("cannot write"));
  EXPECT_THAT(run("fine-tune . text model.safetensors"), HasSubstr("will not be replaced"));
  EXPECT_THAT(run("fine-tune . text text"), HasSubstr("will not be replaced"));
}

}  // namespace
}  // namespace weft::test
