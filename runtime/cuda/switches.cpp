#include "runtime/cuda/switches.h"

#include "runtime/base/check.h"
#include "runtime/base/environment.h"

namespace weft::cuda {
namespace {

bool is_on(const char* name) {
  const std::string_view text = environment(name);
  if (!text.empty() && text != "0" && text != "1") {
    fail("{}: expected 0 or 1, but got '{}'", name, text);
  }
  return text != "0";
}

}  // namespace

bool early_start_enabled() { return is_on("WEFT_CUDA_EARLY_START"); }

bool parallel_branch_enabled() { return is_on("WEFT_CUDA_PARALLEL_BRANCH"); }

}  // namespace weft::cuda
