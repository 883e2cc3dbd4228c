// The calls that a row of samples stands for, and how one is run.
#pragma once

#include <weft/device.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/frontend/ops/samples.h"

namespace weft::test {

inline constexpr DType kDTypes[] = {DType::Bool,    DType::UInt8,  DType::Int8,    DType::Int16,
                                    DType::Int32,   DType::Int64,  DType::Float16, DType::BFloat16,
                                    DType::Float32, DType::Float64};

struct Input {
  Shape shape;
  std::vector<double> values;
  DType dtype = DType::Float64;
  bool requires_grad = false;
};

struct Variant {
  const Row* row = nullptr;
  // "int8", "empty", ...
  std::string kind;
  std::vector<Input> inputs;

  // Whether any of `tags` names this variant.
  bool is_among(const std::string& tags) const;
  // Whether its inputs make errors of rounding grow.
  bool is_hard() const;
  // "views_samples.cpp:12: slice, empty: float32[0, 3]".
  std::string name() const;
};

// "views_samples.cpp:12".
std::string place_of(const Row& row);

// The row as written. Another `seed` draws other values.
Variant as_written(const Row& row, DType dtype, std::uint32_t seed = 0);

// The row as written, but with these shapes.
Variant with_shapes(const Row& row, const std::vector<Shape>& shapes);

// All that the row does not leave out.
std::vector<Variant> variants_of(const Row& row);

// Whether the row is without() the tag.
bool leaves_out(const Row& row, std::string_view tag);

Tensors make_tensors(const Variant& variant, Device device = {});

// The row's call, from a fixed seed.
Tensors call(const Row& row, const Tensors& inputs);

struct Outcome {
  Tensors results;
  // For each result, the gradient that is sent back; undefined where it takes none.
  Tensors cotangents;
  // For each input; undefined where it gets none.
  Tensors gradients;
  // What it threw instead.
  std::optional<std::string> refusal;
};

// Forward and backward. It reads no value, so that many can share a jitted program.
Outcome evaluate(const Row& row, const Tensors& inputs);

// The same, run to its end. A user's Error is a refusal, and any other is thrown on.
Outcome attempt(const Variant& variant, Device device = {});

}  // namespace weft::test
