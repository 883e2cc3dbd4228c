#pragma once

#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "jit/executors.h"
#include "tracer/recording/compiled.h"

namespace weft::test {

// While one lives, every program comes from `compile`, even one that has been compiled before.
class ScopedExecutor {
 public:
  using Compile =
      std::function<std::shared_ptr<ir::Program>(const ir::Graph&, const ir::Signature&)>;

  explicit ScopedExecutor(Compile compile = compile_as_usual) {
    // Programs are remembered by their executor's address, so no address is used twice.
    static std::list<Executor> executors;
    trace::install_executor(executors.emplace_back(std::move(compile)));
  }
  ~ScopedExecutor() { trace::install_executor(compiler::compiling_executor()); }
  ScopedExecutor(const ScopedExecutor&) = delete;
  ScopedExecutor& operator=(const ScopedExecutor&) = delete;

  static std::shared_ptr<ir::Program> compile_as_usual(const ir::Graph& graph,
                                                       const ir::Signature& signature) {
    return compiler::compiling_executor().compile(graph, signature);
  }

 private:
  class Executor final : public ir::Executor {
   public:
    explicit Executor(Compile compile) : compile_(std::move(compile)) {}

    std::shared_ptr<ir::Program> compile(const ir::Graph& graph,
                                         const ir::Signature& signature) override {
      return compile_(graph, signature);
    }

   private:
    Compile compile_;
  };
};

}  // namespace weft::test
