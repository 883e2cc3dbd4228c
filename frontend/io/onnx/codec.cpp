#include "frontend/io/onnx/codec.h"

#include <dlfcn.h>

#include "runtime/base/opened_library.h"

namespace weft::io::onnx {
namespace {

// Deep binding makes the plugin and libonnx use their own protobuf, even where the program has
// loaded another. AddressSanitizer and ThreadSanitizer refuse it.
int plugin_binding() {
  const auto has = [](const char* symbol) { return dlsym(RTLD_DEFAULT, symbol) != nullptr; };
  return has("__asan_init") || has("__tsan_init") ? 0 : RTLD_DEEPBIND;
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
