// Vector accesses to elements that are not consecutive. A gather or scatter instruction takes some
// cycles for each lane, and there is none for narrow types. These use whole registers and shuffles.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "jit/cpu/processor.h"

namespace weft::cpu {

// Types are vectors as they lie in memory. A null mask has every lane.
class VectorMemory {
 public:
  VectorMemory(llvm::IRBuilder<>& ir, const Processor& processor)
      : ir_(ir), processor_(processor) {}

  // Lane i is at `first` + i * `stride`, which is -1 or at least 2.
  llvm::Value* load_strided(llvm::Type* type, llvm::Value* first, int stride,
                            llvm::Value* mask) const;
  void store_strided(llvm::Value* value, llvm::Value* first, int stride, llvm::Value* mask) const;

  struct Lookup {
    llvm::Type* type;
    llvm::Value* buffer;
    llvm::Value* count;  // The elements from `buffer` on.
    llvm::Value* offsets;
    llvm::Value* mask;
  };
  // As the instructions LoadAscending and LoadNearby.
  llvm::Value* load_ascending(const Lookup& lookup, int step) const;
  llvm::Value* load_nearby(const Lookup& lookup) const;

  // Transposes the matrix at `array`, which is aligned to 64 bytes. Both sizes are powers of two.
  void transpose(llvm::Value* array, llvm::Type* element, int rows, int columns) const;

 private:
  llvm::Value* spread_mask(llvm::Value* mask, int lanes, int stride) const;
  llvm::Value* start_of(llvm::Value* first, llvm::Type* type, int stride) const;
  bool permutes(const Lookup& lookup) const;
  llvm::Value* gather(const Lookup& lookup) const;
  llvm::Value* piece(llvm::Value* vector, int first, int lanes) const;
  llvm::Value* from_window(const Lookup& lookup, llvm::Value* offsets, llvm::Value* start,
                           int registers) const;

  llvm::IRBuilder<>& ir_;
  const Processor& processor_;
};

}  // namespace weft::cpu
