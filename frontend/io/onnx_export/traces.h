// Traces a function at several sizes. A body sees its sizes as plain integers, so how its ops
// depend on them can only be learnt by comparing such traces.
#pragma once

#include <weft/onnx_export.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "autograd/capture.h"

namespace weft::io::exporting {

// A size that may change, and the dimensions that have it.
struct DynamicSize {
  struct Place {
    std::size_t input;
    std::size_t dim;
  };

  std::string name;
  std::vector<Place> places;
  // Whether it may be merged with an equal one, if the body needs the two to stay equal.
  bool is_unnamed = false;
};

struct SizedTrace {
  // The value of each dynamic size.
  std::vector<std::int64_t> sizes;
  autograd::CapturedFunction function;
  // The sizes in its nodes' attributes, in order.
  std::vector<std::int64_t> slots;
};

struct Traces {
  std::vector<DynamicSize> dynamic;
  // They differ only in their sizes, and in the numbers and tensors that they capture. The first is
  // at the examples' sizes, or at 2 for a dynamic size of 1, which would pass for a broadcast.
  std::vector<SizedTrace> all;
  // The traces after this many have a size that is 1, or may be equal to another.
  std::size_t ordinary = 0;
  // Where the function applies other ops. Much code takes a shortcut there that changes no result,
  // as a reshape that needs no copy does.
  struct Shortcut {
    std::vector<std::int64_t> sizes;
    std::string first_op;
  };
  std::vector<Shortcut> shortcuts;

  // "batch = 2, length = 7".
  std::string describe(const std::vector<std::int64_t>& sizes) const;
};

Traces trace_at_many_sizes(const detail::TensorFunction& function, const detail::Tensors& examples,
                           std::vector<DynamicSize> dynamic);

}  // namespace weft::io::exporting
