// `indexing DEVICE COUNT` prints a Python dict for each of COUNT random index expressions: what it
// reads from 0, 1, ..., and what writing 1000, 1001, ... through it leaves.
#include <weft/device.h>
#include <weft/error.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "tests/frontend/ops/indexing/expression.h"
#include "tests/parity/worker.h"

namespace weft::test {
namespace {

Shape elements_of(const Tensor& tensor) { return tensor.to_vector<std::int64_t>(); }

std::string outcome(Dice& dice, const Expression& expression, Device device) {
  const Tensor x = counting(expression.shape, 0, device);
  const std::vector<TensorIndex> indices = to_indices(expression, device);
  Tensor result;
  Shape read;
  try {
    result = x.index(indices);
    read = elements_of(result);
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return "read=None";
  }
  const Shape given = random_values_shape(dice, result.shape());
  x.index_put_(indices, counting(given, 1000, device));
  return format_text("read=({}, {}), values={}, written={}", result.shape(), read, given,
                     elements_of(x));
}

}  // namespace

WORKER(indexing) {
  const Device device(args.at(0));
  for (int seed = 0; seed < std::stoi(args.at(1)); ++seed) {
    Dice dice(seed);
    const Expression expression = random_expression(dice);
    std::cout << format_text("dict(shape={}, index={}, {})\n", expression.shape,
                             to_python(expression), outcome(dice, expression, device));
  }
}

}  // namespace weft::test
