// A batch of matrix products on operands as they lie: what every generated algorithm is given.
#pragma once

#include <cstdint>
#include <vector>

#include "jit/cpu/products/format.h"
#include "jit/cpu/products/matrix.h"

namespace weft::cpu {

// Where the matrices of each product start.
class Batch {
 public:
  // In elements.
  struct Offsets {
    std::int64_t a = 0;
    std::int64_t b = 0;
    std::int64_t c = 0;
  };
  struct Axis {
    std::int64_t size = 1;
    Offsets strides;
  };

  // Adds an innermost axis, or joins it to the last if one stride can step through both.
  void add(const Axis& axis);

  const std::vector<Axis>& axes() const { return axes_; }
  Axis innermost() const { return axes_.empty() ? Axis() : axes_.back(); }
  std::int64_t size() const { return size_; }
  Offsets operator[](std::int64_t index) const;

  // The batch in which each B occurs once, and a product's place in that.
  Batch distinct_b() const;
  std::int64_t distinct_b_index(std::int64_t index) const;

 private:
  std::vector<Axis> axes_;  // None has the size 1.
  std::int64_t size_ = 1;
};

// c[m, n] (+)= a[m, k] x b[k, n]. Patches are never transposed, and neither is `c`. When `c` is
// patches, it is one tap of them.
struct Product {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  Matrix a;
  Matrix b;
  Matrix c;
  Batch batch;
  const Format* format = &float32_format();
  DType result = DType::Float32;  // The format's `sum`, if it accumulates.
  bool accumulate = false;
  // The product is blocked for `b` being packed beforehand. It is not patches then.
  bool constant_b = false;
  // B is in no array: each run is given a PanelSource. `b` is a transposed matrix all the same.
  bool has_panel_source = false;

  // Whether a band of the result is some rows of one matrix, and so are the rows of `a` in it.
  bool is_banded() const {
    return batch.size() == 1 && c.stride == n && !a.transposed && !accumulate;
  }
  bool reads_bands() const { return !a.patches && a.stride == k; }
  Range rows_of(kernels::Band band) const { return {band.begin / n, band.end / n}; }
  kernels::Band band_of_a(kernels::Band band) const {
    return {band.begin / n * k, band.end / n * k};
  }
  // Whether a prologue can find the elements of an operand, and only one product reads each.
  bool owns(const Matrix& operand, std::int64_t Batch::Offsets::* stride) const;

  bool has_patches() const { return a.patches || b.patches || c.patches; }
};

// The sizes, matrices and batch of a matmul.
Product lay_out(const kernels::MatmulProblem& problem);

}  // namespace weft::cpu
