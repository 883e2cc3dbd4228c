// Weft's side: bench_products DEVICE THREADS. It answers each command with a line of numbers.
//   load OP DTYPE A B GRADIENTS STRIDE REPEATS
//                prepares a case of cases.py, and gives two numbers for each of its results
//   time COUNT   gives COUNT times the milliseconds of one call
#include <weft/weft.h>

#include <functional>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "../worker.h"

using namespace weft;

namespace {

struct Case {
  std::function<std::vector<Tensor>()> step;
  int repeats = 1;
};

Shape read_shape(std::istream& in) {
  std::string word;
  in >> word;
  std::istringstream sizes(word);
  Shape shape;
  for (std::string size; std::getline(sizes, size, ',');) shape.push_back(std::stoll(size));
  return shape;
}

Tensor noise(const Shape& shape, double seed) {
  const Tensor index = arange(shape.numel(), {.dtype = DType::Float64, .device = Device::cpu()});
  return sin(index * index * seed).view(shape);
}

Tensor apply(const std::string& op, const Tensor& a, const Tensor& b, std::int64_t stride) {
  if (op == "matmul") return matmul(a, b);
  if (op == "linear") return linear(a, b);
  if (op == "heads") return matmul(a.transpose(1, 2), b.transpose(1, 2).transpose(2, 3));
  return conv2d(a, b,
                {.stride = stride, .padding = b.size(2) / 2, .groups = a.size(1) / b.size(1)});
}

Case read_case(std::istream& in, Device device) {
  const std::map<std::string, DType> dtypes = {
      {"float64", DType::Float64}, {"float32", DType::Float32}, {"float16", DType::Float16}};
  std::string op;
  std::string dtype;
  in >> op >> dtype;
  const auto make = [&](const Shape& shape, double seed) {
    return noise(shape, seed).to(dtypes.at(dtype)).to(device);
  };
  const Tensor a = make(read_shape(in), 0.7);
  const Tensor b = make(read_shape(in), 1.3);
  bool gradients = false;
  std::int64_t stride = 1;
  int repeats = 1;
  in >> gradients >> stride >> repeats;
  const Tensor dy = make(apply(op, a, b, stride).shape(), 2.1);
  a.requires_grad_(gradients);
  b.requires_grad_(gradients);
  const auto step = [=] {
    const Tensor y = apply(op, a, b, stride);
    if (!gradients) return std::vector{y};
    const std::vector<Tensor> found = autograd::grad({y}, {a, b}, {.grad_outputs = {dy}});
    return std::vector{y.detach(), found[0], found[1]};
  };
  return {jit(step), repeats};
}

void print_digest(const Tensor& result) {
  const Tensor values = result.to(Device::cpu()).to(DType::Float64);
  const Tensor weights = noise(values.shape(), 0.37);
  const auto norm = [](const Tensor& x) { return sqrt((x * x).sum()).item<double>(); };
  std::cout << norm(values) << ' ' << (values * weights).sum().item<double>() / norm(weights)
            << ' ';
}

void serve(Device device) {
  std::cout.precision(17);
  Case chosen;
  const auto prepare = [&] {
    chosen = read_case(std::cin, device);
    for (const Tensor& result : chosen.step()) print_digest(result);
  };
  bench::answer_commands([&] { return bench::milliseconds(device, chosen.step, chosen.repeats); },
                         {{"load", prepare}});
}

}  // namespace

int main(int argc, char** argv) { return bench::worker_main(argc, argv, serve); }
