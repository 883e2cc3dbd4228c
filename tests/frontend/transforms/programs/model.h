// Tensors as plain arrays, with a tape of scalars: what a program should give, worked out with none
// of Weft's views, cells or derivatives. Every value is a small integer, so comparisons are exact.
#pragma once

#include <weft/shape.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace weft::test::model {

// Thrown, with nothing changed, by an op that does not fit its operands or might round.
struct Unfit {};
// Thrown, with nothing changed, where Weft has to throw too.
struct Refused {};

// A number on the tape.
struct Node {
  std::vector<std::pair<Node*, double>> partials;
  double adjoint = 0;
  // The adjoint if nothing cancelled, which bounds every partial sum in any order.
  double adjoint_bound = 0;
  double gradient = 0;
};

struct Element {
  double value = 0;
  Node* node = nullptr;
};

// What a tensor shares with the views that were made of it with gradients on.
struct History {
  std::map<std::size_t, Node*> nodes;  // By offset.
  bool requires_grad = false;
  bool leaf = false;
  bool viewed_without_grad = false;
  // How many backward passes had freed their saved values when the oldest op in it ran.
  int age = std::numeric_limits<int>::max();
};

struct Array {
  Shape shape;
  std::shared_ptr<std::vector<double>> memory;
  std::vector<std::size_t> offsets;  // Of each element, in row-major order.
  std::shared_ptr<History> history;
  bool is_view = false;
  bool repeats = false;

  bool defined() const { return memory != nullptr; }
  bool is_parameter() const { return history->leaf && !is_view; }
  std::int64_t rank() const { return std::ssize(shape); }
  Element at(std::size_t i) const;
  std::vector<double> values() const;
};

using Index = std::vector<std::int64_t>;

class Machine {
 public:
  bool grad_enabled = true;

  static Array constant(const Shape& shape, std::vector<double> values);
  Array parameter(const Shape& shape, std::vector<double> values);

  // The view whose element at each index is that of `source` at the index that `map` makes of it.
  Array view(const Array& source, const Shape& shape, const std::function<void(Index&)>& map) const;
  Array expand(const Array& source, const Shape& shape) const;
  Array reshape(const Array& source, const Shape& shape);
  static Array detach(const Array& source);

  // A function of two numbers at a point: its value and its partial derivatives.
  struct Local {
    double value;
    double by_a = 0;
    double by_b = 0;
  };
  Array map(const Array& a, const Array& b, const std::function<Local(double, double)>& function);
  Array sum(const Array& source, std::int64_t dim);
  bool may_write(const Array& target, const Array& value) const;
  void write(const Array& target, const Array& value) const;

  // Of the sum of its elements.
  void backward(const Array& root, bool retain_graph);
  // From now on, no backward pass fits that goes through an op made so far.
  void release_tape() { ++releases_; }
  static Array gradient(const Array& parameter);

 private:
  Node* add_node();
  Array result(const Shape& shape, const std::vector<Element>& elements, const Array& a,
               const Array& b) const;

  std::vector<std::unique_ptr<Node>> tape_;
  int releases_ = 0;
};

}  // namespace weft::test::model
