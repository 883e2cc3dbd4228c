#include "jit/cpu/emitter.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <span>
#include <string>
#include <vector>

#include "jit/cpu/arithmetic.h"
#include "jit/cpu/vector_memory.h"
#include "runtime/base/check.h"

namespace weft::cpu {
namespace {

using llvm::BasicBlock;
using llvm::Value;
using loop::Id;
using loop::Instruction;
using loop::Opcode;

llvm::Function* declare(std::string_view symbol, const Processor& processor, llvm::Module& module) {
  llvm::IRBuilder<> ir(module.getContext());
  auto* type = llvm::FunctionType::get(
      ir.getVoidTy(), {ir.getPtrTy(), ir.getInt32Ty(), ir.getInt32Ty()}, /*isVarArg=*/false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, symbol, module);
  function->getArg(0)->setName("arguments");
  function->getArg(1)->setName("first_task");
  function->getArg(2)->setName("end_task");
  function->setDoesNotThrow();
  // Left to itself, LLVM splits 512-bit vectors in two on most processors that have them.
  const std::string bits = std::to_string(8 * processor.vector_bytes);
  function->addFnAttr("prefer-vector-width", bits);
  function->addFnAttr("min-legal-vector-width", bits);
  return function;
}

// Whether the loop is known to run a whole number of groups of `unroll` iterations.
bool divides_evenly(Value* begin, Value* end, Value* step, int unroll) {
  const auto* first = llvm::dyn_cast<llvm::ConstantInt>(begin);
  const auto* bound = llvm::dyn_cast<llvm::ConstantInt>(end);
  const auto* stride = llvm::dyn_cast<llvm::ConstantInt>(step);
  if (first == nullptr || bound == nullptr || stride == nullptr) return false;
  const std::int64_t span = bound->getSExtValue() - first->getSExtValue();
  return llvm::divideCeilSigned(span, stride->getSExtValue()) % unroll == 0;
}

class Emitter {
 public:
  Emitter(const loop::Kernel& kernel, const Processor& processor, llvm::Function& function)
      : kernel_(kernel),
        function_(function),
        ir_(BasicBlock::Create(function.getContext(), "entry", &function)),
        arithmetic_(ir_, processor),
        memory_(ir_, processor),
        values_(kernel.instructions.size()) {}

  void emit(Rounding rounding) {
    llvm::FastMathFlags flags;
    flags.setAllowContract(rounding == Rounding::Fused);
    ir_.setFastMathFlags(flags);
    read_parameters();
    for (const loop::SharedArray& array : kernel_.shared_arrays) {
      arrays_.push_back(ir_.CreateAlloca(memory_type({array.dtype}), ir_.getInt32(array.size)));
      arrays_.back()->setAlignment(llvm::Align(64));
    }
    llvm::AllocaInst* counter = new_variable(function_.getArg(1), "task");
    emit_loop(counter, function_.getArg(2), ir_.getInt32(1), 1, [&](Value* task) {
      task_ = task;
      emit_block(kernel_.body);
    });
    // Other threads see streamed stores only after a fence.
    if (streams_) ir_.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {});
    ir_.CreateRetVoid();
    llvm::DominatorTree dominators(function_);
    llvm::PromoteMemToReg(variables_, dominators);
  }

 private:
  struct Parameter {
    Value* value = nullptr;
    llvm::AAMDNodes aliasing;
  };

  void read_parameters() {
    llvm::LLVMContext& context = ir_.getContext();
    llvm::MDBuilder metadata(context);
    llvm::MDNode* domain = metadata.createAliasScopeDomain("parameters");
    std::vector<llvm::Metadata*> written;
    for (const loop::Parameter& parameter : kernel_.parameters) {
      const bool pointer = parameter.kind != loop::Parameter::Kind::Value;
      // The word of an int32 is an int64, whose low half comes first.
      llvm::Type* type = pointer ? ir_.getPtrTy() : arithmetic_.type_of({parameter.dtype});
      Value* slot =
          ir_.CreateConstGEP1_64(ir_.getInt64Ty(), function_.getArg(0), parameters_.size());
      parameters_.push_back({ir_.CreateLoad(type, slot, parameter.name), llvm::AAMDNodes()});
      if (parameter.kind == loop::Parameter::Kind::WritePointer) {
        written.push_back(metadata.createAliasScope(parameter.name, domain));
        parameters_.back().aliasing.Scope = llvm::MDNode::get(context, written.back());
      }
    }
    // No pointer reaches what another one writes.
    for (Parameter& parameter : parameters_) {
      std::vector<llvm::Metadata*> others = written;
      if (const llvm::MDNode* own = parameter.aliasing.Scope)
        std::erase(others, own->getOperand(0).get());
      if (!others.empty()) parameter.aliasing.NoAlias = llvm::MDNode::get(context, others);
    }
  }

  void emit_block(const std::vector<Id>& block) {
    for (const Id id : block) values_[id] = emit_instruction(id);
  }

  Value* emit_instruction(Id id) {
    const Instruction& instruction = kernel_.instructions[id];
    const loop::Type type = instruction.type;
    llvm::SmallVector<Value*, 3> in;
    for (const Id operand : instruction.operands) {
      WEFT_ASSERT(values_[operand] != nullptr);
      in.push_back(values_[operand]);
    }
    switch (instruction.opcode) {
      case Opcode::Literal: return literal(instruction);
      case Opcode::Parameter: return parameters_.at(instruction.index).value;
      case Opcode::Task: return task_;
      case Opcode::Splat: return splat(in[0], type.lanes);
      case Opcode::Ramp: return ramp(in[0], type);
      case Opcode::Extract: return extract(in[0], instruction.index, type.lanes);
      case Opcode::Interleave:
        return ir_.CreateShuffleVector(in[0], in[1], llvm::createInterleaveMask(type.lanes / 2, 2));
      case Opcode::Reinterpret: return ir_.CreateBitCast(in[0], arithmetic_.type_of(type));
      case Opcode::LookUp: return look_up(in[0], in[1]);
      case Opcode::Convert:
        return arithmetic_.convert(in[0], operand_type(instruction), type.dtype);
      case Opcode::Select: return arithmetic_.select(in[0], in[1], in[2]);
      case Opcode::DotPairs: return arithmetic_.dot_pairs(in[0], in[1], in[2]);
      case Opcode::Load: return load(instruction, in[0], in.size() > 1 ? in[1] : nullptr);
      case Opcode::Store: return store(instruction, in[0], in[1], in.size() > 2 ? in[2] : nullptr);
      case Opcode::Stream: return stream(instruction, in[0], in[1]);
      case Opcode::Prefetch: return prefetch(instruction, in[0]);
      case Opcode::LoadStrided:
      case Opcode::LoadAscending:
      case Opcode::LoadNearby:
      case Opcode::SharedLoad: return from_memory(load_shuffled(instruction, in), type);
      case Opcode::StoreStrided:
        memory_.store_strided(to_memory(in[1], type), address(instruction, in[0]),
                              step_of(instruction), in.size() > 2 ? in[2] : nullptr);
        return nullptr;
      case Opcode::SharedStore:
        return ir_.CreateAlignedStore(to_memory(in[1], type), in_array(instruction, in[0]),
                                      llvm::Align(element_size(type.dtype)));
      case Opcode::Transpose:
        memory_.transpose(arrays_[instruction.index], memory_type({type.dtype}),
                          kernel_.shared_arrays[instruction.index].size / type.lanes, type.lanes);
        return nullptr;
      case Opcode::Variable: return new_variable(in[0], "variable");
      case Opcode::Read: return ir_.CreateLoad(arithmetic_.type_of(type), in[0]);
      case Opcode::Assign: return ir_.CreateStore(in[1], in[0]);
      case Opcode::For: emit_for(id, in[0], in[1], in[2]); return nullptr;
      case Opcode::If: emit_if(in[0], instruction); return nullptr;
      case Opcode::Thread:
      case Opcode::Barrier:
      case Opcode::Arrive:
      case Opcode::Shuffle: fail_internal("a GPU instruction in the CPU kernel " + kernel_.name);
      default: return arithmetic_.apply(instruction.opcode, operand_type(instruction), in);
    }
  }

  loop::Type operand_type(const Instruction& instruction) const {
    return kernel_.instructions[instruction.operands.at(0)].type;
  }

  Value* literal(const Instruction& instruction) {
    llvm::Type* type = arithmetic_.type_of(instruction.type);
    if (is_floating_point(instruction.type.dtype)) {
      return llvm::ConstantFP::get(type, as_real(instruction.literal));
    }
    const auto value =
        std::get<std::int64_t>(round_to(instruction.type.dtype, instruction.literal));
    return ir_.CreateTrunc(ir_.getInt64(value), type);
  }

  Value* splat(Value* scalar, int lanes) {
    return lanes == 1 ? scalar : ir_.CreateVectorSplat(lanes, scalar);
  }

  Value* ramp(Value* first, loop::Type type) {
    if (type.lanes == 1) return first;
    return ir_.CreateAdd(splat(first, type.lanes), ir_.CreateStepVector(arithmetic_.type_of(type)));
  }

  Value* extract(Value* vector, int first, int lanes) {
    if (!vector->getType()->isVectorTy()) return vector;
    if (lanes == 1) return ir_.CreateExtractElement(vector, first);
    return ir_.CreateShuffleVector(vector, llvm::createSequentialMask(first, lanes, 0));
  }

  // The table fills half a register. One instruction takes 5 bits of each position, and the other
  // looks within each half, so both need it twice.
  Value* look_up(Value* table, Value* words) {
    const bool of_bytes = table->getType()->getScalarSizeInBits() == 8;
    Value* tables = llvm::concatenateVectors(ir_, {table, table});
    Value* positions =
        ir_.CreateBitCast(of_bytes ? ir_.CreateAnd(words, 0x0F0F0F0F) : words, tables->getType());
    const auto instruction =
        of_bytes ? llvm::Intrinsic::x86_avx2_pshuf_b : llvm::Intrinsic::x86_avx512_permvar_hi_512;
    return ir_.CreateBitCast(ir_.CreateIntrinsic(instruction, {tables, positions}),
                             words->getType());
  }

  llvm::Type* memory_type(loop::Type type) const {
    return arithmetic_.type_of({type.dtype == DType::Bool ? DType::UInt8 : type.dtype, type.lanes});
  }

  // The sums and products that make an offset do not overflow. Knowing that, LLVM can widen them
  // to 64 bits and fold them into addresses.
  static void assume_no_overflow(Value* offset) {
    auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(offset);
    if (operation == nullptr) return;
    const auto code = operation->getOpcode();
    const bool affine = code == llvm::Instruction::Add || code == llvm::Instruction::Sub ||
                        code == llvm::Instruction::Mul;
    if (!affine || operation->hasNoSignedWrap()) return;
    operation->setHasNoSignedWrap();
    for (Value* operand : operation->operands()) assume_no_overflow(operand);
  }

  Value* address(const Instruction& access, Value* offset) {
    if (!offset->getType()->isVectorTy()) assume_no_overflow(offset);
    return ir_.CreateGEP(memory_type({access.type.dtype}), parameters_.at(access.index).value,
                         offset);
  }

  Value* load(const Instruction& access, Value* offset, Value* mask) {
    llvm::Type* type = memory_type(access.type);
    const llvm::Align alignment(element_size(access.type.dtype));
    Value* from = address(access, offset);
    Value* zero = llvm::Constant::getNullValue(type);
    llvm::Instruction* loaded = nullptr;
    if (offset->getType()->isVectorTy()) {
      loaded = ir_.CreateMaskedGather(type, from, alignment, mask, zero);
    } else if (mask != nullptr) {
      loaded = ir_.CreateMaskedLoad(type, from, alignment, mask, zero);
    } else {
      loaded = ir_.CreateAlignedLoad(type, from, alignment);
    }
    loaded->setAAMetadata(parameters_[access.index].aliasing);
    return from_memory(loaded, access.type);
  }

  Value* from_memory(Value* value, loop::Type type) {
    return type.dtype == DType::Bool ? ir_.CreateIsNotNull(value) : value;
  }

  Value* to_memory(Value* value, loop::Type type) {
    return type.dtype == DType::Bool ? ir_.CreateZExt(value, memory_type(type)) : value;
  }

  static int step_of(const Instruction& access) {
    return static_cast<int>(std::get<std::int64_t>(access.literal));
  }

  Value* in_array(const Instruction& access, Value* offset) {
    return ir_.CreateGEP(memory_type({access.type.dtype}), arrays_.at(access.index), offset);
  }

  Value* load_shuffled(const Instruction& access, std::span<Value* const> in) {
    llvm::Type* type = memory_type(access.type);
    if (access.opcode == Opcode::SharedLoad) {
      return ir_.CreateAlignedLoad(type, in_array(access, in[0]),
                                   llvm::Align(element_size(access.type.dtype)));
    }
    if (access.opcode == Opcode::LoadStrided) {
      return memory_.load_strided(type, address(access, in[0]), step_of(access),
                                  in.size() > 1 ? in[1] : nullptr);
    }
    const VectorMemory::Lookup lookup{type, address(access, in[0]), ir_.CreateSub(in[2], in[0]),
                                      in[1], in.size() > 3 ? in[3] : nullptr};
    return access.opcode == Opcode::LoadNearby ? memory_.load_nearby(lookup)
                                               : memory_.load_ascending(lookup, step_of(access));
  }

  Value* store(const Instruction& access, Value* offset, Value* value, Value* mask) {
    value = to_memory(value, access.type);
    const llvm::Align alignment(element_size(access.type.dtype));
    Value* to = address(access, offset);
    llvm::Instruction* stored = nullptr;
    if (offset->getType()->isVectorTy()) {
      stored = ir_.CreateMaskedScatter(value, to, alignment, mask);
    } else if (mask != nullptr) {
      stored = ir_.CreateMaskedStore(value, to, alignment, mask);
    } else {
      stored = ir_.CreateAlignedStore(value, to, alignment);
    }
    stored->setAAMetadata(parameters_[access.index].aliasing);
    return stored;
  }

  Value* stream(const Instruction& access, Value* offset, Value* value) {
    auto* stored = llvm::cast<llvm::StoreInst>(store(access, offset, value, nullptr));
    stored->setAlignment(llvm::Align(element_size(access.type.dtype) * access.type.lanes));
    stored->setMetadata(
        llvm::LLVMContext::MD_nontemporal,
        llvm::MDNode::get(ir_.getContext(), llvm::ConstantAsMetadata::get(ir_.getInt32(1))));
    streams_ = true;
    return stored;
  }

  Value* prefetch(const Instruction& access, Value* offset) {
    Value* read = ir_.getInt32(0);
    Value* locality = ir_.getInt32(std::get<std::int64_t>(access.literal) == 1 ? 3 : 2);
    Value* data = ir_.getInt32(1);
    return ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                               {address(access, offset), read, locality, data});
  }

  llvm::AllocaInst* new_variable(Value* initial, const char* name) {
    BasicBlock& entry = function_.getEntryBlock();
    variables_.push_back(
        llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(initial->getType(), nullptr, name));
    ir_.CreateStore(initial, variables_.back());
    return variables_.back();
  }

  BasicBlock* new_block(const char* name) {
    return BasicBlock::Create(ir_.getContext(), name, &function_);
  }

  // Blocks are laid out in the order that they are entered.
  void enter(BasicBlock* block) {
    block->moveBefore(function_.end());
    ir_.SetInsertPoint(block);
  }

  void emit_if(Value* condition, const Instruction& conditional) {
    BasicBlock* then = new_block("then");
    BasicBlock* after = new_block("after_if");
    ir_.CreateCondBr(condition, then, after,
                     conditional.index == 0
                         ? nullptr
                         : llvm::MDBuilder(ir_.getContext()).createLikelyBranchWeights());
    enter(then);
    emit_block(conditional.body);
    ir_.CreateBr(after);
    enter(after);
  }

  void emit_for(Id id, Value* begin, Value* end, Value* step) {
    const Instruction& instruction = kernel_.instructions[id];
    const auto body = [&](Value* position) {
      values_[id] = position;
      emit_block(instruction.body);
    };
    llvm::AllocaInst* counter = new_variable(begin, "i");
    if (const int unroll = instruction.index; unroll > 1) {
      Value* ahead = ir_.CreateNSWMul(step, llvm::ConstantInt::get(step->getType(), unroll - 1));
      emit_loop(counter, ir_.CreateNSWSub(end, ahead), step, unroll, body);
      if (divides_evenly(begin, end, step, unroll)) return;
    }
    emit_loop(counter, end, step, 1, body);
  }

  // Runs `body` `copies` times a turn while `counter` is below `end`. The test is at the bottom,
  // which is the form that LLVM's code generator expects.
  void emit_loop(llvm::AllocaInst* counter, Value* end, Value* step, int copies,
                 llvm::function_ref<void(Value*)> body) {
    BasicBlock* top = new_block("loop");
    BasicBlock* after = new_block("after_loop");
    ir_.CreateCondBr(ir_.CreateICmpSLT(ir_.CreateLoad(step->getType(), counter), end), top, after);
    enter(top);
    Value* position = ir_.CreateLoad(step->getType(), counter);
    for (int copy = 0; copy < copies; ++copy) {
      body(position);
      position = ir_.CreateNSWAdd(position, step);
    }
    ir_.CreateStore(position, counter);
    ir_.CreateCondBr(ir_.CreateICmpSLT(position, end), top, after);
    enter(after);
  }

  const loop::Kernel& kernel_;
  llvm::Function& function_;
  llvm::IRBuilder<> ir_;
  Arithmetic arithmetic_;
  VectorMemory memory_;
  std::vector<Parameter> parameters_;
  std::vector<llvm::AllocaInst*> arrays_;
  std::vector<Value*> values_;  // By Id. In an unrolled loop, those of the latest copy.
  std::vector<llvm::AllocaInst*> variables_;
  Value* task_ = nullptr;
  bool streams_ = false;
};

}  // namespace

void emit_kernel(const loop::Kernel& kernel, Rounding rounding, const Processor& processor,
                 std::string_view symbol, llvm::Module& module) {
  Emitter(kernel, processor, *declare(symbol, processor, module)).emit(rounding);
}

}  // namespace weft::cpu
