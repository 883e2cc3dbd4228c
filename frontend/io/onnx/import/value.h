// What flows along the edges of an imported graph.
#pragma once

#include <weft/nn/quantize.h>
#include <weft/scalar.h>
#include <weft/tensor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "frontend/io/onnx/model.h"
#include "runtime/types/number.h"

namespace weft::io::onnx {

using Ints = std::vector<std::int64_t>;

// A small array that is known while tracing: a constant, a shape, or what is computed from those.
// Inside `jit`, reading it causes no graph break.
struct HostArray {
  DType dtype = DType::Int64;
  Shape shape;
  // Row-major. They are reals exactly if `dtype` is a floating-point type.
  std::vector<Number> elements;
};

HostArray host_vector(const Ints& values);
HostArray host_scalar(DType dtype, Number value);
Scalar to_scalar(Number value);
// The ends of a type's range, which for reals are infinite.
Scalar least_of(DType dtype);
Scalar greatest_of(DType dtype);
// Converts whole reals to an integer type, or to the nearest end of its range.
Tensor saturate(const Tensor& input, DType dtype);
// Nothing unless it has one element, of a type that Weft has.
std::optional<Number> only_element(const TensorData& data);

// An initialiser that nn::quantize() has converted.
struct QuantizedMatrix {
  const nn::QuantizedWeight* weight = nullptr;
  // Whether the initialiser was the transpose of `weight`.
  bool transposed = false;
};

class Value;
using Values = std::vector<Value>;

// A tensor in one of three forms, a sequence, or nothing, which is also ONNX's empty optional.
class Value {
 public:
  Value() = default;
  Value(Tensor tensor) : held_(std::move(tensor)) {}
  Value(HostArray array) : held_(std::make_shared<const HostArray>(std::move(array))) {}
  Value(QuantizedMatrix matrix) : held_(matrix) {}
  static Value sequence(Values items);

  bool is_present() const { return held_.index() != 0; }
  bool is_sequence() const { return std::holds_alternative<std::shared_ptr<const Values>>(held_); }
  // Null if it has another form.
  const HostArray* host() const;
  const QuantizedMatrix* quantized() const { return std::get_if<QuantizedMatrix>(&held_); }

  // These throw for a value of another kind.
  const Values& items() const;
  Shape shape() const;
  DType dtype() const;
  // A host array goes to `device`.
  Tensor tensor(Device device) const;
  // The elements, on the host. Inside `jit` this is a break, if they have yet to be computed.
  std::shared_ptr<const HostArray> read() const;

 private:
  const Tensor& held_tensor() const;

  std::variant<std::monostate, Tensor, std::shared_ptr<const HostArray>, QuantizedMatrix,
               std::shared_ptr<const Values>>
      held_;
};

}  // namespace weft::io::onnx
