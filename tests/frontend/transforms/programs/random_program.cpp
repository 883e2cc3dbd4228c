#include <weft/random.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "tests/frontend/transforms/programs/program.h"
#include "tests/support/dice.h"

namespace weft::test {
namespace {

using enum Kind;
using Kinds = std::initializer_list<Kind>;
using Slots = std::initializer_list<Slot>;

// A kind is as likely as it is frequent in its list.
constexpr Kinds kCreations = {Data, Parameter, Full, Draw, Draw};
constexpr Kinds kViews = {Alias, Detach, Transpose, Permute, Slice,
                          Slice, Select, Select,    Reshape, Expand};
constexpr Kinds kComputations = {Clone, Add, Add,   Mul, Mul,    Mul,        Scale,
                                 Relu,  Sum, Where, Sum, Matmul, Checkpoint, Gradient};
constexpr Kinds kChanges = {CopyInPlace, CopyInPlace,  AddInPlace,  AddInPlace,
                            MulInPlace,  ScaleInPlace, FillInPlace, ReluInPlace};
constexpr Kinds kTraining = {Backward, Backward, Backward, Descend, Descend, DropGradient};
constexpr Kinds kFailures = {Lookup,       Lookup,   Lookup, AddAtInPlace,
                             AddAtInPlace, Mismatch, Hoard,  Refuse};
constexpr Kinds kEffects = {Read, Read, Read, ReadGradient, Seed, Throw};

constexpr Slots kMembers = {kM0, kM1, kM2, kM3};
constexpr Slots kOfTheCaller = {kM0, kM1, kM2, kM3, kX, kY, kResult, kKept};
constexpr Slots kOfTheBody = {kM0, kM1, kM2, kM3, kV0, kV1, kV2, kV3, kV4};

// Writes a program while it runs the first call in the model, so that the statements fit.
class Writer {
 public:
  explicit Writer(std::uint32_t seed)
      : dice_(seed), state_{dice_.one_of({DType::Float32, DType::Float64})} {}

  Program write() {
    manual_seed(0);
    state_.overlooks_failures = true;
    Program program{state_.dtype};
    add(program.setup, {Parameter}, {kM0}, kMembers);
    add(program.setup, {Data}, {kM1}, kMembers);
    add(program.setup, {Data, Parameter, Mul}, {kM2}, kMembers);
    add(program.setup, dice_.one_of({kCreations, kViews}), {kM3}, kMembers);

    add(program.before, dice_.one_of({kCreations, kViews}), {kX}, kOfTheCaller);
    add(program.before, dice_.one_of({kCreations, kViews, kViews}), {kY}, kOfTheCaller);
    state_.slots[kV0] = state_.slots[kX];
    state_.slots[kV1] = state_.slots[kY];

    write_body(program);
    state_.slots[kResult] = state_.slots[program.returned];
    latest_ = kResult;
    if (dice_.chance(0.6)) add(program.after, {Backward}, {kResult}, {kResult, kResult, kM2, kM3});
    if (dice_.chance(0.5)) {
      add(program.after, dice_.one_of({kChanges, kTraining}), kMembers, kOfTheCaller);
    }
    return program;
  }

 private:
  void write_body(Program& program) {
    latest_ = kV1;
    bool nested = false;
    // Every program has a statement that may fail, at any point of its body.
    const std::int64_t count = dice_.between(4, 14);
    const std::int64_t failing = dice_.between(1, count);
    for (std::int64_t left = count; left > 0; --left) {
      const Kinds kinds = left == failing || dice_.chance(0.08) ? kFailures
                          : dice_.chance(0.15)
                              ? dice_.one_of({kCreations, kEffects, kEffects})
                              : dice_.one_of({kViews, kViews, kComputations, kComputations,
                                              kChanges, kChanges, kTraining});
      const Slots targets = {kV0, kV1, kV2, kV2, kV2, kV3, kV3, kV3, kV4, kV4, kV4, kM2, kM3};
      if (!add(program.body, kinds, targets, kOfTheBody)) continue;
      if (dice_.chance(nested ? 0.4 : 0.1)) nested = !nested;
      program.body.back().nested = nested;
    }
    program.returned = latest_;
  }

  // Gives up if nothing that it tries fits.
  bool add(std::vector<Statement>& statements, Kinds kinds, Slots targets, Slots operands) {
    Kind kind = kinds.begin()[0];
    for (int attempt = 0; attempt < 60; ++attempt) {
      // Several attempts for each kind, or those that fit anything would crowd out the others.
      if (attempt % 15 == 0) kind = dice_.pick(kinds);
      const bool chained = std::ranges::count(operands, latest_) != 0 && dice_.chance(0.5);
      const Statement statement{.kind = kind,
                                .target = dice_.pick(targets),
                                .a = chained ? latest_ : dice_.pick(operands),
                                .b = dice_.pick(operands),
                                .seed = static_cast<std::uint32_t>(dice_.bits()),
                                .no_grad = kind == Descend || dice_.chance(0.15),
                                .caught = dice_.chance(0.3)};
      if (kind < Throw && (rarely_wanted(statement) || !take_step(state_, statement, 0))) continue;
      statements.push_back(statement);
      if (assigns(kind)) latest_ = statement.target;
      return true;
    }
    return false;
  }

  // Most writes should be ones that Weft allows.
  bool rarely_wanted(const Statement& statement) {
    const model::Array& target = state_.slots[statement.a];
    return std::ranges::count(kChanges, statement.kind) != 0 && target.defined() &&
           (target.repeats || (target.history->leaf && !statement.no_grad)) && dice_.chance(0.9);
  }

  Dice dice_;
  ModelState state_;
  Slot latest_ = kM0;
};

}  // namespace

Program random_program(std::uint32_t seed) { return Writer(seed).write(); }

}  // namespace weft::test
