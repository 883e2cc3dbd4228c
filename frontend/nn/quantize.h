// Loading a quantised state into a module that was made with wide weights.
#pragma once

#include <weft/nn/quantize.h>

#include <memory>
#include <vector>

namespace weft::detail {

// The two members of a Linear or an Embedding that can hold its weight.
struct WeightSlots {
  nn::Parameter* wide;
  std::shared_ptr<nn::QuantizedWeight>* quantized;
};

// Gives each wide layer whose weight `state` has in quantised form room for that form. Unless
// keep() is called, the layers get their wide weights back when it goes out of scope.
class QuantizedLikeState {
 public:
  QuantizedLikeState(nn::Module& module, const StateDict& state);
  ~QuantizedLikeState();
  QuantizedLikeState(const QuantizedLikeState&) = delete;
  QuantizedLikeState& operator=(const QuantizedLikeState&) = delete;

  void keep() { changes_.clear(); }

 private:
  struct Change {
    WeightSlots slots;
    nn::Parameter wide;
    std::shared_ptr<nn::QuantizedWeight> quantized;
  };

  std::vector<Change> changes_;
};

}  // namespace weft::detail
