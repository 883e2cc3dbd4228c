// Finding the line of the user's code that a call into Weft came from.
#pragma once

#include <memory>
#include <string>

namespace weft {

// A thread's stack at one moment. Taking it costs microseconds, and reading it much more.
class CallStack {
 public:
  // No stack.
  CallStack() = default;
  static CallStack current();

  // "train.cpp:12", for the innermost frame outside Weft and the standard library. Without debug
  // information it says what it can, and how to get more.
  std::string user_line() const;

 private:
  struct Frames;

  std::shared_ptr<const Frames> frames_;
};

}  // namespace weft
