// From a kernel to object code, and from object code to a function.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "jit/cpu/emitter.h"

namespace weft::cpu {

std::string llvm_version();

// Thread-safe. It must outlive the code that it has linked.
class Toolchain {
 public:
  explicit Toolchain(Processor processor);
  ~Toolchain();
  Toolchain(const Toolchain&) = delete;
  Toolchain& operator=(const Toolchain&) = delete;

  const Processor& processor() const { return processor_; }

  // An object file that defines `symbol`. It holds no address, so another process can link it.
  // `source`, if given, gets the LLVM IR.
  std::string compile(const loop::Kernel& kernel, Rounding rounding, const std::string& symbol,
                      std::string* source = nullptr);

  Code link(std::string_view object, const std::string& symbol);

 private:
  class Machines;
  class Linker;

  Processor processor_;
  std::unique_ptr<Machines> machines_;
  std::unique_ptr<Linker> linker_;
};

}  // namespace weft::cpu
