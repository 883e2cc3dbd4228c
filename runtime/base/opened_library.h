// A library that is opened when it is first needed, so that other programs do not load it at
// start-up. It is found as Weft's other libraries are, by Weft's own search path.
#pragma once

#include <dlfcn.h>

#include "runtime/base/check.h"

namespace weft {

// Never closed. A struct derives from it, and has a WEFT_OPENED_FUNCTION for each that it calls.
class OpenedLibrary {
 protected:
  // `purpose` completes "the library for ...".
  OpenedLibrary(const char* purpose, const char* soname, int flags = 0);

  void* symbol(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) fail("{} is too old: it has no {}", soname_, name);
    return address;
  }

 private:
  const char* soname_;
  void* handle_;
};

}  // namespace weft

#define WEFT_OPENED_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(symbol(#name))
