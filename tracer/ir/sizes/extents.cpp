#include "tracer/ir/sizes/extents.h"

namespace weft::ir {

Size Extents::numel() const {
  Size product = 1;
  for (const Size size : *this) product *= size;
  return product;
}

bool Extents::has_zero() const {
  return std::any_of(begin(), end(), [](Size size) { return size.is(0); }) ||
         std::any_of(begin(), end(), [](Size size) { return size <= 0; });
}

Symbols* Extents::symbols() const {
  for (const Size size : *this) {
    if (!size.is_constant()) return size.symbols();
  }
  return nullptr;
}

Shape Extents::pinned() const {
  Shape shape;
  for (const Size size : *this) shape.push_back(size.pinned());
  return shape;
}

Shape Extents::sample() const {
  Shape shape;
  for (const Size size : *this) shape.push_back(size.sample());
  return shape;
}

bool operator==(const Extents& a, const Extents& b) {
  if (a.size() != b.size()) return false;
  std::optional<std::size_t> difference;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i].sample() == b[i].sample()) continue;
    if (surely_less(a[i], b[i]) || surely_less(b[i], a[i])) return false;
    difference = i;
  }
  return difference ? a[*difference] == b[*difference] : std::equal(a.begin(), a.end(), b.begin());
}

bool same(const Extents& a, const Extents& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](Size x, Size y) { return same(x, y); });
}

Extents strides_of(const Extents& shape, const Dims& order) {
  Extents strides = shape;
  Size stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return strides;
}

std::string to_string(const Extents& extents) {
  std::string text;
  for (const Size size : extents) text += (text.empty() ? "" : ", ") + to_string(size);
  return "[" + text + "]";
}

}  // namespace weft::ir
