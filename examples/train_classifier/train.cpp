// The training run. Every rank runs all of it, and rank 0 alone prints and writes files.
#include <weft/weft.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <numbers>
#include <optional>

#include "datasets.h"
#include "network.h"
#include "options.h"
#include "progress.h"

namespace classifier {
namespace {

constexpr const char* kCheckpoint = "checkpoint.safetensors";
// Reading a step's loss waits for the device, so TensorBoard gets only every so many.
constexpr std::int64_t kStepsBetweenLogs = 20;
constexpr std::int64_t kImagesLogged = 16;

std::atomic<bool> stop_asked = false;

// Schedulers send SIGTERM or SIGUSR1 before they end a job. A second Ctrl-C ends it at once.
void catch_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGUSR1}) {
    struct sigaction action{};
    action.sa_handler = [](int) { stop_asked = true; };
    action.sa_flags = SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0);
    sigaction(number, &action, nullptr);
  }
}

// All ranks get one answer, so they stop after the same step.
bool must_stop() { return dist::all_reduce(tensor(stop_asked.load())).item<bool>(); }

std::int64_t from_leader(std::int64_t value) {
  return dist::broadcast(tensor(value)).item<std::int64_t>();
}

template <typename... Args>
std::string text(const char* format, Args... args) {
  std::string result(std::snprintf(nullptr, 0, format, args...), ' ');
  std::snprintf(result.data(), result.size() + 1, format, args...);
  return result;
}

void say(const std::string& line) {
  if (dist::rank() != 0) return;
  std::puts(line.c_str());
  std::fflush(stdout);
}

void write_file(const fs::path& path, const std::string& content) {
  std::ofstream file(path);
  if (!(file << content << std::flush)) throw Error("cannot write '" + path.string() + "'");
}

Device choose_device(const std::string& name) {
  if (name == "cuda" && dist::device().is_cuda()) return dist::device();
  return name.empty() ? dist::device() : Device(name);
}

fs::path default_folder(bool resume) {
  const fs::path runs = "runs";
  std::int64_t last = 0;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(runs, absent)) {
    const std::string name = entry.path().filename();
    std::int64_t number = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), number).ptr ==
        name.data() + name.size()) {
      last = std::max(last, number);
    }
  }
  return runs / std::to_string(from_leader(resume && last > 0 ? last : last + 1));
}

Options with_defaults(Options options, bool is_mnist, const StateDict& pretrained) {
  const bool is_sgd = options.optimizer == "sgd";
  if (options.model.empty() && !pretrained.empty()) options.model = model_of(pretrained);
  if (options.model.empty()) options.model = is_mnist ? "convnet" : "resnet18";
  if (options.augment.empty()) options.augment = is_mnist ? "none" : "basic";
  if (options.size == 0) options.size = is_mnist ? 28 : 224;
  if (options.epochs == 0) options.epochs = is_mnist ? 2 : 10;
  if (options.batch == 0) options.batch = is_mnist ? 64 : 32;
  if (options.lr == 0) options.lr = (is_sgd ? 0.05 : 0.002) / (pretrained.empty() ? 1 : 5);
  if (options.weight_decay < 0) options.weight_decay = is_sgd ? 1e-4 : 0.05;
  if (options.out.empty()) options.out = default_folder(options.resume);
  return options;
}

// Biases and norms do not decay.
std::unique_ptr<optim::Optimizer> make_optimizer(const nn::Module& module, const Options& options) {
  std::vector<optim::ParamGroup> groups = {{.options = {{"weight_decay", options.weight_decay}}},
                                           {.options = {{"weight_decay", 0}}}};
  for (const Tensor& parameter : module.parameters()) {
    groups[parameter.dim() > 1 ? 0 : 1].params.push_back(parameter);
  }
  if (options.optimizer == "adamw") return std::make_unique<optim::AdamW>(groups);
  return std::make_unique<optim::SGD>(groups, optim::SGDOptions{.momentum = 0.9});
}

data::DataLoader make_loader(const data::SharedDataset& dataset, const Options& options,
                             Device device, bool for_training) {
  using data::BadExamples;
  // In training all ranks need equally many batches. In validation each image counts once.
  const data::DistributedSampler sampler{
      .shuffle = for_training,
      .seed = options.seed,
      .remainder = for_training ? data::Remainder::Drop : data::Remainder::Keep};
  const BadExamples lenient = for_training ? BadExamples::Replace : BadExamples::Skip;
  return data::DataLoader(dataset,
                          {.batch_size = options.batch,
                           .sampler = sampler,
                           .num_workers = options.workers,
                           .drop_last = for_training,
                           .device = device,
                           .bad_examples = options.skip_bad ? lenient : BadExamples::Throw});
}

class Run {
 public:
  // `network` is on `device`.
  Run(const Options& options, const Datasets& datasets, const Network& network, Device device)
      : options_(options),
        network_(network),
        device_(device),
        replicas_(*network.module),
        optimizer_(make_optimizer(*network.module, options)),
        training_(make_loader(datasets.training, options, device, /*for_training=*/true)),
        validation_(make_loader(datasets.validation, options, device, /*for_training=*/false)),
        mixup_{.num_classes = std::ssize(datasets.classes), .mixup_alpha = 0.8, .cutmix_alpha = 1},
        loss_sum_(zeros({}, {.device = device})) {
    for (const std::string& name : datasets.classes) classes_ += name + '\n';
  }

  // Makes the run's folder, or goes on from the checkpoint there.
  void open_folder() {
    const fs::path checkpoint = options_.out / kCheckpoint;
    if (from_leader(fs::exists(checkpoint)) != 0) {
      if (!options_.resume) {
        throw Error("'" + options_.out.string() +
                    "' has a checkpoint already: add --resume, or choose another --out");
      }
      const std::string classes = classes_;
      io::load_checkpoint(checkpoint, state());
      if (classes != classes_) throw Error("'" + checkpoint.string() + "' is for other classes");
      say(text("Resuming after %ld epochs and %ld steps", training_.epoch(), training_.position()));
    } else if (options_.resume) {
      say("There is no checkpoint to resume from yet");
    }
    if (dist::rank() != 0) return;
    fs::create_directories(options_.out);
    write_file(options_.out / "classes.txt", classes_);
    write_file(options_.out / "log.csv", log_);
    // What a killed run logged after its checkpoint is logged again.
    board_ = io::SummaryWriter(options_.out, {.purge_step = steps_done() + 1});
    say("To watch the run: tensorboard --logdir " + options_.out.string());
  }

  // Whether it got to the end.
  bool train() {
    while (training_.epoch() < options_.epochs) {
      if (!train_epoch()) {
        save();
        say("Stopped. The same command with --resume goes on from " +
            (options_.out / kCheckpoint).string());
        dist::barrier();  // Once a rank has exited, mpirun ends the others.
        return false;
      }
      training_.set_epoch(training_.epoch() + 1);
      loss_sum_.zero_();
      save();
    }
    const fs::path weights = options_.out / "model.safetensors";
    if (dist::rank() == 0) io::save_safetensors(weights, network_.module->state_dict());
    say("The weights are in " + weights.string());
    return true;
  }

 private:
  // The log is part of it, so a resumed run neither loses nor repeats a row.
  io::TrainingState state() {
    return {{"model", *network_.module}, {"optimizer", *optimizer_}, {"loader", training_},
            {"loss_sum", loss_sum_},     {"classes", classes_},      {"log", log_}};
  }

  void save() {
    if (dist::rank() == 0) io::save_checkpoint(options_.out / kCheckpoint, state());
    since_saved_ = {};
  }

  Tensor logits(const Tensor& images) const {
    const AutocastGuard autocast(options_.bf16 ? std::optional(DType::BFloat16) : std::nullopt);
    return network_.logits(images).to(DType::Float32);
  }

  // Gives the loss, averaged over the ranks.
  Tensor take_step(const Tensor& images, const Tensor& labels) {
    optimizer_->zero_grad();
    const bool mixes = options_.augment == "swin";
    const auto [inputs, targets] = mixes ? mixup_(images, labels) : data::Mixed{images, labels};
    const Tensor loss =
        cross_entropy(logits(inputs), targets, {.label_smoothing = mixes ? 0.1 : 0});
    loss.backward();
    optimizer_->step();
    // It stays on the device, so that the host need not wait for each step.
    const Tensor mean = dist::all_reduce(loss.detach(), dist::ReduceOp::Avg);
    loss_sum_.add_(mean);
    return mean;
  }

  std::int64_t steps_done() const {
    return training_.epoch() * training_.size() + training_.position();
  }

  void log_scalar(const char* tag, double value) const {
    if (board_) board_->add_scalar(tag, value, steps_done());
  }

  void log_step(const Tensor& images, const Tensor& loss) const {
    if (!board_) return;
    if (training_.position() == 1) {
      // They are normalised, and TensorBoard shows the range from 0 to 1.
      const Tensor some = images.narrow(0, 0, std::min(images.size(0), kImagesLogged));
      const Tensor shifted = some - some.amin();
      board_->add_images("train/images", shifted / shifted.amax(), steps_done());
    }
    if (steps_done() % kStepsBetweenLogs != 0) return;
    log_scalar("train/loss", loss.item<double>());
    log_scalar("train/lr", optimizer_->lr());
  }

  // The sum of the losses, and the number of right answers.
  Tensor score(const Tensor& images, const Tensor& labels) const {
    const NoGradGuard no_grad;
    const Tensor guesses = logits(images);
    return stack({cross_entropy(guesses, labels, {.reduction = Reduction::Sum}),
                  (guesses.argmax({1}) == labels).sum().to(DType::Float32)});
  }

  // Up in a line and down along a cosine, at the middle of the step that was just loaded.
  double learning_rate() const {
    const double epochs = training_.epoch() + (training_.position() - 0.5) / training_.size();
    const double done = epochs / options_.epochs;
    if (done < options_.warmup) return options_.lr * done / options_.warmup;
    const double fallen = (done - options_.warmup) / (1 - options_.warmup);
    return options_.lr * (1 + std::cos(std::numbers::pi * fallen)) / 2;
  }

  double mean_loss() const { return loss_sum_.item<double>() / training_.position(); }

  // Trains on the rest of the epoch, validates and logs, unless it is stopped first.
  bool train_epoch() {
    const std::string title = text("epoch %ld/%ld", training_.epoch() + 1, options_.epochs);
    const std::optional<double> speed = take_steps(title);
    if (!speed) return false;
    const double loss = mean_loss();
    if (!std::isfinite(loss)) throw Error("the loss is no longer finite; try a lower --lr");

    const auto [val_loss, right, count] = validate();
    if (must_stop()) return false;
    say(text("%s  loss %.4f  ", title.c_str(), loss) +
        (count > 0
             ? text("val loss %.4f  val accuracy %.2f%%  ", val_loss / count, 100 * right / count)
             : "") +
        text("%.0f images/s", *speed));
    log_ += text("%ld,%.6g,%.6g,", training_.epoch() + 1, optimizer_->lr(), loss) +
            (count > 0 ? text("%.6g,%.6g", val_loss / count, right / count) : ",") +
            text(",%.1f\n", *speed);
    if (dist::rank() == 0) write_file(options_.out / "log.csv", log_);
    log_scalar("train/epoch_loss", loss);
    log_scalar("train/images_per_second", *speed);
    if (count > 0) {
      log_scalar("val/loss", val_loss / count);
      log_scalar("val/accuracy", right / count);
    }
    return true;
  }

  // Gives the images a second, or nothing if it was stopped.
  std::optional<double> take_steps(const std::string& title) {
    const std::int64_t steps = training_.size();
    ProgressBar bar(title, steps, (options_.epochs - training_.epoch() - 1) * steps,
                    options_.batch * dist::world_size());
    network_.module->train();
    while (training_.position() < steps) {
      if (must_stop()) return std::nullopt;
      const data::Batch batch = *training_.next();
      optimizer_->set_lr(learning_rate());
      log_step(batch[0], step_(batch[0], batch[1]));
      bar.count_step();
      if (dist::rank() == 0 && bar.is_due()) bar.show(training_.position(), mean_loss());
      // A run that has diverged does not replace its last good checkpoint.
      if (since_saved_.seconds() >= options_.save_every && std::isfinite(mean_loss())) save();
    }
    synchronize(device_);
    return bar.images_per_second();
  }

  // The sum of the losses, the right answers and the images, over all ranks.
  std::array<double, 3> validate() {
    network_.module->eval();
    std::vector<double> totals(3);
    for (const data::Batch& batch : validation_) {
      if (stop_asked) break;
      const std::vector<double> scores = score_(batch[0], batch[1]).to_vector<double>();
      totals = {totals[0] + scores[0], totals[1] + scores[1], totals[2] + batch[1].size(0)};
    }
    totals = dist::all_reduce(tensor(totals)).to_vector<double>();
    return {totals[0], totals[1], totals[2]};
  }

  const Options& options_;
  const Network& network_;
  Device device_;
  dist::DistributedDataParallel<nn::Module> replicas_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  data::DataLoader training_;
  data::DataLoader validation_;
  data::Mixup mixup_;
  Tensor loss_sum_;
  std::string classes_;
  std::string log_ = "epoch,lr,loss,val_loss,val_accuracy,images_per_second\n";
  std::optional<io::SummaryWriter> board_;  // On rank 0.
  Stopwatch since_saved_;

  // Forward, backward, the ranks' exchange and the optimizer are one program.
  std::function<Tensor(const Tensor&, const Tensor&)> step_ =
      jit([this](const Tensor& images, const Tensor& labels) { return take_step(images, labels); });
  std::function<Tensor(const Tensor&, const Tensor&)> score_ =
      jit([this](const Tensor& images, const Tensor& labels) { return score(images, labels); });
};

}  // namespace

bool train(const Options& given) try {
  const int ranks = dist::world_size();
  const Device device = choose_device(given.device);
  manual_seed(given.seed);
  const bool is_mnist = data::MNIST::is_at(given.data);
  StateDict pretrained;
  if (!given.pretrained.empty()) pretrained = io::load_safetensors(given.pretrained);
  Options options = with_defaults(given, is_mnist, pretrained);

  const Datasets datasets = is_mnist ? open_mnist(options) : open_image_folders(options);
  const std::int64_t images = datasets.training->size();
  if (images < 2 * ranks) throw Error(text("%ld training images are too few", images));
  options.batch = std::min(options.batch, images / ranks);

  const Network network =
      make_network(options.model, is_mnist ? 1 : 3, options.size, std::ssize(datasets.classes));
  if (!pretrained.empty()) load_pretrained(*network.module, std::exchange(pretrained, {}));
  network.module->to(device);
  say(text("Training %s on %s, %d x %ld images a step: %ld images, %ld to validate, %zu classes",
           options.model.c_str(), to_string(device).c_str(), ranks, options.batch, images,
           datasets.validation->size(), datasets.classes.size()));

  Run run(options, datasets, network, device);
  run.open_folder();
  catch_signals();
  return run.train();
} catch (const data::BadExampleError& error) {
  throw Error(error.what() + std::string("\nAdd --skip-bad to pass over such images."));
}

}  // namespace classifier
