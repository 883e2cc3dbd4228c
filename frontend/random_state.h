// Making a function draw the same random numbers when it runs again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "frontend/dispatch.h"

namespace weft::detail {

// While it lives, the calling thread's draws are those in `log`, in order. Any beyond them are
// made as they would have been, and appended. Other threads' draws are not disturbed.
class DrawReplay {
 public:
  explicit DrawReplay(std::vector<dispatch::RandomDraw>& log);
  ~DrawReplay();
  DrawReplay(const DrawReplay&) = delete;
  DrawReplay& operator=(const DrawReplay&) = delete;

  dispatch::RandomDraw draw(std::int64_t count);

 private:
  std::vector<dispatch::RandomDraw>& log_;
  std::size_t next_ = 0;
  DrawReplay* outer_;
};

}  // namespace weft::detail
