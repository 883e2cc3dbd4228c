// Tensors that have a type, a device and a layout, but no memory and no value. They stand for
// weights that are yet to be loaded. Reading one throws, and writing the whole of it sets it.
#pragma once

#include <weft/tensor.h>

#include <optional>
#include <string>
#include <vector>

#include "runtime/types/layout.h"
#include "tracer/ir/type.h"

namespace weft::detail {

// Whether the calling thread is making modules with no initialisation. A random draw or an op on
// an unset tensor then gives an unset tensor, and a change in place to one does nothing.
bool skips_initialization();
void set_skips_initialization(bool skips);

// By default it is row-major.
Tensor make_unset(const ir::TensorType& type, Device device,
                  std::optional<Layout> layout = std::nullopt);

// An unset tensor whose error, when it is read, gives this `reason`.
Tensor make_unreadable(const ir::TensorType& type, Device device, const std::string& reason);

// Also true of a view of one.
bool is_unset(const Tensor& tensor);

struct Load {
  Tensor target;
  Tensor source;
};

// Gives each target in turn the values of its source, even while initialisation is skipped. A
// target that was unset shares the source's memory if it can, until either is changed.
void load_values(const std::vector<Load>& loads);

}  // namespace weft::detail
