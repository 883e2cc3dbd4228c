// The statements that random programs are made of: each one's meaning in the model, the calls of
// the public API that should do the same, and its text.
#pragma once

#include <weft/tensor.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/programs/model.h"

namespace weft::test {

// A program's variables: members that the body captures, the caller's own, and the body's locals.
// A call is `result = f(x, y)`, where `f` takes v0 and v1 and returns one of its locals.
enum Slot : std::uint8_t { kM0, kM1, kM2, kM3, kX, kY, kResult, kKept, kV0, kV1, kV2, kV3, kV4 };
inline constexpr std::size_t kSlots = kV4 + 1;

std::string name_of(Slot slot);

// clang-format off
enum class Kind : std::uint8_t {
  // These assign to `target`.
  Data, Parameter, Full, Draw,
  Alias, Detach, Transpose, Permute, Slice, Select, Reshape, Expand,
  Clone, Add, Mul, Scale, Relu, Where, Sum, Matmul, Checkpoint, Gradient,
  // These change `a`.
  CopyInPlace, AddInPlace, MulInPlace, ScaleInPlace, FillInPlace, ReluInPlace, Descend, DropGradient,
  Backward, Read, ReadGradient, Seed, Throw,
};
// clang-format on

inline bool assigns(Kind kind) { return kind < Kind::CopyInPlace; }

struct Statement {
  Kind kind;
  Slot target = kM0;
  Slot a = kM0;
  Slot b = kM0;
  // Settles its shapes and axes, and together with the call its numbers and offsets.
  std::uint32_t seed = 0;
  bool no_grad = false;
  // Neighbours that have this run in a jitted function of their own.
  bool nested = false;
};

// What Kind::Throw throws.
struct Interruption {};

// What steps run on.
struct Variables {
  std::array<Tensor, kSlots> slots;
  // For each gradient that was read, whether there was one. The model knows only that it is zero.
  std::vector<bool> had_gradient;

  Tensor& operator[](Slot slot) { return slots[slot]; }
};

// A statement in one call. `run` throws Error when it reads anything but what the model has.
struct Step {
  std::string text;
  std::function<void(Variables&)> run;
  bool nested = false;
  bool interrupts = false;
};

struct ModelState {
  DType dtype;
  model::Machine machine = {};
  std::array<model::Array, kSlots> slots = {};
};

// Carries `statement` out in the model. Gives nothing, and changes nothing, when it does not fit
// what the variables hold. Draws use Weft's generator.
std::optional<Step> take_step(ModelState& state, const Statement& statement, int call);

}  // namespace weft::test
