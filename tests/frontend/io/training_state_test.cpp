#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/grad_scaler.h>
#include <weft/lr_scheduler.h>
#include <weft/weft.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "tests/frontend/io/files.h"
#include "tests/frontend/optim/support.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using Checkpoint = FileTest;

struct Net : nn::Module {
  nn::Linear hidden{4, 8};
  nn::BatchNorm1d norm{8};
  nn::Linear head{8, 3};
  WEFT_MEMBERS(hidden, norm, head)

  Tensor operator()(const Tensor& x) const { return head(dropout(relu(norm(hidden(x))), 0.25)); }
};

struct Training {
  Net net;
  optim::AdamW optimizer{net.parameters(), {.lr = 0.05}};
  optim::SequentialLR scheduler{
      optimizer,
      {optim::LinearLR(optimizer, {.total_iters = 3}), optim::CosineAnnealingLR(optimizer, 9)},
      {3}};
  optim::GradScaler scaler{{.growth_interval = 3}};
  int steps = 0;

  io::TrainingState state() {
    return {{"model", net},
            {"optimizer", optimizer},
            {"scheduler", scheduler},
            {"scaler", scaler},
            {"steps", steps}};
  }

  void train_until(int last) {
    auto step = jit([&] {
      optimizer.zero_grad();
      scaler.scale(cross_entropy(net(randn({6, 4})), randint(0, 3, {6}))).backward();
      scaler.step(optimizer);
      scaler.update();
      scheduler.step();
    });
    // Timing may choose other algorithms in another process.
    const bool tuning = tuning_enabled();
    set_tuning_enabled(false);
    for (; steps < last; ++steps) step();
    set_tuning_enabled(tuning);
  }
};

// The second process of the next test.
TEST(Resuming, DISABLED_FinishesTheRun) {
  const fs::path folder = std::getenv("WEFT_TEST_FOLDER");
  manual_seed(99);
  Training resumed;
  io::load_checkpoint(folder / "middle", resumed.state());
  resumed.train_until(10);
  io::save_checkpoint(folder / "resumed", resumed.state());
}

TEST_F(Checkpoint, ARunThatIsResumedInANewProcessEqualsAnUnbrokenOne) {
  manual_seed(1);
  Training run;
  run.train_until(5);
  io::save_checkpoint(folder_ / "middle", run.state());
  run.train_until(10);
  io::save_checkpoint(folder_ / "unbroken", run.state());

  ::setenv("WEFT_TEST_FOLDER", folder_.c_str(), 1);
  const char* arguments[] = {"io_test", "--gtest_filter=Resuming.*", "--gtest_brief=1",
                             "--gtest_also_run_disabled_tests", nullptr};
  pid_t child = 0;
  ASSERT_EQ(::posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, const_cast<char**>(arguments),
                          environ),
            0);
  int status = -1;
  ::waitpid(child, &status, 0);
  ASSERT_EQ(status, 0);
  EXPECT_TRUE(read(folder_ / "resumed") == read(folder_ / "unbroken"));
  EXPECT_FALSE(read(folder_ / "middle") == read(folder_ / "unbroken"));
}

TEST_F(Checkpoint, AKillDuringASaveLeavesTheOldOneWhole) {
  const fs::path path = folder_ / "run";
  const Tensor weights = tensor(std::vector<float>(1000, 1));
  io::save_checkpoint(path, {{"weights", weights}, {"epoch", 1}});
  const std::string old = read(path);
  for (const rlim_t written : {rlim_t{0}, rlim_t{20}, old.size() / 2, old.size() - 1}) {
    const pid_t child = ::fork();
    if (child == 0) {
      // The write that passes this size is where the kill comes.
      const rlimit limit{.rlim_cur = written, .rlim_max = written};
      ::setrlimit(RLIMIT_FSIZE, &limit);
      std::signal(SIGXFSZ, [](int) { ::kill(::getpid(), SIGKILL); });
      io::save_checkpoint(path, {{"weights", weights}, {"epoch", 2}});
      ::_exit(0);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    EXPECT_TRUE(testing::KilledBySignal(SIGKILL)(status));
    EXPECT_TRUE(read(path) == old);
  }
  int epoch = 0;
  io::load_checkpoint(path, {{"epoch", epoch}});
  EXPECT_EQ(epoch, 1);
}

// Stands for a data loader.
struct Position {
  StateDict state_dict() const { return {{"index", tensor(index)}}; }
  void load_state_dict(const StateDict& state) {
    index = state.at("index").item<int>();
    if (index > limit) throw Error("past the end");
  }

  int index = 0;
  int limit = 100;
};

TEST_F(Checkpoint, KeepsTheUsersOwnValues) {
  const Position position{.index = 7};
  io::save_checkpoint(folder_ / "a",
                      {{"loader", position},
                       {"best", 0.1},
                       {"seen", ~std::uint64_t{0}},
                       {"done", true},
                       {"note", std::string("\xff\0z", 3)},
                       {"average", tensor({1.5, 2.5})}},
                      {.metadata = {{"run", "first"}}});
  Position loader;
  double best = 0;
  std::uint64_t seen = 0;
  bool done = false;
  std::string note;
  const Tensor average = tensor({0.0, 0.0});
  manual_seed(5);
  io::load_checkpoint(folder_ / "a",
                      {{"loader", loader},
                       {"best", best},
                       {"seen", seen},
                       {"done", done},
                       {"note", note},
                       {"average", average}},
                      {.restore_generator = false});
  EXPECT_EQ(loader.index, 7);
  EXPECT_EQ(best, 0.1);
  EXPECT_EQ(seen, ~std::uint64_t{0});
  EXPECT_TRUE(done);
  EXPECT_EQ(note, std::string("\xff\0z", 3));
  EXPECT_VALUES(average, 1.5, 2.5);
  EXPECT_EQ(get_rng_state().seed, 5);
  EXPECT_EQ(io::load_safetensors_metadata(folder_ / "a").at("run"), "first");
}

TEST_F(Checkpoint, AFailedLoadListsEverythingAndChangesNothing) {
  const fs::path path = folder_ / "a";
  const nn::Linear saved(2, 3);
  const Position position{.index = 7};
  io::save_checkpoint(path, {{"fits", saved},
                             {"other", saved},
                             {"first", position},
                             {"second", position},
                             {"epoch", 300}});

  nn::Linear fits(2, 3);
  nn::Linear other(4, 3, {.bias = false});
  std::uint8_t narrow = 1;
  double real = 0;
  Position first;
  Position second{.limit = 5};
  const StateDict weights = snapshot(fits.state_dict());
  const RngState generator = get_rng_state();
  const auto refuses = [&](const io::TrainingState& state, const std::string& cause) {
    expect_refusal([&](const fs::path& from) { io::load_checkpoint(from, state); }, path, cause);
  };
  const io::TrainingState misfit = {
      {"fits", fits}, {"other", other}, {"epoch", narrow}, {"loss", real}};
  refuses(misfit, "weight is [3, 2], but should be [3, 4]\n  unexpected: bias");
  refuses(misfit, "'epoch': the file has 300, which the variable's type cannot hold");
  refuses(misfit, "'loss' is not in the file, which has epoch, first, fits, generator, other");
  refuses({{"epoch", real}}, "does not have a real number");
  refuses({{"fits", saved}}, "const or a temporary");
  refuses({{"fits", fits}, {"first", first}, {"second", second}}, "past the end");
  refuses({{"fits", fits}, {"fits", other}}, "two parts are named 'fits'");
  refuses({{"fits.weight", real}}, "has no dot");
  EXPECT_TRUE(same_state(fits.state_dict(), weights));
  EXPECT_EQ(narrow, 1);
  EXPECT_EQ(first.index, 0);
  EXPECT_EQ(second.index, 0);
  EXPECT_EQ(get_rng_state(), generator);
}

TEST_F(Checkpoint, RefusesOtherFilesAndNewerVersions) {
  const auto load = [](const fs::path& path) { io::load_checkpoint(path, {}); };
  io::save_safetensors(folder_ / "plain", {});
  expect_refusal(load, folder_ / "plain", "not a Weft checkpoint");
  // The version is judged before anything that it may have changed.
  const std::string header = R"({"__metadata__":{"weft.checkpoint":"2"},"x":{"dtype":"F4"}})";
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size());
  expect_refusal(load, write("newer", length + header), "version \"2\" of the checkpoint format");
}

// Never remake this file: every release must open it.
TEST_F(Checkpoint, OpensVersionOne) {
  nn::Linear net(2, 1);
  optim::AdamW adam({net.weight});
  optim::SGD sgd({net.bias});
  optim::StepLR scheduler(adam, 2);
  optim::ReduceLROnPlateau plateau(sgd);
  optim::GradScaler scaler;
  int epoch = 0;
  std::string note;
  const io::TrainingState state = {
      {"model", net},       {"adam", adam},     {"sgd", sgd},     {"scheduler", scheduler},
      {"plateau", plateau}, {"scaler", scaler}, {"epoch", epoch}, {"note", note}};
  const fs::path saved = WEFT_FIXTURES "/checkpoint_v1.safetensors";
  io::load_checkpoint(saved, state);
  EXPECT_VALUES(net.weight, 0.5, 2.5);
  EXPECT_VALUES(net.bias, 2.5);
  EXPECT_VALUES(adam.state_dict().at("step"), 1);
  EXPECT_VALUES(adam.state_dict().at("state.0.exp_avg"), 0.5, -1);
  EXPECT_VALUES(adam.state_dict().at("state.0.max_exp_avg_sq"), 0.25, 1);
  EXPECT_EQ(adam.options().betas, std::pair(0.5, 0.75));
  EXPECT_VALUES(sgd.state_dict().at("state.0.momentum_buffer"), 2);
  EXPECT_VALUES(plateau.state_dict().at("best"), 1.5);
  EXPECT_EQ(scaler.get_scale(), 1024);
  EXPECT_EQ(get_rng_state(), (RngState{.seed = 42, .offset = 7}));
  EXPECT_EQ(epoch, 3);
  EXPECT_EQ(note, "version 1");
  // For as long as version 1 is what Weft writes.
  io::save_checkpoint(folder_ / "again", state);
  EXPECT_EQ(read(folder_ / "again"), read(saved));
  scheduler.step();
  EXPECT_DOUBLE_EQ(adam.lr(), 0.05);
}

// Nor this one. Its run had taken one step, and goes on here as it did then.
TEST_F(Checkpoint, ResumesRmspropLbfgsAndALoaderFromVersionOne) {
  const Tensor a = tensor({0.42264974F, -1.4226497F}).requires_grad_();
  const Tensor b = tensor({0.975F, -1.9F}).requires_grad_();
  optim::RMSprop rmsprop({a});
  optim::LBFGS lbfgs({b}, {.lr = 0.125, .max_iter = 2});
  data::DataLoader loader(data::TensorDataset({arange(6)}), {.batch_size = 2, .shuffle = true});
  io::load_checkpoint(WEFT_FIXTURES "/checkpoint_v1_more_parts.safetensors",
                      {{"rmsprop", rmsprop}, {"lbfgs", lbfgs}, {"loader", loader}});
  const auto differentiate = [](const Tensor& x) {
    const Tensor loss = (x * x * tensor({1.F, 2.F})).sum();
    loss.backward();
    return loss;
  };
  differentiate(a);
  rmsprop.step();
  lbfgs.step([&] {
    lbfgs.zero_grad();
    return differentiate(b);
  });
  EXPECT_TRUE(allclose(a, tensor({-0.14235425F, -0.71543682F}))) << a;
  EXPECT_TRUE(allclose(b, tensor({0.88202941F, -1.6588869F}))) << b;
  EXPECT_EQ(loader.epoch(), 2);
  std::vector<Tensor> rest;
  for (const data::Batch& batch : loader) rest.push_back(batch[0]);
  EXPECT_VALUES(cat(rest), 5, 2, 0, 3);
}

}  // namespace
}  // namespace weft::test
