// Changing how a stretch of code draws random numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "frontend/tensor/dispatch.h"

namespace weft::detail {

// While it lives, the calling thread's draws go to it. Other threads' draws are not disturbed.
class DrawScope {
 public:
  DrawScope();
  virtual ~DrawScope();
  DrawScope(const DrawScope&) = delete;
  DrawScope& operator=(const DrawScope&) = delete;

  virtual dispatch::RandomDraw draw(std::int64_t count) = 0;

 protected:
  // The draw that there would be without this scope.
  dispatch::RandomDraw draw_outside(std::int64_t count) const;

 private:
  DrawScope* outer_;
};

// Gives the draws in `log`, in order. Any beyond them are made as they would have been, and
// appended.
class DrawReplay final : public DrawScope {
 public:
  explicit DrawReplay(std::vector<dispatch::RandomDraw>& log) : log_(log) {}

  dispatch::RandomDraw draw(std::int64_t count) override;

 private:
  std::vector<dispatch::RandomDraw>& log_;
  std::size_t next_ = 0;
};

}  // namespace weft::detail
