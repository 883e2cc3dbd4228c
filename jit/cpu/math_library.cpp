#include "jit/cpu/math_library.h"

#include <cmath>
#include <cstring>
#include <vector>

#include "runtime/base/check.h"

// SLEEF's most accurate functions. `ulp` is the bound on the error, in tenths.
// clang-format off
#define WEFT_SLEEF(X, opcode, name, ulp)                       \
  X(opcode, Float32, 16, Sleef_##name##f4_u##ulp##sse2)        \
  X(opcode, Float64, 16, Sleef_##name##d2_u##ulp##sse2)        \
  X(opcode, Float32, 32, Sleef_##name##f8_u##ulp##avx2)        \
  X(opcode, Float64, 32, Sleef_##name##d4_u##ulp##avx2)        \
  X(opcode, Float32, 64, Sleef_##name##f16_u##ulp##avx512f)    \
  X(opcode, Float64, 64, Sleef_##name##d8_u##ulp##avx512f)
#define WEFT_SLEEF_FUNCTIONS(X)                                   \
  WEFT_SLEEF(X, Exp, exp, 10)     WEFT_SLEEF(X, Exp2, exp2, 10)   \
  WEFT_SLEEF(X, Expm1, expm1, 10) WEFT_SLEEF(X, Log, log, 10)     \
  WEFT_SLEEF(X, Log2, log2, 10)   WEFT_SLEEF(X, Log10, log10, 10) \
  WEFT_SLEEF(X, Log1p, log1p, 10) WEFT_SLEEF(X, Sin, sin, 10)     \
  WEFT_SLEEF(X, Cos, cos, 10)     WEFT_SLEEF(X, Tan, tan, 10)     \
  WEFT_SLEEF(X, Asin, asin, 10)   WEFT_SLEEF(X, Acos, acos, 10)   \
  WEFT_SLEEF(X, Tanh, tanh, 10)   WEFT_SLEEF(X, Erf, erf, 10)     \
  WEFT_SLEEF(X, Erfc, erfc, 15)   WEFT_SLEEF(X, Pow, pow, 10)     \
  WEFT_SLEEF(X, Atan2, atan2, 10) WEFT_SLEEF(X, Hypot, hypot, 05)
// clang-format on

// sleef.h declares only what the including file's own instruction set could call. This file calls
// none of them, and needs only their addresses.
#define WEFT_DECLARE(opcode, dtype, bytes, function) extern "C" void function();
WEFT_SLEEF_FUNCTIONS(WEFT_DECLARE)

namespace weft::cpu {
namespace {

struct VectorFunction {
  loop::Opcode opcode;
  DType dtype;
  int vector_bytes;
  Symbol symbol;
};

#define WEFT_ENTRY(opcode, dtype, bytes, function) \
  {loop::Opcode::opcode, DType::dtype, bytes, {#function, function}},
constexpr VectorFunction kVectorFunctions[] = {WEFT_SLEEF_FUNCTIONS(WEFT_ENTRY)};

template <typename Signature>
Symbol symbol(const char* name, Signature* function) {
  return {name, reinterpret_cast<void (*)()>(function)};
}

std::vector<Symbol> all_symbols() {
  // What LLVM itself calls where the processor has no instruction.
  std::vector<Symbol> symbols = {
      symbol<float(float)>("floorf", std::floor),
      symbol<double(double)>("floor", std::floor),
      symbol<float(float, float)>("fmodf", std::fmod),
      symbol<double(double, double)>("fmod", std::fmod),
      symbol("memcpy", std::memcpy),
      symbol("memset", std::memset),
  };
  for (const VectorFunction& function : kVectorFunctions) symbols.push_back(function.symbol);
  return symbols;
}

}  // namespace

std::span<const Symbol> library_symbols() {
  static const std::vector<Symbol> symbols = all_symbols();
  return symbols;
}

std::string_view vector_function(loop::Opcode opcode, DType dtype, int vector_bytes) {
  for (const VectorFunction& function : kVectorFunctions) {
    if (function.opcode == opcode && function.dtype == dtype &&
        function.vector_bytes == vector_bytes) {
      return function.symbol.name;
    }
  }
  fail_internal(format_text("no vector function for opcode {} on {}", int(opcode), dtype));
}

}  // namespace weft::cpu
