// Calls a case's jitted function on one size after another, and times the calls.
#pragma once

#include <weft/weft.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "case.h"

namespace weft::bench {

class Runner {
 public:
  // With `fixed`, every call has the input that the call of that index would otherwise have.
  Runner(Case chosen, std::uint64_t seed, std::optional<std::size_t> fixed)
      : case_(std::move(chosen)),
        seed_(seed),
        fixed_(fixed),
        jitted_(jit(Body([this](const Input& input) { return body(input); }))) {
    case_.net->to(best_device());
    case_.net->train(case_.trains);
    if (case_.trains) optimizer_.emplace(case_.net->parameters(), optim::AdamWOptions{.lr = 1e-4});
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  const Shape& size_of(std::size_t call) const {
    const std::size_t index = fixed_.value_or(call);
    if (index >= case_.sizes.size()) {
      throw Error("this case has only " + std::to_string(case_.sizes.size()) + " different sizes");
    }
    return case_.sizes[index];
  }

  // The milliseconds of each of the next calls. Their inputs are all made before the first.
  std::vector<double> time(std::size_t count) {
    std::vector<Input> inputs;
    for (std::size_t i = 0; i < count; ++i) {
      inputs.push_back(fixed_ && i > 0 ? inputs.front() : input_of(calls_ + i));
    }
    std::vector<double> times;
    for (const Input& input : inputs) {
      const auto start = std::chrono::steady_clock::now();
      call(input);
      const auto end = std::chrono::steady_clock::now();
      times.push_back(std::chrono::duration<double, std::milli>(end - start).count());
    }
    return times;
  }

  // Writes the weights, and the inputs of the first `count` calls as "CALL.NAME" and "CALL.size".
  void save_problem(std::size_t count) const {
    StateDict inputs;
    for (std::size_t i = 0; i < count; ++i) {
      const Input input = input_of(i);
      const std::string prefix = std::to_string(i) + '.';
      inputs.emplace(prefix + "size", tensor(input.size.to_vector()));
      for (const auto& [name, value] : input.tensors) inputs.emplace(prefix + name, value);
    }
    io::save_safetensors("inputs", inputs);
    io::save_safetensors("weights", case_.net->state_dict());
  }

  // The next call's output; or in training its loss and gradients, from the saved weights.
  StateDict results() {
    if (!case_.trains) return {{"output", call(input_of(calls_))}};
    case_.net->load_state_dict(io::load_safetensors("weights"));
    StateDict found{{"loss", call(input_of(calls_))}};
    for (const auto& [name, parameter] : case_.net->named_parameters()) {
      found.emplace("gradient:" + name, parameter.grad());
    }
    return found;
  }

  const JitBase& jitted() const { return jitted_; }

 private:
  using Body = std::function<Tensor(const Input&)>;

  Input input_of(std::size_t call) const {
    std::seed_seq seeds{seed_, fixed_.value_or(call)};
    Random random(seeds);
    Input input{size_of(call), case_.draw(size_of(call), random)};
    for (auto& [name, value] : input.tensors) value = value.to(best_device());
    synchronize();
    return input;
  }

  Tensor body(const Input& input) {
    if (!optimizer_) {
      const NoGradGuard no_grad;
      return case_.forward(input);
    }
    optimizer_->zero_grad();
    const Tensor loss = case_.forward(input);
    loss.backward();
    optimizer_->step();
    return loss.detach();
  }

  Tensor call(const Input& input) {
    ++calls_;
    Tensor result = jitted_(input);
    if (case_.trains) result.item<float>();
    synchronize();
    return result;
  }

  Case case_;
  std::uint64_t seed_;
  std::optional<std::size_t> fixed_;
  std::optional<optim::AdamW> optimizer_;
  Jitted<Body> jitted_;
  std::size_t calls_ = 0;
};

}  // namespace weft::bench
