// Tensors that travel between the ranks as one vector.
#pragma once

#include <weft/tensor.h>

#include <span>
#include <string_view>
#include <vector>

#include "runtime/dist/collective.h"
#include "runtime/types/layout.h"
#include "tracer/ir/op.h"

namespace weft::dist {

// One tensor of an exchange. It is not empty.
struct Parcel {
  Shape shape;
  // The order in which its elements travel, which all ranks agree on. If the tensor is stored so,
  // packing it is a plain copy, or none.
  Layout layout;
};

// Two ops, made once and recorded many times. On a GPU, what is recorded between them runs beside
// the transfer.
class Exchange {
 public:
  // The count of `collective` follows from the parcels, and its dtype may be any. An all-gather has
  // one parcel. `name` is for reports.
  Exchange(std::string_view name, const Collective& collective, std::span<const Parcel> parcels);

  // Packs the tensors, which are on one device, and runs the collective.
  Tensor start(std::span<const Tensor> tensors) const;
  // Unpacks what start() gave. The results have no history.
  std::vector<Tensor> finish(const Tensor& packed) const;

 private:
  ir::OpRef start_;
  ir::OpRef finish_;
};

// Call before `name` talks to the other ranks at once, on the host, and not through the trace.
void prepare_host_collective(const char* name);

}  // namespace weft::dist
