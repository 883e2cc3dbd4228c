// Runs examples/train_classifier and examples/fine_tune_onnx as a user would.
#include <sys/wait.h>
#include <weft/weft.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>

#include "tests/frontend/io/files.h"
#include "tests/frontend/io/images.h"
#include "tests/frontend/io/tensorboard/event_reader.h"
#include "tests/support/mpirun.h"

namespace weft::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Classifier : public FileTest {
 protected:
  // Two classes of noise, one of them with no red.
  Classifier() {
    std::mt19937 random(0);
    for (const std::string name : {"cyan", "grey"}) {
      std::filesystem::create_directories(folder_ / "photos" / name);
      for (int i = 0; i < 40; ++i) {
        Bytes pixels = noise();
        std::ranges::shuffle(pixels, random);
        for (std::size_t at = 0; name == "cyan" && at < pixels.size(); at += 3) pixels[at] = 0;
        write("photos/" + name + "/" + std::to_string(i) + ".png",
              png_of(pixels, PNG_COLOR_TYPE_RGB));
      }
    }
  }

  // The exit status of a shell script, in which $train is the program with its usual arguments.
  int run(const std::string& script) {
    const std::string line =
        "cd '" + folder_.string() +
        "'; export WEFT_TUNE=0 WEFT_NUM_THREADS=1 WEFT_CACHE=1 WEFT_CACHE_DIR=$PWD/cache; "
        "ln -sf '" WEFT_CLASSIFIER
        "' program; "
        "train='./program --data photos --device cpu --model convnet --size 8 --batch 4'; (" +
        script + ") >output 2>&1";
    const int status = std::system(line.c_str());
    output_ = read(folder_ / "output");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  // Script that signals the job in the background once the second run has a checkpoint.
  static std::string signal_when_saved(const std::string& name) {
    return "until [ -e runs/2/checkpoint.safetensors ] || ! kill -0 $!; do sleep 0.01; done; "
           "kill -" +
           name + " $!; wait $!";
  }

  std::string output_;
};

TEST_F(Classifier, InOnnxGetsANewHeadAndIsExportedAgain) {
  manual_seed(0);
  const nn::Sequential backbone(nn::Conv2d(3, 8, 3), nn::ReLU(), nn::AdaptiveAvgPool2d(1),
                                nn::Flatten());
  const nn::Linear head(8, 10);
  const auto both = [&](const Tensor& x) { return std::pair(head(backbone(x)), backbone(x)); };
  io::save_onnx(folder_ / "old.onnx", both, {zeros({1, 3, 8, 8})},
                {.output_names = {"logits", "pooled"}, .dynamic_dims = {{0}}});
  ASSERT_EQ(run("'" WEFT_FINE_TUNE_ONNX
                "' old.onnx photos --features pooled --size 8 --lr 0.05 --log-dir board"),
            0)
      << output_;
  EXPECT_THAT(output_, HasSubstr("accuracy 100.0% on 16 held-out images"));
  EXPECT_EQ(events::steps(folder_ / "board", "train/loss").size(), 12);
  EXPECT_THAT(events::values(folder_ / "board", "val/accuracy"), ElementsAre(1));

  const data::ImageFolder photos(folder_ / "photos",
                                 {.transform = data::imagenet_evaluation_transform(8)});
  const data::Batch all = *data::DataLoader(photos, {.batch_size = 80}).next();
  const Tensor logits = io::load_onnx(folder_ / "fine_tuned.onnx")({all[0]})[0];
  EXPECT_EQ(logits.shape(), Shape({80, 2}));
  EXPECT_TRUE(equal(logits.argmax({1}), all[1]));
}

TEST_F(Classifier, LearnsStopsResumesAndNamesBadImages) {
  ASSERT_EQ(run("$train"), 0) << output_;
  const std::string weights = read(folder_ / "runs/1/model.safetensors");
  EXPECT_THAT(read(folder_ / "runs/1/log.csv"), ContainsRegex("\n10,[^,]+,[^,]+,[^,]+,1,"));
  EXPECT_EQ(read(folder_ / "runs/1/classes.txt"), "cyan\ngrey\n");
  EXPECT_THAT(events::steps(folder_ / "runs/1", "train/loss"),
              ElementsAre(20, 40, 60, 80, 100, 120, 140, 160, 180));
  EXPECT_THAT(events::values(folder_ / "runs/1", "val/accuracy"),
              AllOf(testing::SizeIs(10), testing::Contains(1)));
  EXPECT_THAT(events::of(folder_ / "runs/1", "train/images", &events::Event::image_sizes),
              AllOf(testing::SizeIs(10), testing::Each(ElementsAre(8, 32, 3))));
  EXPECT_EQ(run("$train --out runs/1"), 1);
  EXPECT_THAT(output_, HasSubstr("has a checkpoint already"));

  EXPECT_EQ(run("$train --save-every 0 & " + signal_when_saved("INT")), 130);
  EXPECT_THAT(output_, HasSubstr("Stopped"));
  ASSERT_EQ(run("$train --resume --workers 1"), 0) << output_;
  EXPECT_THAT(output_, HasSubstr("Resuming"));
  EXPECT_TRUE(read(folder_ / "runs/2/model.safetensors") == weights);
  EXPECT_EQ(events::values(folder_ / "runs/2", "train/loss"),
            events::values(folder_ / "runs/1", "train/loss"));

  write("photos/grey/7.png", "");
  EXPECT_EQ(run("$train --epochs 1"), 1);
  EXPECT_THAT(output_,
              AllOf(HasSubstr("photos/grey/7.png': it is empty"), HasSubstr("--skip-bad")));
  EXPECT_EQ(run("$train --epochs 1 --skip-bad"), 0) << output_;
  EXPECT_THAT(output_, HasSubstr("photos/grey/7.png"));
}

TEST_F(Classifier, TwoRanksStopTogetherAndResume) {
  WEFT_NEEDS_RANKS();
  const std::string ranks =
      "MPIRUN='" WEFT_MPIRUN "' TMPDIR=$PWD '" WEFT_SOURCE_DIR "/scripts/local_mpirun' -n 2 $train";
  ASSERT_EQ(run(ranks), 0) << output_;
  EXPECT_THAT(output_, HasSubstr("2 x 4 images a step"));
  EXPECT_EQ(events::files_in(folder_ / "runs/1").size(), 1);
  EXPECT_THAT(read(folder_ / "runs/1/log.csv"), ContainsRegex("\n10,[^,]+,[^,]+,[^,]+,1,"));

  // mpirun passes this signal on.
  EXPECT_NE(run(ranks + " --save-every 0 & " + signal_when_saved("USR1")), 0);
  EXPECT_THAT(output_, HasSubstr("Stopped"));
  ASSERT_EQ(run(ranks + " --resume"), 0) << output_;
  EXPECT_TRUE(read(folder_ / "runs/2/model.safetensors") ==
              read(folder_ / "runs/1/model.safetensors"));
}

}  // namespace
}  // namespace weft::test
