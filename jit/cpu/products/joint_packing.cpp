#include "jit/cpu/products/joint_packing.h"

#include <algorithm>
#include <string>
#include <utility>

#include "runtime/base/arithmetic.h"
#include "runtime/memory/memory.h"

namespace weft::cpu {
namespace {

using kernels::ProductCall;
using kernels::ProductOperands;
using Calls = std::array<std::shared_ptr<const ProductCall>, 2>;

class JointlyPacked final : public ProductCall {
 public:
  JointlyPacked(Calls calls, std::size_t chosen) : calls_(std::move(calls)), chosen_(chosen) {
    const kernels::Packing first = calls_[0]->packing();
    const kernels::Packing second = calls_[1]->packing();
    offsets_ = {0, round_up(first.bytes, kBufferAlignment)};
    packing_ = {first.name + " and " + second.name, offsets_[1] + second.bytes};
  }

  std::string name() const override { return calls_[chosen_]->name(); }
  std::size_t workspace_bytes() const override {
    return std::max(calls_[0]->workspace_bytes(), calls_[1]->workspace_bytes());
  }
  kernels::BlockSupport block_support() const override { return calls_[chosen_]->block_support(); }
  kernels::Packing packing() const override { return packing_; }

  void run(const ProductOperands& operands) const override {
    ProductOperands its = operands;
    if (its.packed != nullptr)
      its.packed = static_cast<const std::byte*>(its.packed) + offsets_[chosen_];
    calls_[chosen_]->run(its);
  }

  void pack(const ProductOperands& operands) const override {
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      ProductOperands its = operands;
      its.out = static_cast<std::byte*>(its.out) + offsets_[i];
      calls_[i]->pack(its);
    }
  }

 private:
  Calls calls_;
  std::size_t chosen_;
  std::array<std::size_t, 2> offsets_{};
  kernels::Packing packing_;
};

}  // namespace

std::shared_ptr<const ProductCall> with_joint_packing(Calls calls, std::size_t chosen) {
  return std::make_shared<JointlyPacked>(std::move(calls), chosen);
}

}  // namespace weft::cpu
