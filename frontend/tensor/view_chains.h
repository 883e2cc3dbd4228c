// Keeping a view of views short, so that reading it costs the same however it came about.
#pragma once

#include <memory>

#include "frontend/tensor/view.h"

namespace weft::detail {

// A chain that shows what `last` does, in a cell of the given shape. It starts with `kept`, which
// is a step of that chain or null, and has at least one step more.
std::shared_ptr<const View> shortened(std::shared_ptr<const View> last,
                                      const std::shared_ptr<const View>& kept, const Shape& cell);

// Whether the step shows an element of its source, which has that shape, more than once.
bool repeats_elements(const View& step, const Shape& source);

}  // namespace weft::detail
