#include "frontend/io/onnx/codec.h"

#include <dlfcn.h>

#include "runtime/base/opened_library.h"

namespace weft::io::onnx {
namespace {

// The address of the module whose definition of `symbol` the program uses, or null.
const void* module_of(const char* symbol) {
  Dl_info found{};
  return dladdr(dlsym(RTLD_DEFAULT, symbol), &found) == 0 ? nullptr : found.dli_fbase;
}

// Whether the program replaces operator new, other than with an allocator that replaces malloc too.
bool has_own_operator_new() {
  const void* module = module_of("_Znwm");
  return module != module_of("_ZSt15get_new_handlerv") && module != module_of("malloc");
}

// Deep binding makes the plugin and libonnx use their own protobuf, even where the program has
// loaded another. AddressSanitizer and ThreadSanitizer refuse it. It also makes them use the
// standard operator new, and what they allocate is deleted on this side.
int plugin_binding() {
  const bool is_sanitized =
      module_of("__asan_init") != nullptr || module_of("__tsan_init") != nullptr;
  return is_sanitized || has_own_operator_new() ? 0 : RTLD_DEEPBIND;
}

struct Plugin : OpenedLibrary {
  Plugin() : OpenedLibrary("ONNX files", WEFT_ONNX_PLUGIN, plugin_binding()) {}

  WEFT_OPENED_FUNCTION(weft_onnx_codec);
};

}  // namespace

const Codec& codec() {
  static const Codec* const instance = Plugin().weft_onnx_codec();
  return *instance;
}

}  // namespace weft::io::onnx
