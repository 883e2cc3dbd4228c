// `./dev parity tensorboard` has TensorBoard's own readers load these files.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/weft.h>

#include <cmath>
#include <csignal>
#include <ctime>
#include <limits>
#include <numeric>
#include <thread>

#include "tests/frontend/io/files.h"
#include "tests/frontend/io/tensorboard/event_reader.h"
#include "tests/support/errors.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using events::Event;
using testing::ElementsAre;
using testing::HasSubstr;

class Summaries : public FileTest {
 protected:
  // The last image, as RGB.
  Tensor shown() const {
    const std::string png = events::in(folder_).back().png;
    return io::decode_image({reinterpret_cast<const std::uint8_t*>(png.data()), png.size()});
  }

  std::vector<int> shown_grey(const Tensor& row) const {
    writer_.add_image("row", row.unsqueeze(0), 0);
    return shown()[0].to_vector<int>();
  }

  static Tensor noise(const Shape& shape) { return randint(0, 256, shape).to(DType::UInt8); }

  io::SummaryWriter writer_{folder_};
};

TEST_F(Summaries, EachValueIsInTheFileWhenItsCallReturns) {
  writer_.add_scalar("train/λ", 0.25, 7);
  const std::vector<Event> found = events::in(folder_);
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].file_version, "brain.Event:2");
  EXPECT_EQ(found[1].tag, "train/λ");
  EXPECT_EQ(found[1].value, 0.25);
  EXPECT_EQ(found[1].step, 7);
  EXPECT_NEAR(found[1].wall_time, static_cast<double>(std::time(nullptr)), 3600);
}

TEST_F(Summaries, KeepsAnyNumberAtAnyStep) {
  constexpr std::int64_t kLast = std::numeric_limits<std::int64_t>::max();
  writer_.add_scalar("x", 0, -1);
  writer_.add_scalar("x", NAN, 0);
  writer_.add_scalar("x", -1e300, 128);
  writer_.add_scalar("x", tensor({1e300}, {.dtype = DType::Float64}), 129);
  writer_.add_scalar("x", tensor({1, 2, 3})[1], 130);
  writer_.add_scalar("x", (ones({1, 1}).requires_grad_() / 2).to(DType::BFloat16), kLast);
  EXPECT_THAT(events::steps(folder_, "x"), ElementsAre(-1, 0, 128, 129, 130, kLast));
  EXPECT_THAT(events::values(folder_, "x"),
              ElementsAre(0, testing::IsNan(), -INFINITY, INFINITY, 2, 0.5));
}

TEST_F(Summaries, ATensorInsideJitIsABreakWithTheCallsName) {
  std::int64_t step = 0;
  const auto body = [&](const Tensor& x) {
    writer_.add_scalar("sum", x.sum(), ++step);
    return x * 2;
  };
  const auto function = jit(body);
  function(function(ones({3})));
  EXPECT_THAT(events::values(folder_, "sum"), ElementsAre(3, 6));
  EXPECT_EQ(function.stats().breaks, 1);
  EXPECT_THAT(function.explain(),
              AllOf(HasSubstr("add_scalar"), HasSubstr("summary_writer_test.cpp")));
  EXPECT_ERROR(jit(body, {.error_on_break = true})(ones({3})), "add_scalar");
  EXPECT_THAT(events::steps(folder_, "sum"), ElementsAre(1, 2));

  const Tensor image = noise({3, 2, 2});
  jit([&] { writer_.add_image("image", image.flip({2}), 0); })();
  EXPECT_TRUE(equal(shown(), image.flip({2})));
}

#if WEFT_WITH_CUDA
TEST_F(Summaries, ReadsTensorsOnAGpu) {
  const Tensor image = noise({3, 4, 5});
  writer_.add_scalar("x", tensor(1.5, {.device = Device::cuda()}), 0);
  writer_.add_image("image", image.cuda(), 0);
  EXPECT_THAT(events::values(folder_, "x"), ElementsAre(1.5));
  EXPECT_TRUE(equal(shown(), image));
}
#endif

TEST_F(Summaries, TakesImagesInAnyOrderOfDimensions) {
  const Tensor image = noise({3, 5, 7});
  writer_.add_image("a", image, 0);
  EXPECT_TRUE(equal(shown(), image));
  EXPECT_THAT(events::in(folder_).back().image_sizes, ElementsAre(5, 7, 3));
  writer_.add_image("a", image.permute({1, 2, 0}), 1, {.dataformats = "HWC"});
  EXPECT_TRUE(equal(shown(), image));
  writer_.add_image("a", image[1].transpose(0, 1), 2, {.dataformats = "WH"});
  EXPECT_TRUE(equal(shown(), image[1].expand({3, 5, 7})));

  writer_.add_image("a", cat({image, full({1, 5, 7}, 255, {.dtype = DType::UInt8})}), 3);
  EXPECT_TRUE(equal(shown(), image));
  EXPECT_THAT(events::in(folder_).back().image_sizes, ElementsAre(5, 7, 4));
}

TEST_F(Summaries, ABatchIsAGridEightImagesWide) {
  const Tensor batch = noise({10, 3, 2, 4});
  writer_.add_images("batch", batch, 0);
  const Tensor cells = shown().view({3, 2, 2, 8, 4}).permute({1, 3, 0, 2, 4}).flatten(0, 1);
  EXPECT_TRUE(equal(cells, cat({batch, zeros({6, 3, 2, 4}, {.dtype = DType::UInt8})})));

  writer_.add_images("batch", noise({3, 2, 4}), 1, {.dataformats = "NHW"});
  EXPECT_THAT(events::in(folder_).back().image_sizes, ElementsAre(2, 12, 1));
}

TEST_F(Summaries, ScalesAndClipsRealsAndBools) {
  const Tensor reals = tensor({0.F, 0.5F, 1.F, -3.F, 7.F, INFINITY, NAN});
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    EXPECT_THAT(shown_grey(reals.to(dtype)), ElementsAre(0, 127, 255, 0, 255, 255, 0));
  }
  EXPECT_THAT(shown_grey(tensor({true, false})), ElementsAre(255, 0));
}

TEST_F(Summaries, RefusesBadValuesAndWritesNothing) {
  const Tensor image = zeros({3, 8, 8});
  EXPECT_ERROR(writer_.add_scalar("", 1, 0), "add_scalar: the tag is empty");
  EXPECT_ERROR(writer_.add_scalar("caf\xe9", 1, 0), "is not valid UTF-8");
  EXPECT_ERROR(writer_.add_image("\xed\xa0\x80", image, 0), "is not valid UTF-8");
  EXPECT_ERROR(writer_.add_scalar("x", Tensor(), 0), "add_scalar");
  EXPECT_ERROR(writer_.add_image("x", Tensor(), 0), "add_image");
  EXPECT_ERROR(writer_.add_scalar("x", ones({2}), 0), "\"x\" needs one element");
  EXPECT_ERROR(writer_.add_image("x", zeros({8, 8, 3}), 0),
               "add_image: cannot show float32[8, 8, 3] as \"x\": as \"CHW\" it has 8 channels");
  EXPECT_ERROR(writer_.add_image("x", image.to(DType::Int64), 0), "convert it to uint8");
  EXPECT_ERROR(writer_.add_image("x", zeros({8}), 0), "2 or 3 dimensions");
  EXPECT_ERROR(writer_.add_images("x", image, 0), "\"NCHW\" is for 4 dimensions");
  EXPECT_ERROR(writer_.add_images("x", zeros({0, 3, 8, 8}), 0), "no pixels");
  EXPECT_ERROR(writer_.add_image("x", zeros({1, 1}).expand({1 << 19, 1 << 19}), 0), "in all");
  for (const char* letters : {"HHW", "CHX", "NCH", "chw"}) {
    EXPECT_ERROR(writer_.add_image("x", image, 0, {.dataformats = letters}), "must have H and W");
  }
  EXPECT_EQ(events::in(folder_).size(), 1);

  writer_.add_scalar("x", 1, 0);
  EXPECT_ERROR(writer_.add_image("x", image, 0), "\"x\" has scalars already");
  EXPECT_EQ(events::in(folder_).size(), 2);
}

TEST_F(Summaries, MakesItsFolderOrSaysWhyItCannot) {
  const io::SummaryWriter nested(folder_ / "a/b");
  EXPECT_EQ(events::in(nested.log_dir()).size(), 1);
  const auto open = [](const fs::path& path) { return io::SummaryWriter(path); };
  expect_refusal(open, write("file", "x"), "cannot make the folder");
  EXPECT_ERROR(open(""), "log_dir is empty");

  const fs::path before = fs::current_path();
  fs::current_path(folder_);
  const fs::path chosen = io::SummaryWriter().log_dir();
  fs::current_path(before);
  EXPECT_EQ(chosen.parent_path(), "runs");
  EXPECT_EQ(events::in(folder_ / chosen).size(), 1);
}

TEST_F(Summaries, LaterWritersHaveFilesThatSortLater) {
  std::vector<std::int64_t> expected(12);
  std::iota(expected.begin(), expected.end(), 0);
  for (const std::int64_t step : expected) io::SummaryWriter(folder_).add_scalar("x", 1, step);
  EXPECT_EQ(events::files_in(folder_).size(), 13);
  EXPECT_EQ(events::steps(folder_, "x"), expected);
}

TEST_F(Summaries, AResumedRunMarksItsStepOnlyInItsFirstFile) {
  const io::SummaryWriter resumed(folder_, {.purge_step = 5});
  resumed.add_scalar("x", 1, 5);
  resumed.close();
  resumed.close();
  resumed.flush();
  resumed.add_scalar("x", 2, 6);
  std::vector<std::int64_t> starts;
  for (const Event& event : events::in(folder_)) {
    if (event.is_start) starts.push_back(event.step);
  }
  EXPECT_THAT(starts, ElementsAre(5, 5));
  EXPECT_THAT(events::values(folder_, "x"), ElementsAre(1, 2));
  EXPECT_EQ(events::of(folder_, "", &Event::file_version).back(), "brain.Event:2");
  EXPECT_EQ(events::files_in(folder_).size(), 3);
}

TEST_F(Summaries, ThreadsShareAWriter) {
  constexpr int kThreads = 8;
  std::vector<std::int64_t> steps(200);
  std::iota(steps.begin(), steps.end(), 0);
  std::vector<std::thread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&steps, i, copy = writer_] {
      for (const std::int64_t step : steps) copy.add_scalar(std::to_string(i), i, step);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (int i = 0; i < kThreads; ++i) EXPECT_EQ(events::steps(folder_, std::to_string(i)), steps);
}

TEST_F(Summaries, AKilledProcessLosesNothing) {
  const pid_t child = ::fork();
  if (child == 0) {
    writer_.add_scalar("x", 1, 1);
    ::kill(::getpid(), SIGKILL);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  EXPECT_TRUE(testing::KilledBySignal(SIGKILL)(status));
  writer_.add_scalar("x", 2, 2);
  EXPECT_THAT(events::values(folder_, "x"), ElementsAre(1, 2));
}

// A limit on file sizes stands in for a full disk.
TEST_F(Summaries, ARecordThatAFullDiskCutsIsFinishedLater) {
  writer_.add_scalar("x", 1, 1);
  const fs::path file = *events::files_in(folder_).begin();
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{.rlim_cur = fs::file_size(file) + 20, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto cut = throws<Error>([&] { writer_.add_scalar("x", 2, 2); }, folder_.string());
  const auto dropped = throws<Error>([&] { writer_.add_scalar("x", 3, 3); }, "cannot write");
  const auto unclosed = throws<Error>([&] { writer_.close(); }, "cannot write");
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_TRUE(cut);
  EXPECT_TRUE(dropped);
  EXPECT_TRUE(unclosed);
  EXPECT_EQ(fs::file_size(file), small.rlim_cur);
  writer_.add_scalar("x", 4, 4);
  EXPECT_THAT(events::values(folder_, "x"), ElementsAre(1, 2, 4));
}

}  // namespace
}  // namespace weft::test
