#include "jit/cpu/math_library.h"

#include <cmath>
#include <cstring>
#include <vector>

#include "runtime/check.h"

// SLEEF's functions with an error of at most 1 ulp.
// clang-format off
#define WEFT_SLEEF_WIDTHS(X, opcode, name)                                                 \
  X(opcode, Float32, 16, Sleef_##name##f4_u10sse2)     X(opcode, Float64, 16, Sleef_##name##d2_u10sse2) \
  X(opcode, Float32, 32, Sleef_##name##f8_u10avx2)     X(opcode, Float64, 32, Sleef_##name##d4_u10avx2) \
  X(opcode, Float32, 64, Sleef_##name##f16_u10avx512f) X(opcode, Float64, 64, Sleef_##name##d8_u10avx512f)
#define WEFT_SLEEF_FUNCTIONS(X)                                                                   \
  WEFT_SLEEF_WIDTHS(X, Exp, exp) WEFT_SLEEF_WIDTHS(X, Log, log) WEFT_SLEEF_WIDTHS(X, Log1p, log1p) \
  WEFT_SLEEF_WIDTHS(X, Sin, sin) WEFT_SLEEF_WIDTHS(X, Cos, cos) WEFT_SLEEF_WIDTHS(X, Tanh, tanh)   \
  WEFT_SLEEF_WIDTHS(X, Erf, erf) WEFT_SLEEF_WIDTHS(X, Pow, pow)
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
