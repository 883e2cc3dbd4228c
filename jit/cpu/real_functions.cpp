// The functions of reals that Arithmetic writes out, in the place of a library's.
#include <llvm/IR/IntrinsicsX86.h>

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "jit/cpu/arithmetic.h"
#include "jit/cpu/branch.h"

namespace weft::cpu {
namespace {

using llvm::Value;

// exp(r), for r within ln 2 / 2 of 0.
constexpr std::array kExpSeries = {1.00000000F,   1.00000000F,    0.499999940F,  0.166665211F,
                                   0.0416682698F, 0.00836868025F, 0.00138204289F};
constexpr std::array kLn2 = {0.693147182F, -1.90465421e-09F};  // Their sum is ln 2.
constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.

Value* real_like(Value* other, float value) {
  return llvm::ConstantFP::get(other->getType(), value);
}

// erf(i / 8 + t) = high + low + t + t * slope(t), for |t| <= 1 / 16. Taking t out of the series
// keeps the relative error small near 0.
struct ErrorFunctionPieces {
  static constexpr int kCount = 32;
  static constexpr float kPerUnit = 8;
  static constexpr float kEnd = 3.93F;  // From there on it rounds to 1.
  using Table = std::array<float, kCount>;

  // The derivatives of erf are Hermite polynomials times a Gaussian.
  ErrorFunctionPieces() {
    for (int i = 0; i < kCount; ++i) {
      const double x = i / double{kPerUnit};
      high[i] = static_cast<float>(std::erf(x));
      low[i] = static_cast<float>(std::erf(x) - high[i]);
      double factor = 2 * std::numbers::inv_sqrtpi * std::exp(-x * x);
      for (unsigned n = 0; n < slope.size(); ++n, factor /= -(n + 1.0))
        slope[n][i] = static_cast<float>(factor * std::hermite(n, x) - (n == 0 ? 1 : 0));
    }
  }

  Table high{};
  Table low{};
  std::array<Table, 5> slope{};
};

}  // namespace

// While the quotient is small, a fused multiply-add gives the remainder exactly, or one divisor
// less if the quotient was rounded up. The rest go to the C library's fmod, lane by lane: SLEEF's
// is undefined for huge quotients.
Value* Arithmetic::real_remainder(Value* a, Value* b) const {
  const auto from_library = [&] { return ir_.CreateFRem(a, b); };
  if (!a->getType()->isVectorTy() || processor_.vector_bytes < 32) return from_library();
  Value* size = ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, a);
  Value* unit = ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, b);
  Value* times = ir_.CreateUnaryIntrinsic(llvm::Intrinsic::floor, ir_.CreateFDiv(size, unit));
  Value* rest = multiply_add(ir_.CreateFNeg(times), unit, size);
  const float most = a->getType()->getScalarType()->isFloatTy() ? 0x1p22F : 0x1p51F;
  Value* is_hard =
      ir_.CreateOr(ir_.CreateFCmpUGE(times, real_like(a, most)), ir_.CreateFCmpUNO(rest, rest));
  return branch(ir_, ir_.CreateOrReduce(is_hard), from_library, [&] {
    Value* is_under = ir_.CreateFCmpOLT(rest, real_like(a, 0));
    return copy_sign(ir_.CreateSelect(is_under, ir_.CreateFAdd(rest, unit), rest), a);
  });
}

// On the bits. LLVM's own looks through conversions of the sign, and may then round a float64 to
// float16 by a call that generated code cannot make.
Value* Arithmetic::copy_sign(Value* magnitude, Value* sign) const {
  llvm::Type* type = magnitude->getType();
  const unsigned width = type->getScalarSizeInBits();
  llvm::Type* bits = type->getWithNewType(ir_.getIntNTy(width));
  const llvm::APInt sign_bit = llvm::APInt::getSignMask(width);
  return ir_.CreateBitCast(
      ir_.CreateOr(ir_.CreateAnd(ir_.CreateBitCast(magnitude, bits), ~sign_bit),
                   ir_.CreateAnd(ir_.CreateBitCast(sign, bits), sign_bit)),
      type);
}

Value* Arithmetic::multiply_add(Value* a, Value* b, Value* c) const {
  return ir_.CreateIntrinsic(llvm::Intrinsic::fma, {a->getType()}, {a, b, c});
}

Value* Arithmetic::polynomial(std::span<const float> coefficients, Value* x) const {
  Value* sum = real_like(x, coefficients.back());
  for (std::size_t i = coefficients.size() - 1; i-- > 0;) {
    sum = multiply_add(sum, x, real_like(x, coefficients[i]));
  }
  return sum;
}

// 2^n * exp(r), where r = x - n ln 2 is within ln 2 / 2 of 0.
Value* Arithmetic::exponential(Value* x, int lanes) const {
  const auto real = [&](float value) { return real_like(x, value); };

  // What underflows is not computed, since some processors are slow at it and masks give much.
  Value* vanishes = ir_.CreateFCmpOLT(x, real(-104));
  x = ir_.CreateSelect(vanishes, real(0), x);
  x = ir_.CreateSelect(ir_.CreateFCmpOLT(real(89), x), real(89), x);
  Value* rounded = multiply_add(x, real(std::numbers::log2e_v<float>), real(kRounder));
  Value* n = ir_.CreateFSub(rounded, real(kRounder));
  for (const float part : kLn2) x = multiply_add(n, real(-part), x);

  // 2^n itself may be out of range, so it is two factors.
  Value* exponents = ir_.CreateAdd(as_words(rounded, lanes), word(2 * 127, lanes));
  Value* first = ir_.CreateShl(ir_.CreateLShr(exponents, 1), 23);
  Value* second = ir_.CreateSub(ir_.CreateShl(exponents, 23), first);
  Value* result = ir_.CreateFMul(polynomial(kExpSeries, x), as_floats(first, lanes));
  return ir_.CreateSelect(vanishes, real(0), ir_.CreateFMul(result, as_floats(second, lanes)));
}

// The same with one factor, and without the tail of ln 2, which costs 2e-7 at the range's ends.
Value* Arithmetic::quick_exponential(Value* x, int lanes) const {
  constexpr float kBiasedRounder = kRounder + 127;
  const auto real = [&](float value) { return real_like(x, value); };

  Value* vanishes = ir_.CreateFCmpOLT(x, real(-86));
  Value* rounded = multiply_add(x, real(std::numbers::log2e_v<float>), real(kBiasedRounder));
  Value* n = ir_.CreateFSub(rounded, real(kBiasedRounder));
  Value* rest = ir_.CreateSelect(vanishes, real(0), multiply_add(n, real(-kLn2[0]), x));
  Value* power =
      ir_.CreateSelect(vanishes, word(0, lanes), ir_.CreateShl(as_words(rounded, lanes), 23));
  return ir_.CreateFMul(polynomial(kExpSeries, rest), as_floats(power, lanes));
}

// One instruction picks each lane's coefficient from two registers, so short polynomials over many
// pieces take half as long as long ones over two.
Value* Arithmetic::piecewise_error_function(Value* x) const {
  using Pieces = ErrorFunctionPieces;
  static const Pieces pieces;
  const auto real = [&](float value) { return real_like(x, value); };
  Value* size = ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  size = ir_.CreateSelect(ir_.CreateFCmpOLT(real(Pieces::kEnd), size), real(Pieces::kEnd), size);
  constexpr float kPieceRounder = kRounder / Pieces::kPerUnit;
  Value* rounded = ir_.CreateFAdd(size, real(kPieceRounder));
  Value* t = ir_.CreateFSub(size, ir_.CreateFSub(rounded, real(kPieceRounder)));
  const auto pick = [&](const Pieces::Table& table) {
    const auto half = [&](std::size_t first) {
      return llvm::ConstantDataVector::get(ir_.getContext(),
                                           llvm::ArrayRef(&table[first], table.size() / 2));
    };
    return ir_.CreateIntrinsic(
        llvm::Intrinsic::x86_avx512_vpermi2var_ps_512,
        {half(0), as_words(rounded, Pieces::kCount / 2), half(table.size() / 2)});
  };
  Value* sum = pick(pieces.slope.back());
  for (std::size_t n = pieces.slope.size() - 1; n-- > 0;)
    sum = multiply_add(sum, t, pick(pieces.slope[n]));
  sum = ir_.CreateFAdd(multiply_add(sum, t, pick(pieces.low)), t);
  return copy_sign(ir_.CreateFAdd(pick(pieces.high), sum), x);
}

Value* Arithmetic::error_function(Value* x) const {
  // erf(x) / x - 1 up to 1, in powers of x * x.
  static constexpr std::array kNear = {0.128379166F,   -0.37612626F,  0.112835787F,
                                       -0.0268533472F, 0.0051871622F, -0.00079978531F,
                                       7.80690316e-05F};
  // erfc(x) from there until erf(x) rounds to 1, in powers of x - kCentre.
  static constexpr std::array kFar = {
      0.00146271114F,  -0.00714236684F,  0.0160705205F,   -0.02172371F,    0.0190805327F,
      -0.0106617371F,  0.00291481707F,   0.000678283686F, -0.00101851078F, 0.000363147788F,
      3.00563934e-05F, -6.43985768e-05F, 1.30072331e-05F, 3.00213469e-06F, -1.04694084e-06F};
  constexpr float kCentre = 2.25F;
  constexpr float kEnd = 3.9375F;
  const auto real = [&](float value) { return real_like(x, value); };

  Value* size = ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  Value* near = multiply_add(size, polynomial(kNear, ir_.CreateFMul(x, x)), size);
  Value* far = ir_.CreateFSub(real(1), polynomial(kFar, ir_.CreateFSub(size, real(kCentre))));
  far = ir_.CreateSelect(ir_.CreateFCmpOGE(size, real(kEnd)), real(1), far);
  return copy_sign(ir_.CreateSelect(ir_.CreateFCmpOLT(size, real(1)), near, far), x);
}

Value* Arithmetic::hyperbolic_tangent(Value* x, int lanes) const {
  // (tanh(x) - x) / x^3 up to 1, in powers of x * x.
  static constexpr std::array kNear = {-0.333332956F,   0.133323446F,    -0.0538798012F,
                                       0.0214866567F,   -0.00794610474F, 0.00230136327F,
                                       -0.000358451594F};
  const auto real = [&](float value) { return real_like(x, value); };
  Value* size = ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  size = ir_.CreateSelect(ir_.CreateFCmpOGT(size, real(10)), real(10), size);  // It is 1 there.
  Value* square = ir_.CreateFMul(size, size);
  Value* near = multiply_add(ir_.CreateFMul(size, square), polynomial(kNear, square), size);
  Value* growth = quick_exponential(ir_.CreateFAdd(size, size), lanes);
  Value* far = ir_.CreateFSub(real(1), ir_.CreateFDiv(real(2), ir_.CreateFAdd(growth, real(1))));
  return copy_sign(ir_.CreateSelect(ir_.CreateFCmpOLT(size, real(1)), near, far), x);
}

// n ln 2 + log(1 + f), where 1 + f is within a factor of sqrt(2) of 1.
Value* Arithmetic::logarithm(Value* x, int lanes, bool plus_one) const {
  // (log(1 + f) - f + f^2 / 2) / f^3.
  static constexpr std::array kSeries = {0.333333313F, -0.250008196F, 0.200012267F, -0.166233569F,
                                         0.142017573F, -0.13160184F,  0.127615824F, -0.0763449967F};
  // The first has so few bits that its multiples are exact.
  static constexpr std::array kShortLn2 = {0.693145752F, 1.42860677e-06F};
  constexpr std::uint32_t kRootOfHalf = 0x3F3504F3;
  using Limits = std::numeric_limits<float>;
  const auto real = [&](float value) { return real_like(x, value); };

  Value* whole = plus_one ? ir_.CreateFAdd(x, real(1)) : x;
  Value* is_subnormal = plus_one ? ir_.getFalse() : ir_.CreateFCmpOLT(x, real(Limits::min()));
  Value* bits =
      as_words(ir_.CreateSelect(is_subnormal, ir_.CreateFMul(x, real(0x1p23F)), whole), lanes);
  Value* exponent = ir_.CreateAShr(ir_.CreateSub(bits, word(kRootOfHalf, lanes)), 23);
  Value* f =
      ir_.CreateFSub(as_floats(ir_.CreateSub(bits, ir_.CreateShl(exponent, 23)), lanes), real(1));
  Value* n = ir_.CreateSIToFP(exponent, x->getType());
  n = ir_.CreateSelect(is_subnormal, ir_.CreateFSub(n, real(23)), n);

  Value* small = ir_.CreateFMul(n, real(kShortLn2[1]));
  if (plus_one) {
    // What adding 1 has lost.
    Value* lost = ir_.CreateFDiv(ir_.CreateFSub(x, ir_.CreateFSub(whole, real(1))), whole);
    Value* is_near = ir_.CreateIsNull(exponent);
    small = ir_.CreateSelect(is_near, small, ir_.CreateFAdd(small, lost));
    f = ir_.CreateSelect(is_near, x, f);
  }
  Value* curvature = multiply_add(f, polynomial(kSeries, f), real(-0.5F));
  Value* rest = ir_.CreateFAdd(multiply_add(ir_.CreateFMul(f, f), curvature, small), f);
  Value* result = multiply_add(n, real(kShortLn2[0]), rest);

  if (plus_one) result = copy_sign(result, x);
  Value* at_edge = ir_.CreateSelect(ir_.CreateFCmpOEQ(whole, real(0)), real(-Limits::infinity()),
                                    real(Limits::quiet_NaN()));
  result = ir_.CreateSelect(ir_.CreateFCmpOGT(whole, real(0)), result, at_edge);
  return ir_.CreateSelect(ir_.CreateFCmpOEQ(whole, real(Limits::infinity())), whole, result);
}

}  // namespace weft::cpu
