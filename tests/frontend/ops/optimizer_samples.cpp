// The steps that optimizers record. `./dev parity training` holds whole runs to PyTorch's.
#include <cmath>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

Data one(double value) { return {{1}, {value}}; }
Data scalar(double value) { return {{}, {value}}; }

SAMPLES(optimizers) {
  // param, grad, exp_avg, exp_avg_sq, step_size, correction, lr, beta1, beta2, eps, weight_decay.
  const std::vector<Data> adam = {one(4),       one(1),      one(2),      one(2),
                                  scalar(0.75), scalar(0.5), scalar(0.5), scalar(0.25),
                                  scalar(0.5),  scalar(1),   scalar(0.25)};
  std::vector<Data> amsgrad = adam;
  amsgrad.push_back(one(4));
  return {
      Row("adam_update", CALL(apply_op("adam_update", x, {false, false})), "", adam)
          .gives(one(4 - 1.5 / (2 * std::sqrt(3.0) + 1)))
          .gives(one(2))
          .gives(one(3)),
      Row("adam_update", CALL(apply_op("adam_update", x, {true, true})), "", amsgrad)
          .gives(one(3.5375))
          .gives(one(-0.25))
          .gives(one(1.5))
          .gives(one(4)),
      Row("clip_factor", CALL(apply_op("clip_factor", x, {false})), "",
          {{{2}, {4 - 1e-6, 1}}, scalar(2)})
          .gives({{2}, {0.5, 1}}),
  };
}

}  // namespace
}  // namespace weft::test
