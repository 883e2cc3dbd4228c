#include "tests/frontend/transforms/programs/model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

namespace weft::test::model {
namespace {

// With these, float32 holds every product and every sum, in whatever order it is taken.
constexpr double kMaxValue = 1 << 9;
constexpr double kMaxGradient = 1 << 23;
constexpr std::int64_t kMaxElements = 27;

Index index_of(std::size_t position, const Shape& shape) {
  Index index(shape.size());
  for (std::size_t dim = shape.size(); dim-- > 0; position /= shape[dim]) {
    index[dim] = static_cast<std::int64_t>(position % shape[dim]);
  }
  return index;
}

std::size_t position_of(const Index& index, const Shape& shape) {
  std::int64_t position = 0;
  for (std::size_t dim = 0; dim < shape.size(); ++dim)
    position = position * shape[dim] + index[dim];
  return position;
}

// Whether any strides give these offsets.
bool is_strided(const std::vector<std::size_t>& offsets, const Shape& shape) {
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    const Index index = index_of(i, shape);
    std::size_t offset = offsets[0];
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      Index unit(shape.size());
      unit[dim] = index[dim] == 0 ? 0 : 1;
      offset += index[dim] * (offsets[position_of(unit, shape)] - offsets[0]);
    }
    if (offset != offsets[i]) return false;
  }
  return true;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape shape = a;
  for (std::size_t dim = 0; dim < b.size(); ++dim) {
    if (b[dim] != 1) shape[a.size() - b.size() + dim] = b[dim];
  }
  return shape;
}

}  // namespace

Element Array::at(std::size_t i) const {
  const auto found = history->nodes.find(offsets[i]);
  return {(*memory)[offsets[i]], found == history->nodes.end() ? nullptr : found->second};
}

std::vector<double> Array::values() const {
  std::vector<double> values;
  for (const std::size_t offset : offsets) values.push_back((*memory)[offset]);
  return values;
}

Array Machine::constant(const Shape& shape, std::vector<double> values) {
  std::vector<std::size_t> offsets(values.size());
  std::iota(offsets.begin(), offsets.end(), 0);
  return {shape, std::make_shared<std::vector<double>>(std::move(values)), std::move(offsets),
          std::make_shared<History>()};
}

Array Machine::parameter(const Shape& shape, std::vector<double> values) {
  Array array = constant(shape, std::move(values));
  array.history->requires_grad = array.history->leaf = true;
  for (const std::size_t offset : array.offsets) array.history->nodes[offset] = add_node();
  return array;
}

Array Machine::view(const Array& source, const Shape& shape,
                    const std::function<void(Index&)>& map) const {
  if (shape.numel() > kMaxElements) throw Unfit{};
  Array view = grad_enabled ? source : detach(source);
  if (!grad_enabled) view.history->viewed_without_grad = true;
  view.is_view = true;
  view.shape = shape;
  view.offsets.resize(shape.numel());
  for (std::size_t i = 0; i < view.offsets.size(); ++i) {
    Index index = index_of(i, shape);
    map(index);
    view.offsets[i] = source.offsets[position_of(index, source.shape)];
  }
  return view;
}

Array Machine::expand(const Array& source, const Shape& shape) const {
  const std::int64_t added = std::ssize(shape) - source.rank();
  if (added < 0 || broadcast(shape, source.shape) != shape) throw Unfit{};
  Array expanded = view(source, shape, [&](Index& index) {
    index.erase(index.begin(), index.begin() + added);
    for (std::size_t dim = 0; dim < index.size(); ++dim) index[dim] %= source.shape[dim];
  });
  expanded.repeats |= shape.numel() > source.shape.numel();
  return expanded;
}

Array Machine::reshape(const Array& source, const Shape& shape) {
  if (shape.numel() != source.shape.numel()) throw Unfit{};
  const Array reshaped = view(source, shape, [&](Index& index) {
    index = index_of(position_of(index, shape), source.shape);
  });
  if (is_strided(reshaped.offsets, shape)) return reshaped;
  return map(reshaped, reshaped, [](double x, double) { return Local{x, 1}; });
}

Array Machine::detach(const Array& source) {
  Array detached = source;
  detached.history = std::make_shared<History>();
  return detached;
}

Array Machine::map(const Array& a, const Array& b,
                   const std::function<Local(double, double)>& function) {
  const Shape shape = broadcast(a.shape, b.shape);
  const Array left = expand(a, shape);
  const Array right = expand(b, shape);
  std::vector<Element> elements;
  for (std::size_t i = 0; i < left.offsets.size(); ++i) {
    const Local local = function(left.at(i).value, right.at(i).value);
    elements.push_back({local.value, add_node()});
    elements.back().node->partials = {{left.at(i).node, local.by_a},
                                      {right.at(i).node, local.by_b}};
  }
  return result(shape, elements, a, b);
}

Array Machine::sum(const Array& source, std::int64_t dim) {
  Shape shape = source.shape;
  shape[dim] = 1;
  std::vector<Element> elements(shape.numel());
  for (Element& element : elements) element.node = add_node();
  for (std::size_t i = 0; i < source.offsets.size(); ++i) {
    Index index = index_of(i, source.shape);
    index[dim] = 0;
    Element& total = elements[position_of(index, shape)];
    total.value += source.at(i).value;
    total.node->partials.emplace_back(source.at(i).node, 1);
  }
  return result(shape, elements, source, source);
}

bool Machine::may_write(const Array& target, const Array& value) const {
  const History& history = *target.history;
  return !target.repeats && !(grad_enabled && history.leaf) &&
         !(value.history->requires_grad && history.viewed_without_grad);
}

void Machine::write(const Array& target, const Array& value) const {
  History& history = *target.history;
  if (value.shape != target.shape) throw Unfit{};
  if (!may_write(target, value)) throw Refused{};
  for (std::size_t i = 0; i < target.offsets.size(); ++i) {
    (*target.memory)[target.offsets[i]] = value.at(i).value;
    if (grad_enabled) history.nodes[target.offsets[i]] = value.at(i).node;
  }
  if (!grad_enabled) return;
  history.requires_grad |= value.history->requires_grad;
  if (history.requires_grad) history.age = std::min({history.age, value.history->age, releases_});
}

void Machine::backward(const Array& root, bool retain_graph) {
  if (!root.history->requires_grad || root.history->age < releases_) throw Unfit{};
  for (const auto& node : tape_) node->adjoint = node->adjoint_bound = 0;
  for (std::size_t i = 0; i < root.offsets.size(); ++i) {
    if (Node* node = root.at(i).node) node->adjoint_bound = ++node->adjoint;
  }
  for (const auto& node : std::views::reverse(tape_)) {
    if (node->adjoint_bound + std::abs(node->gradient) > kMaxGradient) throw Unfit{};
    for (const auto& [input, partial] : node->partials) {
      if (input == nullptr) continue;
      input->adjoint += node->adjoint * partial;
      input->adjoint_bound += node->adjoint_bound * std::abs(partial);
    }
  }
  for (const auto& node : tape_) node->gradient += node->adjoint;
  if (!retain_graph) ++releases_;
}

Array Machine::gradient(const Array& parameter) {
  if (!parameter.is_parameter()) throw Unfit{};
  std::vector<double> values;
  for (const auto& [offset, node] : parameter.history->nodes) values.push_back(node->gradient);
  return constant(parameter.shape, std::move(values));
}

Node* Machine::add_node() { return tape_.emplace_back(std::make_unique<Node>()).get(); }

Array Machine::result(const Shape& shape, const std::vector<Element>& elements, const Array& a,
                      const Array& b) const {
  std::vector<double> values;
  for (const Element& element : elements) {
    if (std::abs(values.emplace_back(element.value)) > kMaxValue) throw Unfit{};
  }
  Array array = constant(shape, std::move(values));
  History& history = *array.history;
  history.requires_grad = grad_enabled && (a.history->requires_grad || b.history->requires_grad);
  if (!history.requires_grad) return array;
  history.age = std::min({a.history->age, b.history->age, releases_});
  for (std::size_t i = 0; i < elements.size(); ++i) history.nodes[i] = elements[i].node;
  return array;
}

}  // namespace weft::test::model
