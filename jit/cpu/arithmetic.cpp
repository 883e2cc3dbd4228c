#include "jit/cpu/arithmetic.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <llvm/IR/PatternMatch.h>
#include <limits>

#include "jit/cpu/branch.h"
#include "jit/cpu/math_library.h"
#include "runtime/base/check.h"

namespace weft::cpu {
namespace {

using llvm::Value;
using loop::Opcode;

// float32 bit patterns, for float16 conversions.
constexpr std::uint32_t kInfinity = 0x7F800000;
constexpr std::uint32_t kRebias = (127 - 15) << 23;
constexpr std::uint32_t kSmallestNormalHalf = (127 - 14) << 23;
constexpr std::uint32_t kOverflowsHalf = (127 + 16) << 23;
// 0.5, whose last place is worth 2^-24, as is that of a subnormal float16.
constexpr std::uint32_t kSubnormalScale = (127 - 1) << 23;

bool is_signed(DType dtype) { return dtype != DType::Bool && dtype != DType::UInt8; }

}  // namespace

llvm::Type* Arithmetic::type_of(loop::Type type) const {
  llvm::Type* element = ir_.getIntNTy(8 * static_cast<unsigned>(element_size(type.dtype)));
  if (type.dtype == DType::Bool) element = ir_.getInt1Ty();
  if (type.dtype == DType::Float32) element = ir_.getFloatTy();
  if (type.dtype == DType::Float64) element = ir_.getDoubleTy();
  return type.lanes == 1 ? element : llvm::FixedVectorType::get(element, type.lanes);
}

Value* Arithmetic::convert(Value* x, loop::Type from, DType to) const {
  if (from.dtype == to) return x;
  const int lanes = from.lanes;
  const loop::Type single{DType::Float32, lanes};
  if (from.dtype == DType::Float16) return convert(widen_float16(x, lanes), single, to);
  if (from.dtype == DType::BFloat16) return convert(widen_bfloat16(x, lanes), single, to);
  if (to == DType::Float16) return narrow_to_float16(convert(x, from, DType::Float32), lanes);
  if (to == DType::BFloat16) return narrow_to_bfloat16(convert(x, from, DType::Float32), lanes);

  llvm::Type* result = type_of({to, lanes});
  if (is_floating_point(from.dtype)) {
    if (to == DType::Bool) return ir_.CreateFCmpUNE(x, llvm::Constant::getNullValue(x->getType()));
    if (is_floating_point(to)) return ir_.CreateFPCast(x, result);
    return ir_.CreateTrunc(saturate_to_int64(x, lanes), result);
  }
  if (to == DType::Bool) return ir_.CreateIsNotNull(x);
  if (!is_floating_point(to)) return ir_.CreateIntCast(x, result, is_signed(from.dtype));
  return is_signed(from.dtype) ? ir_.CreateSIToFP(x, result) : ir_.CreateUIToFP(x, result);
}

Value* Arithmetic::apply(Opcode opcode, loop::Type type, std::span<Value* const> operands) const {
  WEFT_ASSERT(!is_half(type.dtype));
  if (is_floating_point(type.dtype)) return apply_real(opcode, type, operands);
  return apply_integer(opcode, type.dtype, operands.front(), operands.back());
}

Value* Arithmetic::select(Value* condition, Value* a, Value* b) const {
  const auto is_wide = [&](Value* x) { return wide_.contains(x) || llvm::isa<llvm::Constant>(x); };
  if (!(wide_.contains(a) || wide_.contains(b)) || !is_wide(a) || !is_wide(b)) {
    Value* chosen = ir_.CreateSelect(condition, a, b);
    if (a->getType()->getScalarType()->isFloatTy() && is_bfloat16(a) && is_bfloat16(b))
      widened_.insert(chosen);
    return chosen;
  }
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(a->getType());
  const int lanes = vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
  return upper_halves(ir_.CreateSelect(condition, as_words(widen_bfloat16(a, lanes), lanes),
                                       as_words(widen_bfloat16(b, lanes), lanes)));
}

// A maximum with a constant asks whether "c < x, or x is NaN", which is one comparison.
Value* Arithmetic::either(Value* a, Value* b) const {
  const auto* order = llvm::dyn_cast<llvm::FCmpInst>(a);
  const auto* nan = llvm::dyn_cast<llvm::FCmpInst>(b);
  if (order != nullptr && nan != nullptr && nan->getPredicate() == llvm::CmpInst::FCMP_UNE &&
      nan->getOperand(0) == nan->getOperand(1)) {
    for (const unsigned side : {0U, 1U}) {
      const auto* other = llvm::dyn_cast<llvm::Constant>(order->getOperand(1 - side));
      if (order->getOperand(side) == nan->getOperand(0) && other != nullptr &&
          (other->isZeroValue() || other->isFiniteNonZeroFP())) {
        return ir_.CreateFCmp(order->getUnorderedPredicate(), order->getOperand(0),
                              order->getOperand(1));
      }
    }
  }
  return ir_.CreateOr(a, b);
}

Value* Arithmetic::dot_pairs(Value* sums, Value* a, Value* b) const {
  llvm::Type* halves = b->getType()->getWithNewType(ir_.getBFloatTy());
  if (a->getType() != b->getType())
    a = ir_.CreateVectorSplat(processor_.float_lanes(), ir_.CreateBitCast(a, ir_.getInt32Ty()));
  return ir_.CreateIntrinsic(llvm::Intrinsic::x86_avx512bf16_dpbf16ps_512,
                             {sums, ir_.CreateBitCast(b, halves), ir_.CreateBitCast(a, halves)});
}

Value* Arithmetic::apply_real(Opcode opcode, loop::Type type,
                              std::span<Value* const> operands) const {
  Value* a = operands.front();
  Value* b = operands.back();
  switch (opcode) {
    case Opcode::Neg: return ir_.CreateFNeg(a);
    case Opcode::Abs: return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, a);
    case Opcode::Sqrt: return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, a);
    case Opcode::Floor: return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::floor, a);
    case Opcode::Add: return ir_.CreateFAdd(a, b);
    case Opcode::Sub: return ir_.CreateFSub(a, b);
    case Opcode::Mul: return ir_.CreateFMul(a, b);
    case Opcode::Div: return ir_.CreateFDiv(a, b);
    case Opcode::Rem: return real_remainder(a, b);
    case Opcode::CopySign: return copy_sign(a, b);
    case Opcode::QuickExp: return quick_exponential(a, type.lanes);
    case Opcode::Equal: return ir_.CreateFCmpOEQ(a, b);
    case Opcode::NotEqual: return ir_.CreateFCmpUNE(a, b);
    case Opcode::Less: return ir_.CreateFCmpOLT(a, b);
    case Opcode::LessEqual: return ir_.CreateFCmpOLE(a, b);
    default: break;
  }
  // Softmax, GELU and losses spend most of their time in these, of which SLEEF's take several times
  // as long as memory does. Ours are minimax fits, and as accurate if the processor has FMA.
  if (type.dtype == DType::Float32 && processor_.vector_bytes >= 32) {
    if (opcode == Opcode::Exp) return exponential(a, type.lanes);
    if (opcode == Opcode::Erf && processor_.vector_bytes == 64)
      return by_registers(type, operands, [&](auto x) { return piecewise_error_function(x[0]); });
    if (opcode == Opcode::Erf) return error_function(a);
    if (opcode == Opcode::Tanh) return hyperbolic_tangent(a, type.lanes);
    if (opcode == Opcode::Log || opcode == Opcode::Log1p) {
      return logarithm(a, type.lanes, /*plus_one=*/opcode == Opcode::Log1p);
    }
  }
  return call_library(opcode, type, operands);
}

// There is no vector instruction for this, but a float64 quotient of 32-bit integers truncates to
// the right one. LLVM turns a constant divisor into a product, for vectors only of up to 32 bits.
Value* Arithmetic::quotient(Value* a, Value* b, bool sign) const {
  llvm::Type* type = a->getType();
  const auto directly = [&] { return sign ? ir_.CreateSDiv(a, b) : ir_.CreateUDiv(a, b); };
  const bool is_wide = type->getScalarSizeInBits() == 64;
  if (!type->isVectorTy() || (!is_wide && llvm::isa<llvm::Constant>(b))) return directly();

  llvm::Type* words = type->getWithNewBitWidth(32);
  const auto through_reals = [&] {
    const auto real = [&](Value* x) {
      return ir_.CreateSIToFP(ir_.CreateIntCast(x, words, sign),
                              type->getWithNewType(ir_.getDoubleTy()));
    };
    return ir_.CreateIntCast(ir_.CreateFPToSI(ir_.CreateFDiv(real(a), real(b)), words), type, true);
  };
  if (!is_wide) return through_reals();
  // Whether all are from 0 to 2^31 - 1, as indices are.
  Value* large = ir_.CreateICmpUGE(ir_.CreateOr(a, b), llvm::ConstantInt::get(type, 1U << 31));
  return branch(ir_, ir_.CreateOrReduce(large), directly, through_reals);
}

Value* Arithmetic::apply_integer(Opcode opcode, DType dtype, Value* a, Value* b) const {
  const bool sign = is_signed(dtype);
  switch (opcode) {
    case Opcode::Neg: return ir_.CreateNeg(a);
    case Opcode::Abs:
      return sign ? ir_.CreateBinaryIntrinsic(llvm::Intrinsic::abs, a, ir_.getFalse()) : a;
    case Opcode::Not: return ir_.CreateNot(a);
    case Opcode::Add: return ir_.CreateAdd(a, b);
    case Opcode::Sub: return ir_.CreateSub(a, b);
    case Opcode::Mul: return ir_.CreateMul(a, b);
    case Opcode::Div: return quotient(a, b, sign);
    case Opcode::Rem: return ir_.CreateSub(a, ir_.CreateMul(quotient(a, b, sign), b));
    case Opcode::IndexDiv: return quotient(a, b, false);
    case Opcode::IndexRem: return ir_.CreateSub(a, ir_.CreateMul(quotient(a, b, false), b));
    case Opcode::And: return ir_.CreateAnd(a, b);
    case Opcode::Or: return either(a, b);
    case Opcode::Xor: return ir_.CreateXor(a, b);
    case Opcode::ShiftLeft: return ir_.CreateShl(a, b);
    case Opcode::ShiftRight: return ir_.CreateLShr(a, b);
    case Opcode::ShiftRightSigned: return ir_.CreateAShr(a, b);
    case Opcode::Equal: return ir_.CreateICmpEQ(a, b);
    case Opcode::NotEqual: return ir_.CreateICmpNE(a, b);
    case Opcode::Less: return sign ? ir_.CreateICmpSLT(a, b) : ir_.CreateICmpULT(a, b);
    case Opcode::LessEqual: return sign ? ir_.CreateICmpSLE(a, b) : ir_.CreateICmpULE(a, b);
    default: fail_internal(format_text("opcode {} is not defined on {}", int(opcode), dtype));
  }
}

Value* Arithmetic::call_library(Opcode opcode, loop::Type type,
                                std::span<Value* const> operands) const {
  const int width = processor_.vector_bytes / static_cast<int>(element_size(type.dtype));
  llvm::Type* whole = type_of({type.dtype, width});
  const llvm::SmallVector<llvm::Type*, 2> parameters(operands.size(), whole);
  llvm::FunctionCallee callee = ir_.GetInsertBlock()->getModule()->getOrInsertFunction(
      vector_function(opcode, type.dtype, processor_.vector_bytes),
      llvm::FunctionType::get(whole, parameters, /*isVarArg=*/false));
  auto* function = llvm::cast<llvm::Function>(callee.getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  return by_registers(type, operands,
                      [&](auto arguments) { return ir_.CreateCall(callee, arguments); });
}

// Always applies the function to a whole register, so that an element's result does not depend on
// how the kernel around it was vectorised. Spare lanes repeat the others.
Value* Arithmetic::by_registers(loop::Type type, std::span<Value* const> operands,
                                llvm::function_ref<Value*(llvm::ArrayRef<Value*>)> apply_to) const {
  const int width = processor_.vector_bytes / static_cast<int>(element_size(type.dtype));

  llvm::SmallVector<Value*> pieces;
  for (int first = 0; first < type.lanes; first += width) {
    llvm::SmallVector<int, 16> lanes;
    for (int lane = 0; lane < width; ++lane) lanes.push_back((first + lane) % type.lanes);
    llvm::SmallVector<Value*, 2> arguments;
    for (Value* operand : operands) {
      arguments.push_back(type.lanes == 1 ? ir_.CreateVectorSplat(width, operand)
                                          : ir_.CreateShuffleVector(operand, lanes));
    }
    pieces.push_back(apply_to(arguments));
  }
  if (pieces.size() > 1) return llvm::concatenateVectors(ir_, pieces);
  if (type.lanes == 1) return ir_.CreateExtractElement(pieces[0], std::uint64_t{0});
  return ir_.CreateShuffleVector(pieces[0], llvm::createSequentialMask(0, type.lanes, 0));
}

// As llvm.fptosi.sat, which x86 would do lane by lane.
Value* Arithmetic::saturate_to_int64(Value* real, int lanes) const {
  using Limits = std::numeric_limits<std::int64_t>;
  llvm::Type* type = type_of({DType::Int64, lanes});
  const auto bound = [&](double value) { return llvm::ConstantFP::get(real->getType(), value); };
  const auto integer = [&](std::int64_t value) {
    return llvm::ConstantInt::getSigned(type, value);
  };
  Value* result = ir_.CreateFreeze(ir_.CreateFPToSI(real, type));
  result = ir_.CreateSelect(ir_.CreateFCmpOGE(real, bound(0x1p63)), integer(Limits::max()), result);
  result =
      ir_.CreateSelect(ir_.CreateFCmpOLT(real, bound(-0x1p63)), integer(Limits::min()), result);
  return ir_.CreateSelect(ir_.CreateFCmpUNO(real, real), integer(0), result);
}

Value* Arithmetic::widen_float16(Value* half, int lanes) const {
  if (processor_.converts_float16) {
    Value* typed = ir_.CreateBitCast(half, half->getType()->getWithNewType(ir_.getHalfTy()));
    return ir_.CreateFPExt(typed, type_of({DType::Float32, lanes}));
  }
  Value* bits = ir_.CreateZExt(half, type_of({DType::Int32, lanes}));
  Value* sign = ir_.CreateShl(ir_.CreateAnd(bits, 0x8000), 16);
  Value* magnitude = ir_.CreateAnd(bits, 0x7FFF);
  Value* shifted = ir_.CreateShl(magnitude, 13);
  Value* normal = ir_.CreateAdd(shifted, word(kRebias, lanes));
  Value* special = ir_.CreateOr(shifted, kInfinity);
  Value* subnormal = ir_.CreateFSub(as_floats(ir_.CreateOr(magnitude, kSubnormalScale), lanes),
                                    as_floats(word(kSubnormalScale, lanes), lanes));
  Value* result =
      ir_.CreateSelect(ir_.CreateICmpSLT(magnitude, word(0x7C00, lanes)), normal, special);
  result = ir_.CreateSelect(ir_.CreateICmpSLT(magnitude, word(0x400, lanes)),
                            as_words(subnormal, lanes), result);
  return as_floats(ir_.CreateOr(result, sign), lanes);
}

Value* Arithmetic::narrow_to_float16(Value* real, int lanes) const {
  llvm::Type* type = type_of({DType::Float16, lanes});
  if (processor_.converts_float16) {
    return ir_.CreateBitCast(ir_.CreateFPTrunc(real, type->getWithNewType(ir_.getHalfTy())), type);
  }
  Value* bits = as_words(real, lanes);
  Value* sign = ir_.CreateAnd(ir_.CreateLShr(bits, 16), 0x8000);
  Value* magnitude = ir_.CreateAnd(bits, 0x7FFFFFFF);
  const auto below = [&](std::uint32_t bound) {
    return ir_.CreateICmpSLT(magnitude, word(bound, lanes));
  };
  // Adding just under half of the last place, and 1 if that place is odd, rounds ties to even.
  Value* odd = ir_.CreateAnd(ir_.CreateLShr(magnitude, 13), 1);
  Value* rounded = ir_.CreateAdd(ir_.CreateAdd(magnitude, word(0xFFF - kRebias, lanes)), odd);
  Value* aligned =
      ir_.CreateFAdd(as_floats(magnitude, lanes), as_floats(word(kSubnormalScale, lanes), lanes));
  Value* subnormal = ir_.CreateSub(as_words(aligned, lanes), word(kSubnormalScale, lanes));
  Value* result = ir_.CreateSelect(below(kInfinity + 1), word(0x7C00, lanes), word(0x7E00, lanes));
  result = ir_.CreateSelect(below(kOverflowsHalf), ir_.CreateLShr(rounded, 13), result);
  result = ir_.CreateSelect(below(kSmallestNormalHalf), subnormal, result);
  return ir_.CreateTrunc(ir_.CreateOr(result, sign), type);
}

Value* Arithmetic::widen_bfloat16(Value* half, int lanes) const {
  Value* words = wide_.lookup(half);
  if (words == nullptr)
    words = ir_.CreateShl(ir_.CreateZExt(half, type_of({DType::Int32, lanes})), 16);
  Value* real = as_floats(words, lanes);
  widened_.insert(real);
  return real;
}

// Whether a float32 is known to need no rounding, as when a clamp chooses between such values.
bool Arithmetic::is_bfloat16(Value* real) const {
  const llvm::APFloat* constant = nullptr;
  if (llvm::PatternMatch::match(real, llvm::PatternMatch::m_APFloat(constant)))
    return (constant->bitcastToAPInt().getZExtValue() & 0xFFFF) == 0;
  return widened_.contains(real);
}

// The instruction that some processors have flushes subnormals to zero. So do their products, so it
// serves inside one, and integers do elsewhere.
Value* Arithmetic::narrow_to_bfloat16(Value* real, int lanes) const {
  const bool in_product = ir_.getFastMathFlags().allowContract();
  if (in_product && processor_.multiplies_bfloat16 && lanes == processor_.float_lanes()) {
    return ir_.CreateBitCast(
        ir_.CreateIntrinsic(llvm::Intrinsic::x86_avx512bf16_cvtneps2bf16_512, {real}),
        type_of({DType::BFloat16, lanes}));
  }
  Value* bits = as_words(real, lanes);
  if (is_bfloat16(real)) return upper_halves(bits);
  const auto plus = [&](std::uint32_t half) { return ir_.CreateAdd(bits, word(half, lanes)); };
  // Ties go to even. With mask registers, choosing takes one instruction less than adding.
  Value* raised = processor_.vector_bytes == 64
                      ? ir_.CreateSelect(ir_.CreateIsNotNull(ir_.CreateAnd(bits, 0x10000)),
                                         plus(0x8000), plus(0x7FFF))
                      : ir_.CreateAdd(plus(0x7FFF), ir_.CreateAnd(ir_.CreateLShr(bits, 16), 1));
  return upper_halves(ir_.CreateSelect(ir_.CreateFCmpUNO(real, real), word(0x7FC00000, lanes),
                                       ir_.CreateAnd(raised, 0xFFFF0000)));
}

Value* Arithmetic::upper_halves(Value* words) const {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(words->getType());
  const unsigned lanes = vector == nullptr ? 1 : vector->getNumElements();
  Value* halves = nullptr;
  if (processor_.vector_bytes == 64 && lanes >= 16) {
    // One shuffle does for two registers.
    Value* both = ir_.CreateBitCast(words, llvm::FixedVectorType::get(ir_.getInt16Ty(), 2 * lanes));
    halves = ir_.CreateShuffleVector(both, llvm::createStrideMask(1, 2, lanes));
  } else {
    halves = ir_.CreateTrunc(ir_.CreateLShr(words, 16), words->getType()->getWithNewBitWidth(16));
  }
  // Constants are shared with those of other 16-bit types.
  if (!llvm::isa<llvm::Constant>(halves)) wide_[halves] = words;
  return halves;
}

llvm::Constant* Arithmetic::word(std::uint32_t value, int lanes) const {
  return llvm::ConstantInt::get(type_of({DType::Int32, lanes}), value);
}

Value* Arithmetic::as_words(Value* real, int lanes) const {
  return ir_.CreateBitCast(real, type_of({DType::Int32, lanes}));
}

Value* Arithmetic::as_floats(Value* words, int lanes) const {
  return ir_.CreateBitCast(words, type_of({DType::Float32, lanes}));
}

}  // namespace weft::cpu
