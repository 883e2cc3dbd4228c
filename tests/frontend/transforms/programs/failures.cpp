#include "tests/frontend/transforms/programs/failures.h"

#include <weft/weft.h>

#include <memory>
#include <string_view>
#include <utility>

#include "runtime/base/check.h"
#include "tracer/recording/compiled.h"

namespace weft::test {
namespace {

constexpr const char* kCompileError = "the compiler has failed";

// Stands in for the installed executor until its failure has been caught.
class FailingExecutor final : public ir::Executor {
 public:
  void take_over() {
    if (trace::installed_executor() != this) replaced_ = trace::installed_executor();
    trace::install_executor(*this);
  }
  void hand_back() {
    if (trace::installed_executor() == this) trace::install_executor(*replaced_);
  }

  std::shared_ptr<ir::Program> compile(const ir::Graph& /*graph*/,
                                       const ir::Signature& /*signature*/) override {
    throw Error(kCompileError);
  }

 private:
  ir::Executor* replaced_ = nullptr;
};

FailingExecutor failing_executor;

void break_trace() { ones({}).item<float>(); }

}  // namespace

Tensor SomeIndex::tensor(const Tensor& indexed) const {
  switch (source) {
    case IndexSource::Given: return weft::tensor({value});
    case IndexSource::FromIntegers: return weft::tensor({value, value - 1}).slice(0, 1) + 1;
    default: return (indexed.detach().sum() * 0 + value).to(DType::Int64).view({1});
  }
}

std::string SomeIndex::text(const std::string& indexed) const {
  if (source == IndexSource::FromReals) return format_text("{}, from reals of {}", value, indexed);
  return format_text("{}, {}", value, source == IndexSource::Given ? "given" : "from integers");
}

Step shape_error() {
  return {.text = "a shape error",
          .run = [](Variables& variables) { variables.unborn = ones({5}) + ones({7}); },
          .error = "broadcast"};
}

Step lack_of_memory() {
  return {.text = "a lack of memory",
          .run = [](Variables& variables) { variables.unborn = ones({std::int64_t{1} << 50}); },
          .error = "out of memory"};
}

Step refused_compile() {
  const auto run = [](Variables& variables) {
    if (!jit_enabled()) fail("the function is frozen");
    break_trace();
    variables.freeze();
    variables.unborn = ones({11});
  };
  return {.text = "the function is frozen", .run = run, .error = "is frozen", .freezes = true};
}

Step failed_compile(bool caught) {
  const auto run = [caught](Variables& variables) {
    failing_executor.take_over();
    variables.unborn = ones({11});
    if (caught) variables.unborn.to_vector<float>();
  };
  Step step{.text = "a compile fails", .run = run, .error = kCompileError};
  if (caught) step = with_handler(std::move(step));
  step.run = [rest = std::move(step.run)](Variables& variables) {
    break_trace();
    rest(variables);
  };
  return step;
}

void expect_error(const std::string& error, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& thrown) {
    if (error.empty() || std::string_view(thrown.what()).find(error) == std::string::npos) throw;
    if (error == kCompileError) failing_executor.hand_back();
    return;
  }
  if (!error.empty()) fail("no error said '{}'", error);
}

Step with_handler(Step step) {
  step.text = format_text("try {{ {} }} catch", step.text);
  step.run = [run = std::move(step.run), error = std::exchange(step.error, {})](Variables& all) {
    expect_error(error, [&] { run(all); });
  };
  step.has_handler = true;
  return step;
}

Step in_vain(Step step) {
  step.text = "in vain: " + step.text;
  step.run = [run = std::move(step.run)](Variables& variables) {
    // That list is plain C++ state, which nothing takes back.
    struct Forget {
      std::vector<bool>& list;
      std::size_t size = list.size();
      ~Forget() { list.resize(size); }
    };
    const Forget forget{variables.had_gradient};
    run(variables);
  };
  return step;
}

}  // namespace weft::test
