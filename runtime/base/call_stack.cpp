#include "runtime/base/call_stack.h"

#if WEFT_WITH_STACKTRACE

#include <optional>
#include <stacktrace>
#include <string_view>

namespace weft {
namespace {

// "weft::Tensor weft::f<int>(int)::{lambda()#1}::operator()()" gives "weft::f".
std::string qualified_name(std::string_view description) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name;
  int depth = 0;
  for (std::size_t i = 0; i < description.size(); ++i) {
    const char c = description[i];
    if (description.substr(i).starts_with(kAnonymous)) {
      i += kAnonymous.size() - 1;
    } else if (c == '<' || c == '>') {
      depth += c == '<' ? 1 : -1;
    } else if (depth == 0 && c == '(') {
      break;
    } else if (depth == 0 && c == ' ') {
      name.clear();
    } else if (depth == 0) {
      name += c;
    }
  }
  return name;
}

// Weft's source directory as the debug information spells it, which compiler caches and prefix maps
// change. A stack starts in this file. None if Weft has no debug information.
std::optional<std::string> source_directory(const std::stacktrace& trace) {
  const std::string file = trace.empty() ? "" : trace[0].source_file();
  const std::size_t length = file.rfind("runtime/");
  if (length == std::string::npos) return std::nullopt;
  return file.substr(0, length);
}

bool in_library(const std::stacktrace_entry& frame, const std::optional<std::string>& sources) {
  const std::string name = qualified_name(frame.description());
  const std::string file = frame.source_file();
  const auto in_layer = [&](const char* layer) {
    return sources && file.starts_with(*sources + layer);
  };
  return name.starts_with("weft::") || name.starts_with("std::") ||
         file.contains("include/weft/") || file.contains("include/c++/") ||
         // Debug information names a function without its scope if it is local to its file.
         in_layer("frontend/") || in_layer("tracer/") || in_layer("autograd/");
}

}  // namespace

struct CallStack::Frames {
  std::stacktrace trace;
};

CallStack CallStack::current() {
  CallStack stack;
  stack.frames_ = std::make_shared<const Frames>(std::stacktrace::current());
  return stack;
}

std::string CallStack::user_line() const {
  if (!frames_) return "an unknown line";
  const std::optional<std::string> sources = source_directory(frames_->trace);
  for (const std::stacktrace_entry& frame : frames_->trace) {
    if (in_library(frame, sources)) continue;
    if (frame.source_line() != 0) {
      return frame.source_file() + ":" + std::to_string(frame.source_line());
    }
    // A stripped library's frames have no names.
    if (frame.description().empty()) continue;
    return "a line of " + frame.description() + " (compile it with -g to see which)";
  }
  return "an unknown line (compile with -g to see it)";
}

}  // namespace weft

#else

namespace weft {

CallStack CallStack::current() { return {}; }

std::string CallStack::user_line() const {
  return "an unknown line (Weft was built without std::stacktrace)";
}

}  // namespace weft

#endif
