// libwebp and libtiff are opened when the first such file is read, so that other programs do not
// load them at start-up. They are found as Weft's other libraries are, by its own search path.
#pragma once

#include <dlfcn.h>

#include "runtime/base/check.h"

namespace weft::io {

// Never closed. A struct derives from it, and has a WEFT_CODEC_FUNCTION for each that it calls.
class CodecLibrary {
 protected:
  CodecLibrary(const char* format, const char* soname)
      : soname_(soname), handle_(dlopen(soname, RTLD_LAZY | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail("cannot load the library for {} images: {}", format, dlerror());
  }

  void* symbol(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) fail("{} is too old: it has no {}", soname_, name);
    return address;
  }

 private:
  const char* soname_;
  void* handle_;
};

}  // namespace weft::io

#define WEFT_CODEC_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(symbol(#name))
