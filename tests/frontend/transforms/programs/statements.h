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

#include "tests/frontend/transforms/programs/model.h"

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
  Clone, Add, Mul, Scale, Relu, Where, Sum, Matmul, Checkpoint, Gradient, Lookup,
  // These change `a`.
  CopyInPlace, AddInPlace, MulInPlace, ScaleInPlace, FillInPlace, ReluInPlace, AddAtInPlace, Descend,
  DropGradient, Backward, Read, ReadGradient, Seed, Throw,
  // These do nothing but fail, in some calls. Lookup and AddAtInPlace fail in some too.
  Mismatch, Hoard, Refuse,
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
  // Whether a handler directly around it catches its failure.
  bool caught = false;
};

// What Kind::Throw throws.
struct Interruption {};

// What steps run on.
struct Variables {
  std::array<Tensor, kSlots> slots;
  // For each gradient that was read, whether there was one. The model knows only that it is zero.
  std::vector<bool> had_gradient;
  // What an op that fails was to give. It outlives the call, so the op cannot be left out.
  Tensor unborn;
  // Freezes the function that is being called.
  std::function<void()> freeze;

  Tensor& operator[](Slot slot) { return slots[slot]; }
};

// A statement in one call. `run` throws Error when it reads anything but what the model has.
struct Step {
  std::string text;
  std::function<void(Variables&)> run;
  bool nested = false;
  bool interrupts = false;
  // A part of the error with which it ends the call, if it does.
  std::string error = {};
  // Whether that is the refusal of a frozen function.
  bool freezes = false;
  bool has_handler = false;
};

struct ModelState {
  DType dtype;
  model::Machine machine = {};
  std::array<model::Array, kSlots> slots = {};
  // If so, a statement whose failure ends the call takes effect as if it had not failed. That gives
  // the steps which a jitted body goes on to, before it learns of the failure.
  bool overlooks_failures = false;
};

// Carries `statement` out in the model. Gives nothing, and changes nothing, when it does not fit
// what the variables hold. Draws use Weft's generator.
std::optional<Step> take_step(ModelState& state, const Statement& statement, int call);

}  // namespace weft::test
