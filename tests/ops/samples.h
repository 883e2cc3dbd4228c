// The table of samples: at least one call of each op, with its right answer.
#pragma once

#include <weft/tensor.h>

#include <functional>
#include <string>
#include <vector>

#include "tracer/op.h"

namespace weft::test {

struct Data {
  Shape shape;
  std::vector<double> values;
  // Float64 stands for whichever real type is under test. Such inputs are differentiated.
  DType dtype = DType::Float64;
};

using Tensors = std::vector<Tensor>;

// Inputs keep clear of corners and ties, where a finite difference says nothing.
struct OpSample {
  std::string op;
  std::function<Tensor(const Tensors&)> call;
  std::vector<Data> inputs;
  Data expected;
  // The result is real, and yet takes no gradient.
  bool constant = false;
};

using OpSamples = std::vector<OpSample>;

OpSamples elementwise_samples();
OpSamples structure_samples();
OpSamples network_samples();
OpSamples primitive_samples();

// Records an op that no public function records by itself.
Tensors apply_op(const std::string& op, const Tensors& inputs,
                 const ir::Attributes& attributes = {});

}  // namespace weft::test

// A sample's `call`, from an expression in its inputs x[0], x[1], ...
#define CALL(...) []([[maybe_unused]] const Tensors& x) -> Tensor { return __VA_ARGS__; }
