// A node's inputs and attributes, as the code of its op sees them. Each accessor throws if the node
// lacks what is asked for, or has something of another kind.
#pragma once

#include <weft/tensor.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/io/onnx/import/program.h"
#include "runtime/base/check.h"

namespace weft::io::onnx {

// A node's outputs. Those at the end that nothing reads may be left out.
struct Results {
  Results(Tensor only) { values.emplace_back(std::move(only)); }
  Results(HostArray only) { values.emplace_back(std::move(only)); }
  Results(Value only) { values.push_back(std::move(only)); }
  Results(Values all) : values(std::move(all)) {}
  Results(const std::vector<Tensor>& all) : values(all.begin(), all.end()) {}

  Values values;
};

class Call {
 public:
  Call(const Step& step, Frame& frame) : step_(step), frame_(frame) {}

  const Step& step() const { return step_; }
  Frame& frame() const { return frame_; }
  std::int64_t opset() const { return frame_.opset; }
  // For a tensor that the op makes.
  TensorOptions options(DType dtype = DType::Int64) const { return {dtype, frame_.device}; }

  std::size_t input_count() const { return step_.inputs.size(); }
  bool has(std::size_t input) const;
  const Value& value(std::size_t input) const;
  Values values(std::size_t first = 0) const;
  Tensor operator[](std::size_t input) const { return value(input).tensor(frame_.device); }
  // Undefined if the input is left out.
  Tensor optional(std::size_t input) const { return has(input) ? (*this)[input] : Tensor(); }
  std::vector<Tensor> tensors(const Values& values) const;

  // These read the elements: see Value::read().
  Ints ints(std::size_t input) const;
  std::vector<double> reals(std::size_t input) const;
  Number number(std::size_t input) const;
  std::int64_t integer(std::size_t input) const;

  std::size_t output_count() const { return step_.outputs.size(); }
  // Whether anything reads the output.
  bool wants(std::size_t output) const;

  bool has_attribute(std::string_view name) const { return step_.node.attributes.contains(name); }
  template <typename T>
  const T& attribute(std::string_view name) const {
    const T* held = std::get_if<T>(&any_attribute(name));
    if (held == nullptr) fail("the attribute '{}' is of the wrong kind", name);
    return *held;
  }
  std::int64_t integer(std::string_view name) const { return attribute<std::int64_t>(name); }
  std::int64_t integer(std::string_view name, std::int64_t absent) const;
  bool flag(std::string_view name, bool absent = false) const;
  double real(std::string_view name, double absent) const;
  Ints ints(std::string_view name, Ints absent = {}) const;
  // The attribute, which must be one of `choices`. The first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  // An attribute that is an ElementType.
  DType dtype(std::string_view name, DType absent) const;
  // The attribute "axis" of a tensor of that rank, counted from the front.
  std::int64_t axis(std::int64_t absent, std::size_t rank) const;
  // What is an attribute in older opsets and an input in later ones. Empty if it is neither.
  Ints ints_of(std::string_view name, std::size_t input) const;

  // The subgraph in that attribute.
  const Block& block(std::string_view body) const;
  // Runs it.
  Values run(std::string_view body, Values inputs) const;

 private:
  const Attribute& any_attribute(std::string_view name) const;

  const Step& step_;
  Frame& frame_;
};

// Counted from the front. Throws if it is out of range.
std::int64_t checked_axis(std::int64_t axis, std::size_t rank);
// Likewise. None may repeat.
Ints checked_axes(Ints axes, std::size_t rank);
// first, first + 1, ..., end - 1.
Ints counting(std::int64_t first, std::int64_t end);

}  // namespace weft::io::onnx
