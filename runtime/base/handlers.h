// Whether the caller of a function is prepared to catch its errors.
#pragma once

#include <functional>
#include <string>
#include <typeinfo>

namespace weft {

// Whether an exception that is thrown from here would stop, at a `catch` or a `noexcept`, before it
// has left the function whose frame address is `outermost_frame`. Its class has no virtual base.
// Nothing is thrown, and it takes a few microseconds.
bool would_be_caught(const std::type_info& exception, const void* outermost_frame);

// Calls `body`, and puts what `context` then gives in front of the message of its Error. Since that
// error goes on its way, this does not count as a `catch` for would_be_caught(), and so causes no
// break inside `jit`.
void with_error_context(const std::function<void()>& body,
                        const std::function<std::string()>& context);

}  // namespace weft
