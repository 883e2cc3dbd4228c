#include "jit/cpu/vector_memory.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "jit/cpu/branch.h"

namespace weft::cpu {
namespace {

using llvm::Value;

// A window of this many registers takes two permutations and a blend.
constexpr int kMaxWindowRegisters = 4;
// Offsets have 32 bits only where every sum on the way to them is below this.
constexpr std::uint64_t kPastAnyEnd = std::uint64_t{1} << 30;

int lanes_in(llvm::Type* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector)->getNumElements());
}

llvm::Type* with_lanes(llvm::Type* type, int lanes) {
  return llvm::FixedVectorType::get(type->getScalarType(), lanes);
}

llvm::Align alignment_of(llvm::Type* type) { return llvm::Align(type->getScalarSizeInBits() / 8); }

// Narrow types are permuted as 32-bit words.
int permuted_lanes(llvm::Type* type) { return type->getScalarSizeInBits() == 64 ? 8 : 16; }

// Where a lane lies among the consecutive elements that a strided access spans.
int place_of_lane(int lane, int lanes, int stride) {
  return stride < 0 ? lanes - 1 - lane : lane * stride;
}

// The lane that each of those elements is, or else `none`.
llvm::SmallVector<int> lanes_by_place(int lanes, int stride, int none) {
  llvm::SmallVector<int> order(static_cast<std::size_t>(lanes) * std::abs(stride), none);
  for (int lane = 0; lane < lanes; ++lane) order[place_of_lane(lane, lanes, stride)] = lane;
  return order;
}

}  // namespace

Value* VectorMemory::spread_mask(Value* mask, int lanes, int stride) const {
  if (mask == nullptr) mask = ir_.CreateVectorSplat(lanes, ir_.getTrue());
  return ir_.CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()),
                                 lanes_by_place(lanes, stride, lanes));
}

Value* VectorMemory::start_of(Value* first, llvm::Type* type, int stride) const {
  if (stride > 0) return first;
  return ir_.CreateGEP(type->getScalarType(), first,
                       llvm::ConstantInt::getSigned(ir_.getInt64Ty(), 1 - lanes_in(type)));
}

Value* VectorMemory::load_strided(llvm::Type* type, Value* first, int stride, Value* mask) const {
  const int lanes = lanes_in(type);
  llvm::Type* span = with_lanes(type, lanes * std::abs(stride));
  Value* loaded =
      ir_.CreateMaskedLoad(span, start_of(first, type, stride), alignment_of(type),
                           spread_mask(mask, lanes, stride), llvm::Constant::getNullValue(span));
  llvm::SmallVector<int> places;
  for (int lane = 0; lane < lanes; ++lane) places.push_back(place_of_lane(lane, lanes, stride));
  return ir_.CreateShuffleVector(loaded, places);
}

void VectorMemory::store_strided(Value* value, Value* first, int stride, Value* mask) const {
  llvm::Type* type = value->getType();
  const int lanes = lanes_in(type);
  Value* span = ir_.CreateShuffleVector(value, lanes_by_place(lanes, stride, llvm::PoisonMaskElem));
  ir_.CreateMaskedStore(span, start_of(first, type, stride), alignment_of(type),
                        spread_mask(mask, lanes, stride));
}

bool VectorMemory::permutes(const Lookup& lookup) const {
  return processor_.vector_bytes == 64 && lookup.count->getType()->isIntegerTy(32);
}

Value* VectorMemory::gather(const Lookup& lookup) const {
  Value* addresses = ir_.CreateGEP(lookup.type->getScalarType(), lookup.buffer, lookup.offsets);
  return ir_.CreateMaskedGather(lookup.type, addresses, alignment_of(lookup.type), lookup.mask,
                                llvm::Constant::getNullValue(lookup.type));
}

// Lanes past the vector's end repeat its last.
Value* VectorMemory::piece(Value* vector, int first, int lanes) const {
  llvm::SmallVector<int> chosen;
  for (int lane = first; lane < first + lanes; ++lane) {
    chosen.push_back(std::min(lane, lanes_in(vector->getType()) - 1));
  }
  return ir_.CreateShuffleVector(vector, chosen);
}

// The elements at `offsets`, which fill at most a register and lie in the window from `start` on.
Value* VectorMemory::from_window(const Lookup& lookup, Value* offsets, Value* start,
                                 int registers) const {
  const int width = permuted_lanes(lookup.type);
  const int lanes = lanes_in(offsets->getType());
  llvm::Type* stored = with_lanes(ir_.getIntNTy(lookup.type->getScalarSizeInBits()), width);
  llvm::Type* words = with_lanes(ir_.getIntNTy(512 / width), width);

  Value* left = ir_.CreateVectorSplat(width, ir_.CreateSub(lookup.count, start));
  Value* window = ir_.CreateGEP(stored->getScalarType(), lookup.buffer, start);
  // As Schedule::announces_masked has it: to read, into every level, as data.
  ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                      {window, ir_.getInt32(0), ir_.getInt32(3), ir_.getInt32(1)});
  llvm::SmallVector<Value*, kMaxWindowRegisters> parts;
  for (int part = 0; part < registers; ++part) {
    Value* places =
        ir_.CreateAdd(ir_.CreateStepVector(left->getType()),
                      llvm::ConstantInt::get(left->getType(), std::uint64_t(part) * width));
    Value* loaded = ir_.CreateMaskedLoad(stored, ir_.CreateConstGEP1_32(stored, window, part),
                                         alignment_of(stored), ir_.CreateICmpSLT(places, left),
                                         llvm::Constant::getNullValue(stored));
    parts.push_back(ir_.CreateZExt(loaded, words));
  }

  Value* places = ir_.CreateSub(offsets, ir_.CreateVectorSplat(lanes, start));
  places = ir_.CreateZExt(piece(places, 0, width), words);
  if (width == 8) {
    // If LLVM 21 knows the places and only two lanes are used, it narrows the permutation to one
    // that takes lane 0 in place of lane 1. The fence hides them, and costs no instruction.
    llvm::Type* reals = with_lanes(ir_.getDoubleTy(), width);
    places = ir_.CreateArithmeticFence(ir_.CreateBitCast(places, reals), reals);
    places = ir_.CreateBitCast(places, words);
  }
  const auto permute = [&](int part) {
    return ir_.CreateIntrinsic(width == 8 ? llvm::Intrinsic::x86_avx512_vpermi2var_q_512
                                          : llvm::Intrinsic::x86_avx512_vpermi2var_d_512,
                               {parts[part], places, parts[std::min(part + 1, registers - 1)]});
  };
  Value* found = permute(0);
  if (registers > 2) {
    Value* is_low =
        ir_.CreateICmpULT(places, llvm::ConstantInt::get(words, std::uint64_t{2} * width));
    found = ir_.CreateSelect(is_low, found, permute(2));
  }
  return ir_.CreateBitCast(piece(ir_.CreateTrunc(found, stored), 0, lanes),
                           with_lanes(lookup.type, lanes));
}

Value* VectorMemory::load_ascending(const Lookup& lookup, int step) const {
  const int lanes = lanes_in(lookup.type);
  const int width = permuted_lanes(lookup.type);
  const int each = std::min(lanes, width);
  const int registers = (each - 1) * step / width + 1;
  if (!permutes(lookup) || registers > kMaxWindowRegisters) return gather(lookup);
  llvm::SmallVector<Value*> pieces;
  for (int first = 0; first < lanes; first += each) {
    Value* start = ir_.CreateExtractElement(lookup.offsets, first);
    pieces.push_back(from_window(lookup, piece(lookup.offsets, first, each), start, registers));
  }
  return pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(ir_, pieces);
}

Value* VectorMemory::load_nearby(const Lookup& lookup) const {
  if (!permutes(lookup)) return gather(lookup);
  const int lanes = lanes_in(lookup.type);
  const int width = permuted_lanes(lookup.type);
  const int each = std::min(lanes, width);
  // A lane that is masked off must not be the lowest.
  Value* offsets = lookup.offsets;
  if (lookup.mask != nullptr) {
    offsets = ir_.CreateSelect(lookup.mask, offsets,
                               llvm::ConstantInt::get(offsets->getType(), kPastAnyEnd));
  }
  llvm::SmallVector<Value*> starts;
  Value* strays = ir_.getFalse();
  for (int first = 0; first < lanes; first += each) {
    Value* some = piece(offsets, first, each);
    // If all are masked off, the window starts at 0: a masked load from an unmapped page is slow.
    Value* lowest = ir_.CreateIntMinReduce(some, /*IsSigned=*/true);
    Value* is_idle = ir_.CreateICmpEQ(lowest, ir_.getInt32(kPastAnyEnd));
    starts.push_back(ir_.CreateSelect(is_idle, ir_.getInt32(0), lowest));
    Value* last = ir_.CreateAdd(starts.back(), ir_.getInt32(kMaxWindowRegisters * width - 1));
    Value* beyond = ir_.CreateICmpSGT(some, ir_.CreateVectorSplat(each, last));
    if (lookup.mask != nullptr) beyond = ir_.CreateAnd(beyond, piece(lookup.mask, first, each));
    strays = ir_.CreateOr(ir_.CreateOrReduce(beyond), strays);
  }
  const auto from_windows = [&] {
    llvm::SmallVector<Value*> pieces;
    for (int first = 0; first < lanes; first += each) {
      pieces.push_back(from_window(lookup, piece(offsets, first, each), starts[first / each],
                                   kMaxWindowRegisters));
    }
    return pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(ir_, pieces);
  };
  return branch(ir_, strays, [&] { return gather(lookup); }, from_windows);
}

// Interleaving the two halves of the elements rotates the bits of their positions by one.
void VectorMemory::transpose(Value* array, llvm::Type* element, int rows, int columns) const {
  const int bytes = static_cast<int>(element->getScalarSizeInBits()) / 8;
  const int lanes = std::min(processor_.vector_bytes / bytes, rows * columns / 2);
  const int count = rows * columns / lanes;
  llvm::Type* type = with_lanes(element, lanes);
  const llvm::Align alignment(std::uint64_t(lanes) * bytes);
  llvm::SmallVector<Value*> vectors;
  for (int i = 0; i < count; ++i) {
    vectors.push_back(
        ir_.CreateAlignedLoad(type, ir_.CreateConstGEP1_32(type, array, i), alignment));
  }
  const llvm::SmallVector<int, 16> both = llvm::createInterleaveMask(lanes, 2);
  for (int round = 1; round < rows; round *= 2) {
    llvm::SmallVector<Value*> next;
    for (int i = 0; i < count; ++i) {
      const auto half = llvm::ArrayRef(both).slice(i % 2 == 0 ? 0 : lanes, lanes);
      next.push_back(ir_.CreateShuffleVector(vectors[i / 2], vectors[(i + count) / 2], half));
    }
    vectors = std::move(next);
  }
  for (int i = 0; i < count; ++i) {
    ir_.CreateAlignedStore(vectors[i], ir_.CreateConstGEP1_32(type, array, i), alignment);
  }
}

}  // namespace weft::cpu
