// The loop IR's types and its operations on values, in LLVM IR.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <llvm/ADT/DenseSet.h>
#include <span>

#include "jit/cpu/processor.h"
#include "jit/loop/loop_ir.h"

namespace weft::cpu {

class Arithmetic {
 public:
  Arithmetic(llvm::IRBuilder<>& ir, const Processor& processor) : ir_(ir), processor_(processor) {}

  // A bool is an i1. A half is its bits in an i16, so LLVM never calls a library to convert one.
  llvm::Type* type_of(loop::Type type) const;

  llvm::Value* convert(llvm::Value* x, loop::Type from, DType to) const;

  // An opcode from Neg to LessEqual, on operands of `type`.
  llvm::Value* apply(loop::Opcode opcode, loop::Type type,
                     std::span<llvm::Value* const> operands) const;
  llvm::Value* select(llvm::Value* condition, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* dot_pairs(llvm::Value* sums, llvm::Value* a, llvm::Value* b) const;

 private:
  llvm::Value* apply_real(loop::Opcode opcode, loop::Type type,
                          std::span<llvm::Value* const> operands) const;
  llvm::Value* apply_integer(loop::Opcode opcode, DType dtype, llvm::Value* a,
                             llvm::Value* b) const;
  llvm::Value* quotient(llvm::Value* a, llvm::Value* b, bool sign) const;
  llvm::Value* either(llvm::Value* a, llvm::Value* b) const;
  llvm::Value* by_registers(
      loop::Type type, std::span<llvm::Value* const> operands,
      llvm::function_ref<llvm::Value*(llvm::ArrayRef<llvm::Value*>)> apply_to) const;
  llvm::Value* call_library(loop::Opcode opcode, loop::Type type,
                            std::span<llvm::Value* const> operands) const;

  // In real_functions.cpp.
  llvm::Value* real_remainder(llvm::Value* a, llvm::Value* b) const;
  llvm::Value* copy_sign(llvm::Value* magnitude, llvm::Value* sign) const;
  llvm::Value* multiply_add(llvm::Value* a, llvm::Value* b, llvm::Value* c) const;
  llvm::Value* polynomial(std::span<const float> coefficients, llvm::Value* x) const;
  llvm::Value* exponential(llvm::Value* x, int lanes) const;
  llvm::Value* quick_exponential(llvm::Value* x, int lanes) const;
  llvm::Value* error_function(llvm::Value* x) const;
  llvm::Value* piecewise_error_function(llvm::Value* x) const;  // Of one AVX-512 register.
  llvm::Value* hyperbolic_tangent(llvm::Value* x, int lanes) const;
  llvm::Value* logarithm(llvm::Value* x, int lanes, bool plus_one) const;

  llvm::Value* saturate_to_int64(llvm::Value* real, int lanes) const;
  llvm::Value* widen_float16(llvm::Value* half, int lanes) const;
  llvm::Value* narrow_to_float16(llvm::Value* real, int lanes) const;
  llvm::Value* widen_bfloat16(llvm::Value* half, int lanes) const;
  llvm::Value* narrow_to_bfloat16(llvm::Value* real, int lanes) const;
  bool is_bfloat16(llvm::Value* real) const;
  llvm::Value* upper_halves(llvm::Value* words) const;

  llvm::Constant* word(std::uint32_t value, int lanes) const;
  llvm::Value* as_words(llvm::Value* real, int lanes) const;
  llvm::Value* as_floats(llvm::Value* words, int lanes) const;

  llvm::IRBuilder<>& ir_;
  const Processor& processor_;
  // The words that a bfloat16 value was cut from, whose lower halves are 0. A chain of bfloat16
  // operations goes from those, and only what it stores is ever narrow.
  mutable llvm::DenseMap<llvm::Value*, llvm::Value*> wide_;
  // The float32 values that a bfloat16 holds exactly.
  mutable llvm::DenseSet<llvm::Value*> widened_;
};

}  // namespace weft::cpu
