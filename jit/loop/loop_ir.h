// The loop IR: a kernel as structured code over scalars and explicit vectors, with every decision
// already made. An emitter translates it one instruction at a time, and optimises nothing.
//
// A launch runs the body once for each of its tasks, in any order. On a GPU a task is a block of
// `threads` threads; on the CPU `threads` is 1.
#pragma once

#include <weft/dtype.h>

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/hash.h"
#include "runtime/types/number.h"

namespace weft::loop {

// `lanes` is a power of two: up to 8 on a GPU, and on the CPU up to 64, which may span several
// registers. A bool is one byte, 0 or 1, in memory.
struct Type {
  DType dtype = DType::Float32;
  int lanes = 1;

  friend bool operator==(const Type&, const Type&) = default;
};

// The position of an instruction in Kernel::instructions, which also names its result. A result
// can be used later in its own block and in the blocks nested there.
using Id = std::int32_t;

// Operands have the result's lanes, unless noted. Half types are only loaded, stored, converted
// to and from float32, selected, splatted and extracted. Integers wrap. Real arithmetic is IEEE's:
// nothing is contracted or reassociated.
enum class Opcode : std::uint8_t {
  Literal,      // A scalar: `literal`, exact in the type, which is not a half type.
  Parameter,    // A scalar: the value of parameter `index`, which is not a pointer.
  Task,         // int32: which task this is.
  Thread,       // int32: which thread of the task this is. GPU only.
  Splat,        // (scalar)
  Ramp,         // (scalar integer): that, plus 0, 1, 2...
  Extract,      // (vector): the result's number of lanes, from lane `index` on.
  Interleave,   // (a, b), each with half the result's lanes, which take turns. CPU only.
  Reinterpret,  // (x): the same bits, as the result's type. CPU only.
  // (table of 16 lanes, int32 words that fill a register): each part of a word that is as wide as
  // an entry becomes the entry at its low 4 bits. Entries have 16 bits in AVX-512, and 8 in AVX2.
  LookUp,

  Convert,  // (x), as the `convert` primitive.
  Neg,
  Abs,
  Not,
  Exp,
  Exp2,
  Expm1,
  Log,
  Log2,
  Log10,
  Log1p,
  Sqrt,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Tanh,
  Erf,
  Erfc,
  Floor,
  Add,
  Sub,
  Mul,
  Div,       // Integers truncate. The divisor is never 0, and the quotient never overflows.
  Rem,       // Likewise; fmod on reals.
  IndexDiv,  // Integers that are not negative, so unsigned instructions serve.
  IndexRem,
  Pow,
  Atan2,
  Hypot,
  CopySign,
  And,
  Or,
  Xor,
  ShiftLeft,         // The count is less than the width.
  ShiftRight,        // Likewise; shifts zeros in.
  ShiftRightSigned,  // Likewise; shifts the sign in. CPU only.
  Equal,             // Comparisons give bool. Only NotEqual is true of a NaN.
  NotEqual,
  Less,
  LessEqual,
  Select,  // (condition, a, b)
  // (float32 sums, a: two bfloat16, b: two for each sum): adds to each sum the products of `a` with
  // its pair of `b`. `a` may have a pair for each sum too. Subnormal numbers count as 0. Only for a
  // CPU that has the instruction.
  DotPairs,
  // (float32 x, below 88): exp, in half the time. It is 0 where that would be subnormal, so that
  // nothing slows down on such a weight. Only for a CPU that has a fused multiply-add.
  QuickExp,

  // Memory. `index` is a pointer parameter, and offsets count its elements, as int32 or int64.
  // A scalar offset means consecutive elements, which on a GPU are aligned to their whole size (or
  // to 16 bytes, if that is less); a vector offset gives each lane its own. A lane whose mask is
  // false touches no memory, and loads an unspecified but harmless value. Masks occur only on the
  // CPU, and only on vectors.
  Load,      // (offset[, mask])
  Store,     // (offset, value[, mask])
  Stream,    // (scalar offset, value): a Store that goes past the caches. The elements are aligned
             // to their whole size, and the kernel never reads them. CPU only.
  Prefetch,  // (scalar offset): a hint to bring that line into the cache of level `literal`, 1 or
             // 2. Any address will do. CPU only.

  // Quicker forms of a Load or Store whose lanes are not consecutive. CPU only.
  LoadStrided,   // (scalar offset[, mask]): lanes `literal` apart, which is -1 or at least 2.
  StoreStrided,  // (scalar offset, value[, mask]): likewise.
  // (scalar offset, a vector of offsets from there, the buffer's elements[, mask]): from each lane
  // to the next, the offset rises by 0 to `literal`. The lanes that are masked off come last.
  LoadAscending,
  LoadNearby,  // The same operands, and any offsets. It is quick when they lie close together.
  // Transposes shared array `index`, whose rows have this instruction's type. CPU only.
  Transpose,

  Variable,  // (initial): declares a variable of that type.
  Read,      // (variable): its value at this point.
  Assign,    // (variable, value)

  For,  // (begin, end, step), scalar integers: runs `body` with this instruction's result at begin,
        // begin + step... while it is below end. `index` is how many iterations to unroll, or 0.
  If,   // (scalar condition): runs `body`. `index` is 1 if it nearly always does.

  // A shared array belongs to a task. On the CPU it is on the stack.
  SharedLoad,   // (scalar offset): consecutive elements of shared array `index`.
  SharedStore,  // (scalar offset, value)
  // GPU only. All threads of the task reach these together.
  Barrier,
  // (int32 group, int32 count): counts this task among the `count` of its group, and gives whether
  // it is the last. If so, it sees all that the others stored before. See kMaxArrivalGroups.
  Arrive,
  Shuffle,  // (value, scalar int32 lane): the value that this lane of the 32-thread warp holds.
};

// The device has a counter for each group, which all kernels share.
inline constexpr int kMaxArrivalGroups = 1024;

struct Instruction {
  Opcode opcode = Opcode::Literal;
  Type type;  // Of the result; for a store, of the value.
  std::vector<Id> operands;
  std::int32_t index = 0;
  Number literal;
  std::vector<Id> body;
};

// Each argument is one 64-bit word: an address, an int64, or the bits of a double. Two pointers of
// one launch never reach the same memory, unless neither is written.
struct Parameter {
  enum class Kind : std::uint8_t { ReadPointer, WritePointer, Value };

  Kind kind = Kind::Value;
  // A pointer's element type. A value's own type: int32, int64 or float64.
  DType dtype = DType::Int64;
  // An identifier, distinct within the kernel. Never a user's text.
  std::string name;
};

struct SharedArray {
  DType dtype = DType::Float32;
  std::int32_t size = 0;
};

struct Kernel {
  // An identifier that says what the kernel does, such as "reduce_columns". Not unique.
  std::string name;
  int threads = 1;
  // Too few tasks to fill a GPU, so it is no use saving registers to fit more of them at once.
  bool few_tasks = false;
  std::vector<Parameter> parameters;
  std::vector<SharedArray> shared_arrays;
  // May hold instructions that are in no block; those are not part of the kernel.
  std::vector<Instruction> instructions;
  std::vector<Id> body;
};

// A number as an argument.
std::uint64_t to_word(Number number);

// Equal for kernels that are the same code.
Hash hash_of(const Kernel& kernel);

std::string to_string(const Kernel& kernel);

}  // namespace weft::loop
