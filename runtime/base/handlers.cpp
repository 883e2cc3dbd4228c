// The Itanium C++ ABI throws in two phases. The first only asks each frame's personality routine
// whether it has a handler, and changes nothing. This is that phase, over a part of the stack.
#include "runtime/base/handlers.h"

#include <cxxabi.h>
#include <unwind.h>
#include <weft/error.h>

#include <cstdint>
#include <memory>

namespace weft {

// That of all C++ code. The ABI fixes its name and its signature, but no header declares it.
_Unwind_Reason_Code cxx_personality(int version, _Unwind_Action actions,
                                    std::uint64_t exception_class, _Unwind_Exception* header,
                                    _Unwind_Context* context) asm("__gxx_personality_v0");

namespace {

struct Search {
  _Unwind_Exception* header;
  std::uintptr_t end;
  bool found = false;
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* frame, void* state) {
  Search& search = *static_cast<Search*>(state);
  if (_Unwind_GetCFA(frame) > search.end) return _URC_NORMAL_STOP;
  if (_Unwind_GetRegionStart(frame) == reinterpret_cast<std::uintptr_t>(&with_error_context)) {
    return _URC_NO_REASON;
  }
  search.found = cxx_personality(1, _UA_SEARCH_PHASE, search.header->exception_class, search.header,
                                 frame) == _URC_HANDLER_FOUND;
  return search.found ? _URC_NORMAL_STOP : _URC_NO_REASON;
}

}  // namespace

bool would_be_caught(const std::type_info& exception, const void* outermost_frame) {
  // Handlers are matched by type alone, so the object is never constructed.
  const std::unique_ptr<void, void (*)(void*)> object(abi::__cxa_allocate_exception(1),
                                                      abi::__cxa_free_exception);
  abi::__cxa_init_primary_exception(object.get(), const_cast<std::type_info*>(&exception), nullptr);
  // The unwinder's header comes directly before the object.
  Search search{static_cast<_Unwind_Exception*>(object.get()) - 1,
                reinterpret_cast<std::uintptr_t>(outermost_frame)};
  _Unwind_Backtrace(visit_frame, &search);
  return search.found;
}

// Its frame is told by its address.
[[gnu::noinline]] void with_error_context(const std::function<void()>& body,
                                          const std::function<std::string()>& context) {
  try {
    body();
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error)) throw;
    throw Error(context() + ": " + error.what());
  }
}

}  // namespace weft
