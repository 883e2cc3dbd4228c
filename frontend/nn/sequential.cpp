#include <weft/nn/sequential.h>

#include "runtime/base/check.h"

namespace weft::nn {

Tensor Sequential::operator()(const Tensor& input) const {
  Tensor x = input;
  for (const auto& [layer, call] : entries_) x = call(*layer, x);
  return hooked(input, x);
}

void Sequential::visit_members(MemberVisitor& visitor) const {
  for (std::size_t i = 0; i < size(); ++i) visitor.visit(std::to_string(i), entry(i));
}

const Module& Sequential::entry(std::size_t index) const {
  if (index >= size()) fail("Sequential::at: there is no layer {} among {}", index, size());
  return *entries_[index].layer;
}

void Sequential::refuse_type(std::size_t index) {
  fail("Sequential::at: layer {} is not of the type that was asked for", index);
}

}  // namespace weft::nn
