// Weft's side. `bench_ops rows` prints the table of samples, a line of JSON for each row.
// `bench_ops DEVICE THREADS` answers each command with a line of numbers:
//   load ROW DENSE      reads the row's inputs from the file "given". With DENSE, each result is
//                       made contiguous.
//   prepare JIT GRAD    makes a first call, with GRAD of the gradients too. Gives 1, the bytes that
//                       it needs if jitted, and some elements of each result; or 0 if it is refused
//                       or has no gradient.
//   time MILLISECONDS   repeats that call for so long, and gives the median and least milliseconds
#include <weft/weft.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "../worker.h"
#include "runtime/base/check.h"
#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

constexpr std::int64_t kProbes = 61;

std::string describe(const Data& input, DType tested) {
  std::vector<double> values = input.values;
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (input.range) values = {input.range->low, input.range->high};
  if (values.empty()) values = {0};
  const auto [low, high] = std::ranges::minmax(values);
  return format_text(R"({{"dtype": "{}", "low": {}, "high": {}}})",
                     input.dtype == DType::Float64 ? tested : input.dtype, low, high);
}

void print_rows() {
  for (const Row& row : all_rows()) {
    std::string inputs;
    for (const Data& input : row.inputs) {
      inputs += (inputs.empty() ? "" : ", ") + describe(input, row.dtype);
    }
    std::cout << format_text(
        R"({{"op": "{}", "topic": "{}", "python": {:?}, "refused": {}, "random": {}, )"
        R"("elementwise": {}, "inputs": [{}]}})"
        "\n",
        row.op, row.topic, row.python, row.refusal.has_value(), row.is_random, row.is_elementwise,
        inputs);
  }
}

class Side {
 public:
  explicit Side(Device device) : device_(device) {}

  // An input lies in the file as it should in memory, beside the permutation that gives its shape.
  void load(std::size_t row, bool dense) {
    row_ = &all_rows().at(row);
    dense_ = dense;
    step_ = {};
    inputs_.clear();
    const StateDict given = io::load_safetensors("given", {.device = device_});
    for (std::size_t i = 0; i < row_->inputs.size(); ++i) {
      const Dims order = given.at(format_text("order{}", i)).to_vector<std::int64_t>();
      inputs_.push_back(given.at(std::to_string(i)).clone().permute(order));
    }
  }

  void prepare(bool jitted, bool backward) try {
    step_ = {};
    Tensors inputs;
    Tensors variables;
    for (const Tensor& input : inputs_) {
      inputs.push_back(input.detach());
      if (backward && input.is_floating_point())
        variables.push_back(inputs.back().requires_grad_());
    }
    Tensors cotangents;
    for (const Tensor& result : backward ? forward(inputs) : Tensors()) {
      if (result.requires_grad()) cotangents.push_back(result.detach().cos());
    }
    if (backward && cotangents.empty()) {
      std::cout << 0;
      return;
    }
    step_ = [=, this] { return evaluate(inputs, variables, cotangents); };
    const auto compiled = jit(step_);
    if (jitted) step_ = compiled;
    const Tensors results = step_();
    // The next two calls may still compile, or pack weights.
    for (int call = 0; call < 2; ++call) step_();
    std::cout << "1 " << compiled.stats().peak_bytes;
    for (const Tensor& result : results) print_probes(result);
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    std::cerr << "bench_ops: " << error.what() << '\n';
    std::cout << 0;
  }

  void time(double budget) const {
    std::vector<double> times;
    for (double spent = 0; spent < budget; spent += times.back()) {
      times.push_back(bench::milliseconds(device_, step_));
    }
    std::ranges::sort(times);
    std::cout << times[(times.size() - 1) / 2] << ' ' << times[0];
  }

 private:
  Tensors forward(const Tensors& inputs) const {
    Tensors results = row_->call(inputs);
    if (dense_) {
      for (Tensor& result : results) result = result.contiguous();
    }
    return results;
  }

  Tensors evaluate(const Tensors& inputs, const Tensors& variables,
                   const Tensors& cotangents) const {
    Tensors results = forward(inputs);
    if (cotangents.empty()) return results;
    Tensors outputs = results;
    std::erase_if(outputs, [](const Tensor& result) { return !result.requires_grad(); });
    autograd::backward(outputs, cotangents);
    for (Tensor& result : results) result = result.detach();
    for (const Tensor& variable : variables) {
      if (variable.grad().defined()) results.push_back(variable.grad());
      variable.set_grad({});
    }
    return results;
  }

  static void print_probes(const Tensor& result) {
    const std::int64_t step = result.numel() / kProbes | 1;
    for (const double value : result.reshape({-1}).slice(0, 0, {}, step).to_vector<double>()) {
      std::cout << ' ' << value;
    }
  }

  Device device_;
  const Row* row_ = nullptr;
  bool dense_ = false;
  Tensors inputs_;
  std::function<Tensors()> step_;
};

void answer_commands(Device device) {
  Side side(device);
  for (std::string command; std::cin >> command; std::cout << std::endl) {
    bool flag = false;
    if (std::size_t row = 0; command == "load" && std::cin >> row >> flag) {
      side.load(row, flag);
    } else if (bool jitted = false; command == "prepare" && std::cin >> jitted >> flag) {
      side.prepare(jitted, flag);
    } else if (double budget = 0; command == "time" && std::cin >> budget) {
      side.time(budget);
    } else {
      throw Error("unknown command " + command);
    }
  }
}

}  // namespace
}  // namespace weft::test

int main(int argc, char** argv) {
  if (argc == 2 && std::string(argv[1]) == "rows") {
    weft::test::print_rows();
    return 0;
  }
  return weft::bench::worker_main(argc, argv, weft::test::answer_commands);
}
