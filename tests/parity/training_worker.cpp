// Weft's side of training_part.py.
//   training DEVICE INPUT RESULT  trains as INPUT's metadata says
//   schedules RESULT              every schedule's rates and momenta
#include <weft/clip_grad.h>
#include <weft/grad_scaler.h>
#include <weft/lr_scheduler.h>
#include <weft/weft.h>

#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/parity/worker.h"

namespace weft::test {
namespace {

using namespace optim;

struct Net : nn::Module {
  nn::Conv2d conv{2, 4, 3};
  nn::Linear head{16, 5};
  nn::Parameter shift{zeros({5})};
  WEFT_MEMBERS(conv, head, shift)

  Tensor operator()(const Tensor& x, bool shifted) const {
    const Tensor logits = head(tanh(conv(x)).flatten(1));
    return shifted ? logits + shift : logits;
  }
};

// The numbers whose keys start with `prefix`.
Hyperparameters numbers(const io::Metadata& settings, const std::string& prefix) {
  Hyperparameters found;
  for (const auto& [key, value] : settings) {
    if (key.starts_with(prefix)) found[key.substr(prefix.size())] = std::stod(value);
  }
  return found;
}

std::unique_ptr<Optimizer> make_optimizer(const Net& net, const io::Metadata& settings) {
  const std::vector<ParamGroup> groups = {
      {{net.conv.weight, net.head.weight}, numbers(settings, "weights.")},
      {{net.conv.bias, net.head.bias, net.shift}, numbers(settings, "biases.")}};
  const std::string& kind = settings.at("optimizer");
  if (kind == "SGD") return std::make_unique<SGD>(groups);
  if (kind == "Adam") return std::make_unique<Adam>(groups);
  if (kind == "RMSprop") return std::make_unique<RMSprop>(groups);
  return std::make_unique<AdamW>(groups);
}

StateDict train(const StateDict& data, const io::Metadata& settings, Device device) {
  Net net;
  net.to(device, data.at("images").dtype());
  net.load_state_dict(data, {.strict = false});
  const std::unique_ptr<Optimizer> optimizer = make_optimizer(net, settings);
  Hyperparameters use = numbers(settings, "use.");
  GradScaler scaler({.init_scale = use.contains("scale") ? use["scale"] : 1,
                     .growth_interval = 3,
                     .enabled = use.contains("scale")});
  const std::map<std::string, std::optional<DType>> types = {{"None", std::nullopt},
                                                             {"torch.float16", DType::Float16},
                                                             {"torch.bfloat16", DType::BFloat16}};

  std::map<std::string, std::vector<Tensor>> series;
  const auto step = jit(
      [&](std::int64_t i) {
        optimizer->zero_grad();
        Tensor loss;
        {
          const AutocastGuard autocast(types.at(settings.at("autocast")));
          loss = cross_entropy(net(data.at("images")[i], i % 3 == 1), data.at("labels")[i]);
        }
        series["losses"].push_back(loss.detach());
        scaler.scale(loss * data.at("factors")[i]).backward();
        scaler.unscale_(*optimizer);
        if (use.contains("max_norm")) {
          series["norms"].push_back(nn::clip_grad_norm_(net.parameters(), use["max_norm"],
                                                        {.norm_type = use["norm_type"]}));
        }
        if (use.contains("clip_value")) nn::clip_grad_value_(net.parameters(), use["clip_value"]);
        scaler.step(*optimizer);
        scaler.update();
      },
      {.error_on_break = true});
  for (std::int64_t i = 0; i < data.at("images").size(0); ++i) {
    step(i);
    series["scales"].push_back(tensor(scaler.get_scale()));
  }

  StateDict result = net.state_dict();
  result.merge(optimizer->state_dict());
  for (const auto& [name, scalars] : series) {
    std::vector<double> values;
    for (const Tensor& scalar : scalars) values.push_back(scalar.item<double>());
    result[name] = tensor(values);
  }
  return result;
}

using Step = std::function<void(std::int64_t)>;

// Steps each of `schedulers`, in order.
template <typename... Schedulers>
Step stepping(Schedulers... schedulers) {
  return [... each = schedulers](std::int64_t) mutable { (each.step(), ...); };
}

Step on_plateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options) {
  return [scheduler = ReduceLROnPlateau(optimizer, options)](std::int64_t epoch) mutable {
    scheduler.step(2 + std::cos(static_cast<double>(epoch) / 4));
  };
}

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define SCHEDULE(name, ...) {name, [](Optimizer& o) { return __VA_ARGS__; }}

std::map<std::string, Step (*)(Optimizer&)> schedules() {
  return {
      SCHEDULE("step", stepping(StepLR(o, 7, {.gamma = 0.5}))),
      SCHEDULE("multi-step", stepping(MultiStepLR(o, {0, 5, 5, 30}))),
      SCHEDULE("exponential", stepping(ExponentialLR(o, 0.9))),
      SCHEDULE("constant", stepping(ConstantLR(o))),
      SCHEDULE("linear", stepping(LinearLR(o, {.end_factor = 0.8, .total_iters = 20}))),
      SCHEDULE("polynomial", stepping(PolynomialLR(o, {.total_iters = 40, .power = 0.9}))),
      SCHEDULE("cosine", stepping(CosineAnnealingLR(o, 13, {.eta_min = 0.001}))),
      SCHEDULE("restarts", stepping(CosineAnnealingWarmRestarts(o, 9))),
      SCHEDULE("longer restarts",
               stepping(CosineAnnealingWarmRestarts(o, 4, {.t_mult = 2, .eta_min = 0.001}))),
      SCHEDULE("one cycle", stepping(OneCycleLR(o, {1, 0.5}, 50))),
      SCHEDULE("three phases", stepping(OneCycleLR(o, 1, 55,
                                                   {.pct_start = 0.25,
                                                    .anneal_strategy = AnnealStrategy::Linear,
                                                    .three_phase = true}))),
      SCHEDULE("lambda",
               stepping(LambdaLR(o, [](auto epoch) { return 1 / std::sqrt(epoch + 1); }))),
      SCHEDULE(
          "warm-up, cosine",
          stepping(SequentialLR(
              o, {LinearLR(o, {.start_factor = 0.01, .total_iters = 10}), CosineAnnealingLR(o, 40)},
              {10}))),
      SCHEDULE("three in turn",
               stepping(SequentialLR(
                   o, {ConstantLR(o), ExponentialLR(o, 0.9), CosineAnnealingWarmRestarts(o, 7)},
                   {3, 20}))),
      SCHEDULE("two at once", stepping(ExponentialLR(o, 0.95), StepLR(o, 10))),
      SCHEDULE("plateau",
               on_plateau(o, {.factor = 0.5, .patience = 3, .cooldown = 2, .min_lr = 0.002})),
      SCHEDULE("plateau, max", on_plateau(o, {.mode = PlateauMode::Max,
                                              .patience = 4,
                                              .threshold = 0.1,
                                              .threshold_mode = ThresholdMode::Abs})),
  };
}

}  // namespace

WORKER(training) {
  const Device device(args.at(0));
  const io::Metadata settings = io::load_safetensors_metadata(args.at(1));
  set_jit_enabled(settings.at("mode") == "jitted");
  io::save_safetensors(
      args.at(2), train(io::load_safetensors(args.at(1), {.device = device}), settings, device));
}

// Rosenbrock's function of six variables, in two parameters.
WORKER(lbfgs) {
  const TensorOptions wide{.dtype = DType::Float64, .device = Device(args.at(0))};
  StateDict result;
  for (const LineSearch search : {LineSearch::None, LineSearch::StrongWolfe}) {
    const Tensor head = linspace(-1, 1, 4, wide).requires_grad_();
    const Tensor tail = zeros({2, 1}, wide).requires_grad_();
    const bool searches = search != LineSearch::None;
    LBFGS optimizer(
        {head, tail},
        {.lr = searches ? 1 : 0.2, .max_iter = 6, .history_size = 5, .line_search = search});
    const auto closure = jit([&] {
      const Tensor x = cat({head, tail.flatten()});
      Tensor loss = (square(1 - x.narrow(0, 0, 5)) +
                     square(x.narrow(0, 1, 5) - square(x.narrow(0, 0, 5))) * 100)
                        .sum();
      loss.backward();
      return loss;
    });
    std::vector<Tensor> losses(4);
    for (Tensor& loss : losses) loss = optimizer.step(closure);
    result[searches ? "strong_wolfe" : "none"] = cat({stack(losses), head, tail.flatten()});
  }
  io::save_safetensors(args.at(1), result);
}

WORKER(schedules) {
  StateDict result;
  for (const auto& [name, start] : schedules()) {
    SGD optimizer({{{tensor(0.0)}}, {{tensor(0.0)}, {{"lr", 0.03}}}}, {.lr = 0.1, .momentum = 0.9});
    const Step step = start(optimizer);
    std::vector<double> values;
    for (std::int64_t epoch = 0; epoch < 50; ++epoch) {
      values.insert(values.end(), {optimizer.lr(0), optimizer.lr(1), optimizer.options().momentum});
      step(epoch);
    }
    result[name] = tensor(values);
  }
  io::save_safetensors(args.at(0), result);
}

}  // namespace weft::test
