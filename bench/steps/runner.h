// Weft's side of a step benchmark. It answers each command with a line of numbers.
//   ready                                    does nothing
//   load WORKLOAD MODE DTYPE WEIGHTS BATCH   makes the model; case.py has the words
//   time COUNT                               runs steps, and gives the milliseconds of each
//   first_step RESULT    starts again from WEIGHTS, runs a step, saves its results, gives any loss
//   reset_gpu_peak       empties the allocator's cache, and forgets its peak
//   gpu_peak             gives the most bytes that the allocator has held since
//   save_ir FILE         saves the last step's program
//   explain              describes it on standard error
//   profile FILE         runs a few steps launch by launch, and writes the profiler's table
//   cache_misses         gives how many programs, kernels and tuning choices were made afresh
#pragma once

#include <weft/profiler.h>
#include <weft/weft.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <fstream>
#include <functional>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace weft::bench {

struct Workload {
  // Holds the weights, on the device.
  std::shared_ptr<nn::Module> net;
  // From the batch to the logits, or to a layer's output.
  std::function<Tensor(const StateDict&)> forward;
  // Otherwise the optimizer is SGD with momentum.
  bool adamw = false;
};

using MakeWorkload =
    std::function<Workload(const std::string& name, const StateDict& weights, Device device)>;

struct Load {
  std::string workload;
  std::string mode;
  std::string dtype;
  std::string weights;
  std::string batch;
};

class Runner {
 public:
  Runner(Device device, Load load, const MakeWorkload& make)
      : device_(device),
        load_(std::move(load)),
        workload_(make(load_.workload, io::load_safetensors(load_.weights), device)),
        batch_(io::load_safetensors(load_.batch, {.device = device})),
        jitted_(jit(body())) {
    if (load_.mode == "inference") workload_.net->eval();
    if (load_.mode == "training" || load_.mode == "update") make_optimizer();
    if (load_.mode == "update") {
      for (auto& [name, parameter] : workload_.net->named_parameters()) {
        parameter.set_grad(batch_.at(name));
      }
    }
  }

  double timed_step() {
    const auto start = std::chrono::steady_clock::now();
    step();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    gpu_peak_ = std::max(gpu_peak_, memory_stats(device_).reserved_bytes);
    return time.count();
  }

  StateDict first_step() {
    if (!optimizer_) return step();
    workload_.net->load_state_dict(io::load_safetensors(load_.weights));
    make_optimizer();
    StateDict results = step();
    results.merge(workload_.net->state_dict());
    return results;
  }

  void reset_gpu_peak() {
    empty_cache(device_);
    gpu_peak_ = 0;
  }

  std::size_t gpu_peak() const { return gpu_peak_; }
  const auto& jitted() const { return jitted_; }

 private:
  using Body = std::function<StateDict()>;

  Body body() {
    if (load_.mode == "training") return [this] { return train(); };
    if (load_.mode == "backward") return [this] { return differentiate(); };
    if (load_.mode == "inference" || load_.mode == "forward") {
      return [this] {
        const NoGradGuard no_grad;
        return StateDict{{"output", forward()}};
      };
    }
    if (load_.mode != "update") throw Error("unknown mode " + load_.mode);
    return [this] {
      optimizer_->step();
      return StateDict{};
    };
  }

  void make_optimizer() {
    const std::vector<Tensor> parameters = workload_.net->parameters();
    if (workload_.adamw) {
      optimizer_ = std::make_unique<optim::AdamW>(parameters, optim::AdamWOptions{.lr = 0.001});
    } else {
      optimizer_ =
          std::make_unique<optim::SGD>(parameters, optim::SGDOptions{.lr = 0.001, .momentum = 0.9});
    }
  }

  // The output, or in training the loss.
  Tensor forward() const {
    const AutocastGuard autocast(load_.dtype == "bfloat16" ? std::optional(DType::BFloat16)
                                                           : std::nullopt);
    const Tensor output = workload_.forward(batch_);
    if (load_.mode != "training") return output;
    return batch_.contains("labels") ? cross_entropy(output, batch_.at("labels"))
                                     : mse_loss(output, batch_.at("target"));
  }

  StateDict train() {
    optimizer_->zero_grad();
    const Tensor loss = forward();
    loss.backward();
    optimizer_->step();
    return {{"loss", loss}};
  }

  StateDict differentiate() const {
    const Tensor output = forward();
    const std::vector<Tensor> gradients = autograd::grad({output}, workload_.net->parameters(),
                                                         {.grad_outputs = {batch_.at("upstream")}});
    StateDict results{{"output", output.detach()}};
    std::size_t index = 0;
    for (const auto& [name, parameter] : workload_.net->named_parameters()) {
      results.emplace("gradient:" + name, gradients[index++]);
    }
    return results;
  }

  StateDict step() {
    StateDict results = jitted_();
    if (results.contains("loss")) results.at("loss").item<float>();
    synchronize(device_);
    return results;
  }

  Device device_;
  Load load_;
  Workload workload_;
  StateDict batch_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  Jitted<Body> jitted_;
  std::size_t gpu_peak_ = 0;
};

// Carries out a command that needs a model, with its argument from `in`.
inline void answer(Runner& runner, const std::string& command, std::istream& in,
                   std::ostream& out) {
  const auto argument = [&] {
    std::string word;
    in >> word;
    return word;
  };
  if (command == "time") {
    std::string times;
    for (int i = std::stoi(argument()); i > 0; --i) {
      times += std::to_string(runner.timed_step()) + ' ';
    }
    out << times;
  } else if (command == "first_step") {
    const StateDict results = runner.first_step();
    io::save_safetensors(argument(), results);
    if (results.contains("loss")) out << results.at("loss").item<float>();
  } else if (command == "reset_gpu_peak") {
    runner.reset_gpu_peak();
  } else if (command == "gpu_peak") {
    out << runner.gpu_peak();
  } else if (command == "save_ir") {
    runner.jitted().save_ir(argument());
  } else if (command == "explain") {
    std::cerr << runner.jitted().explain() << '\n';
  } else if (command == "profile") {
    constexpr int kSteps = 3;
    const profiler::Profile profile;
    for (int i = 0; i < kSteps; ++i) runner.timed_step();
    std::ofstream(argument()) << "Over " << kSteps << " steps:\n"
                              << profile.table({.row_limit = 2000});
  } else {
    throw Error("unknown command " + command);
  }
}

// Answers commands until `in` ends.
inline void serve(Device device, const MakeWorkload& make, std::istream& in, std::ostream& out) {
  out.precision(9);
  std::optional<Runner> runner;
  for (std::string command; in >> command; out << std::endl) {
    if (command == "load") {
      Load load;
      in >> load.workload >> load.mode >> load.dtype >> load.weights >> load.batch;
      runner.emplace(device, std::move(load), make);
      // The file's copy of the weights is no part of a step's memory.
      empty_cache(device);
      synchronize(device);
    } else if (command == "cache_misses") {
      out << cache_stats().misses;
    } else if (command != "ready") {
      answer(runner.value(), command, in, out);
    }
  }
}

}  // namespace weft::bench
