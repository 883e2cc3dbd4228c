#pragma once

#include <llvm/IR/IRBuilder.h>

#include <array>
#include <utility>

namespace weft::cpu {

// The value of `then` if the scalar `condition` holds, or else of `otherwise`. Only one runs.
inline llvm::Value* branch(llvm::IRBuilder<>& ir, llvm::Value* condition,
                           llvm::function_ref<llvm::Value*()> then,
                           llvm::function_ref<llvm::Value*()> otherwise) {
  const auto new_block = [&] {
    return llvm::BasicBlock::Create(ir.getContext(), "", ir.GetInsertBlock()->getParent());
  };
  const std::array blocks = {new_block(), new_block(), new_block()};
  ir.CreateCondBr(condition, blocks[0], blocks[1]);
  llvm::SmallVector<std::pair<llvm::Value*, llvm::BasicBlock*>, 2> ways;
  for (const auto way : {then, otherwise}) {
    ir.SetInsertPoint(blocks[ways.size()]);
    llvm::Value* value = way();
    ways.emplace_back(value, ir.CreateBr(blocks[2])->getParent());
  }
  ir.SetInsertPoint(blocks[2]);
  llvm::PHINode* result = ir.CreatePHI(ways[0].first->getType(), 2);
  for (const auto& [value, block] : ways) result->addIncoming(value, block);
  return result;
}

}  // namespace weft::cpu
