// A line on the terminal that says what a slow compile is doing.
#pragma once

#include <string_view>

namespace weft {

// Lives as long as one compile. When the last one goes, so does the line.
class Progress {
 public:
  Progress();
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  // Shows `activity` once compiling has lasted a second. Any thread may call it.
  static void report(std::string_view activity);
};

}  // namespace weft
