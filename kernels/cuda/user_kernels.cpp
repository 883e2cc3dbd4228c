#include "kernels/cuda/user_kernels.h"

#include "kernels/cuda/call_kernels.h"
#include "kernels/host_function.h"
#include "runtime/base/check.h"
#include "runtime/cuda/handles.h"

namespace weft::cuda {
namespace {

// Follows the user's source. A kernel whose parameters differ from its arguments would read
// garbage.
constexpr char kSignatureCheck[] = R"(
#line 1 "weft's check of the kernel's parameters"
namespace weft_check {{
template <typename T> struct Given {{
  static constexpr int kKind = sizeof(T) == 8 && T(1) / 2 == 0 ? 0 : -1;
}};
template <typename T> struct Given<T*> {{ static constexpr int kKind = 1; }};
template <typename... Ts> constexpr bool takes(void (*)(Ts...), int pointers, int all) {{
  const int kinds[] = {{Given<Ts>::kKind...}};
  for (int i = 0; i < int(sizeof...(Ts)); ++i) {{
    if (kinds[i] != (i < pointers ? 1 : 0)) return false;
  }}
  return sizeof...(Ts) == all;
}}
static_assert(takes(static_cast<decltype(&::{0})>(nullptr), {1}, {1} + {2}),
              "{0} must take {1} pointers, to its inputs and results, and then {2} of long long");
}}
)";

class UserKernelCall final : public kernels::Call {
 public:
  UserKernelCall(Context& context, const kernels::Problem& problem)
      : sizes_(std::get<Dims>(problem.attributes[4])) {
    const std::string name = kernels::name_of_custom(problem);
    const std::size_t tensors = problem.operands.size() + problem.results.size();
    CallSource source = CallSource::of_user(
        name, kernels::cuda_source_of_custom(problem) +
                  format_text(kSignatureCheck, name, tensors, sizes_.size() - 2));
    for (std::size_t i = 0; i < problem.operands.size(); ++i)
      source.with_type(format_text("Input{}", i), problem.operands[i].dtype);
    for (std::size_t i = 0; i < problem.results.size(); ++i)
      source.with_type(format_text("Result{}", i), problem.results[i].dtype);
    function_ = source.kernel(context, name.c_str());
  }

  std::string name() const override { return "a user's kernel"; }
  std::size_t workspace_bytes() const override { return 0; }

  void run(const kernels::Arguments& arguments) const override {
    std::vector<std::uint64_t> words;
    for (const void* operand : arguments.operands) words.push_back(device_address(operand));
    for (const void* result : arguments.results) words.push_back(device_address(result));
    words.insert(words.end(), sizes_.begin() + 2, sizes_.end());
    std::vector<void*> parameters;
    for (std::uint64_t& word : words) parameters.push_back(&word);
    if (sizes_[0] == 0) return;
    launch_kernel({function_, sizes_[0], static_cast<unsigned>(sizes_[1])}, parameters.data(),
                  static_cast<CUstream>(arguments.stream));
  }

 private:
  Dims sizes_;  // The blocks, the threads of a block, and then the kernel's integer arguments.
  CUfunction function_;
};

}  // namespace

kernels::CallKind user_kernel_kind(Context& context) {
  return {.op = kernels::kCustomOp,
          .candidates = [&context](const kernels::Problem& problem,
                                   bool) -> std::vector<kernels::Candidate> {
            if (kernels::cuda_source_of_custom(problem).empty()) return {};
            // Made here, so that an error in the source is thrown, and not taken for a refusal.
            const kernels::CallRef call = std::make_shared<UserKernelCall>(context, problem);
            return {{.name = "kernel", .plan = [call] { return call; }, .trusted = true}};
          },
          .describe =
              [](const kernels::Problem& problem) {
                return kernels::describe_custom(problem,
                                                !kernels::cuda_source_of_custom(problem).empty());
              }};
}

}  // namespace weft::cuda
