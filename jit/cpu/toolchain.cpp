#include "jit/cpu/toolchain.h"

#include <llvm-c/Core.h>
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>
#include <utility>
#include <vector>

#include "jit/cpu/math_library.h"
#include "runtime/base/check.h"
#include "runtime/base/dump.h"
#include "runtime/base/fork.h"
#include "runtime/base/log.h"

namespace weft::cpu {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error, std::string_view doing) {
  if (error) fail("LLVM cannot {}: {}", doing, llvm::toString(std::move(error)));
}

template <typename T>
T checked(llvm::Expected<T> result, std::string_view doing) {
  check(result.takeError(), doing);
  return std::move(*result);
}

// LLVM's code generator aborts on a module that is not well formed.
void verify(const llvm::Module& module) {
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(module, &stream)) {
    fail_internal(format_text("the kernel {} is malformed: {}", module.getName().str(), faults));
  }
}

std::string text_of(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

}  // namespace

std::string llvm_version() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return format_text("{}.{}.{}", major, minor, patch);
}

// A TargetMachine serves one thread at a time and is slow to make, so idle ones are kept.
class Toolchain::Machines {
 public:
  explicit Machines(const Processor& processor)
      : builder_(llvm::Triple(llvm::sys::getProcessTriple())) {
    static const bool missing =
        llvm::InitializeNativeTarget() || llvm::InitializeNativeTargetAsmPrinter();
    if (missing) fail("this build of LLVM cannot generate code for this processor");
    builder_.setCPU(processor.name)
        .addFeatures(processor.features)
        .setRelocationModel(llvm::Reloc::PIC_)
        .setCodeModel(llvm::CodeModel::Small)
        .setCodeGenOptLevel(llvm::CodeGenOptLevel::Default);
  }

  std::unique_ptr<llvm::TargetMachine> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return checked(builder_.createTargetMachine(), "target this processor");
    std::unique_ptr<llvm::TargetMachine> machine = std::move(idle_.back());
    idle_.pop_back();
    return machine;
  }

  void give_back(std::unique_ptr<llvm::TargetMachine> machine) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(machine));
  }

 private:
  ForkSafeMutex mutex_;
  orc::JITTargetMachineBuilder builder_;
  std::vector<std::unique_ptr<llvm::TargetMachine>> idle_;
};

class Toolchain::Linker {
 public:
  Linker()
      : session_(checked(orc::SelfExecutorProcessControl::Create(
                             nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()),
                         "start its linker")),
        layer_(session_),
        library_(session_.createBareJITDylib("library")) {
    session_.setErrorReporter(
        [](llvm::Error error) { log_warning("LLVM: " + llvm::toString(std::move(error))); });
    orc::SymbolMap library;
    for (const Symbol& symbol : library_symbols()) {
      library[session_.intern(symbol.name)] = {orc::ExecutorAddr::fromPtr(symbol.address),
                                               llvm::JITSymbolFlags::Exported};
    }
    check(library_.define(orc::absoluteSymbols(std::move(library))), "define the math library");
  }
  ~Linker() { llvm::consumeError(session_.endSession()); }
  Linker(const Linker&) = delete;
  Linker& operator=(const Linker&) = delete;

  // Each object has a library of its own, so that it can be unloaded, and linked again meanwhile.
  Code link(std::string_view object, const std::string& symbol) {
    const std::string doing = "link " + symbol;
    const std::scoped_lock lock(mutex_);
    orc::JITDylib& own = session_.createBareJITDylib(std::to_string(linked_++));
    own.addToLinkOrder(library_);
    check(layer_.add(own, llvm::MemoryBuffer::getMemBufferCopy(object, symbol)), doing);
    const orc::ExecutorAddr address = checked(session_.lookup({&own}, symbol), doing).getAddress();
    return {new KernelFunction(address.toPtr<KernelFunction>()),
            [this, &own](const KernelFunction* function) {
              delete function;
              unload(own);
            }};
  }

 private:
  void unload(orc::JITDylib& own) {
    const std::scoped_lock lock(mutex_);
    if (llvm::Error error = session_.removeJITDylib(own)) session_.reportError(std::move(error));
    session_.getSymbolStringPool()->clearDeadEntries();
  }

  ForkSafeMutex mutex_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
  orc::JITDylib& library_;
  std::uint64_t linked_ = 0;
};

Toolchain::Toolchain(Processor processor)
    : processor_(std::move(processor)),
      machines_(std::make_unique<Machines>(processor_)),
      linker_(std::make_unique<Linker>()) {}

Toolchain::~Toolchain() = default;

// No optimisation pass runs: the loop IR comes vectorised, value-numbered and with its invariants
// hoisted, and the code generator does the rest.
std::string Toolchain::compile(const loop::Kernel& kernel, Rounding rounding,
                               const std::string& symbol, std::string* source) {
  std::unique_ptr<llvm::TargetMachine> machine = machines_->take();
  llvm::LLVMContext context;
  llvm::Module module(symbol, context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  emit_kernel(kernel, rounding, processor_, symbol, module);
  if (dumping()) write_dump(symbol + ".ll", text_of(module));
  if (source != nullptr) *source = text_of(module);
  verify(module);
  const auto object = checked(orc::SimpleCompiler(*machine)(module), "compile " + symbol);
  machines_->give_back(std::move(machine));
  return object->getBuffer().str();
}

Code Toolchain::link(std::string_view object, const std::string& symbol) {
  return linker_->link(object, symbol);
}

}  // namespace weft::cpu
