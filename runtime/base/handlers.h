// Whether the caller of a function is prepared to catch its errors.
#pragma once

#include <typeinfo>

namespace weft {

// Whether an exception that is thrown from here would stop, at a `catch` or a `noexcept`, before it
// has left the function whose frame address is `outermost_frame`. Its class has no virtual base.
// Nothing is thrown, and it takes a few microseconds.
bool would_be_caught(const std::type_info& exception, const void* outermost_frame);

}  // namespace weft
