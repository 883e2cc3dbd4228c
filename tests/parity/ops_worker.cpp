// Runs variants of the table of samples, and prints each as a line of JSON.
//   ops rows               every row, by number
//   ops WHERE NUMBER...    those rows' variants, on a device or on the "interpreter"

#include <iostream>
#include <string>
#include <vector>

#include "jit/executors.h"
#include "runtime/base/check.h"
#include "tests/frontend/ops/variants.h"
#include "tests/parity/worker.h"
#include "tracer/recording/compiled.h"

namespace weft::test {
namespace {

std::string json(const std::string& text) { return format_text("{:?}", text); }

template <typename List, typename Item>
std::string json(const List& list, Item item) {
  std::string text;
  for (const auto& element : list) text += (text.empty() ? "" : ", ") + item(element);
  return "[" + text + "]";
}

// The elements are in a string, since JSON has no NaN.
std::string json(const Tensor& tensor) {
  if (!tensor.defined()) return "null";
  std::string values;
  if (tensor.is_floating_point()) {
    for (const double value : tensor.to_vector<double>()) values += format_text("{} ", value);
  } else {
    for (const auto value : tensor.to_vector<std::int64_t>()) values += format_text("{} ", value);
  }
  return format_text(R"({{"dtype": "{}", "shape": {}, "values": "{}", "requires_grad": {}}})",
                     tensor.dtype(), tensor.shape(), values, tensor.requires_grad());
}

std::string json(const Tensors& tensors) {
  return json(tensors, [](const Tensor& tensor) { return json(tensor); });
}

void print(const Row& row) {
  const auto mark = [](const Row::Mark& each) {
    return format_text("[{}, {}]", json(each.tags), json(each.reason));
  };
  std::cout << format_text(
      R"({{"op": "{}", "topic": "{}", "place": "{}", "python": {}, "random": {}, )"
      R"("elementwise": {}, "marks": {}}})"
      "\n",
      row.op, row.topic, place_of(row), json(row.python), row.is_random, row.is_elementwise,
      json(row.differences, mark));
}

void print(const Variant& variant, const std::string& number, Device device) {
  const Outcome outcome = attempt(variant, device);
  const auto applies = [&](const Row::Mark& mark) {
    return format_text("{}", variant.is_among(mark.tags));
  };
  std::cout << format_text(
      R"({{"row": {}, "name": "{}", "kind": "{}", "hard": {}, "marked": {}, "inputs": {}, )"
      R"("refusal": {}, "results": {}, "cotangents": {}, "gradients": {}}})"
      "\n",
      number, variant.name(), variant.kind, variant.is_hard(),
      json(variant.row->differences, applies), json(make_tensors(variant)),
      outcome.refusal ? json(*outcome.refusal) : "null", json(outcome.results),
      json(outcome.cotangents), json(outcome.gradients));
}

}  // namespace

WORKER(ops) {
  if (args.at(0) == "rows") {
    for (const Row& row : all_rows()) print(row);
    return;
  }
  const bool interpreted = args[0] == "interpreter";
  if (interpreted) trace::install_executor(compiler::interpreting_executor());
  for (const std::string& number : Args(args.begin() + 1, args.end())) {
    for (const Variant& variant : variants_of(all_rows().at(std::stoul(number)))) {
      print(variant, number, interpreted ? Device::cpu() : Device(args[0]));
    }
  }
}

}  // namespace weft::test
