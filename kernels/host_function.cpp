#include "kernels/host_function.h"

#include <cstdint>
#include <exception>

#include "runtime/base/failure_text.h"

namespace weft::kernels {
namespace {

class HostFunctionCall final : public Call {
 public:
  std::string name() const override { return "a C++ function"; }
  std::size_t workspace_bytes() const override { return 0; }
  void run(const Arguments& arguments) const override {
    run_host_function(arguments.operands, arguments.results);
  }
};

}  // namespace

void run_host_function(std::span<const void* const> operands, std::span<void* const> results) {
  const HostFunction& function = **static_cast<const HostFunction* const*>(operands[0]);
  std::int64_t& status = *static_cast<std::int64_t*>(results[0]) = 0;
  try {
    function(operands.subspan(1), results.subspan(1));
  } catch (const std::exception& error) {
    status = note_failure_text(error.what());
  } catch (...) {
    status = note_failure_text("an exception that is no std::exception");
  }
}

std::string describe_custom(const Problem& problem, bool takes) {
  return name_of_custom(problem) + (takes ? "" : " for another device");
}

CallKind host_function_kind() {
  return {.op = kCustomOp,
          .candidates = [](const Problem& problem, bool /*tune*/) -> std::vector<Candidate> {
            if (!cuda_source_of_custom(problem).empty()) return {};
            return {{.name = "function",
                     .plan = [] { return std::make_shared<HostFunctionCall>(); },
                     .trusted = true}};
          },
          .describe =
              [](const Problem& problem) {
                return describe_custom(problem, cuda_source_of_custom(problem).empty());
              }};
}

}  // namespace weft::kernels
