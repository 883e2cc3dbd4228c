// A jitted training step on any device.
#pragma once

#include <weft/weft.h>

#include <cstdint>
#include <functional>
#include <utility>

namespace weft::test {

// Made on the CPU, so that every device gets the same one, and with no kernel of its own.
struct Batch {
  Tensor images;
  Tensor labels;

  static Batch random(const Shape& shape, std::int64_t classes) {
    return {randn(shape), randint(0, classes, {shape[0]})};
  }
};

template <typename Net>
class Trainer {
 public:
  Trainer(Net made, Device device, DType dtype)
      : net(placed(std::move(made), device, dtype)), device_(device), dtype_(dtype) {}
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  // Returns the loss.
  Tensor train(const Batch& batch) {
    return step(batch.images.to(dtype_).to(device_), batch.labels.to(device_));
  }

  static constexpr optim::SGDOptions kSgd{.lr = 0.05, .momentum = 0.9};

  Net net;
  optim::SGD optimizer{net.parameters(), kSgd};
  Jitted<std::function<Tensor(Tensor, Tensor)>> step =
      jit(std::function([this](Tensor images, Tensor labels) {
        optimizer.zero_grad();
        Tensor loss = cross_entropy(net(images), labels);
        loss.backward();
        optimizer.step();
        return loss;
      }));

 private:
  static Net placed(Net made, Device device, DType dtype) {
    made.to(dtype);
    made.to(device);
    return made;
  }

  Device device_;
  DType dtype_;
};

}  // namespace weft::test
