// A progress bar: one line that is redrawn on a terminal, and an occasional line in a file.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>

namespace classifier {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

class ProgressBar {
 public:
  // Of one epoch, after which the run has `later_steps` more.
  ProgressBar(std::string title, std::int64_t steps, std::int64_t later_steps,
              std::int64_t images_per_step)
      : title_(std::move(title)),
        steps_(steps),
        later_steps_(later_steps),
        images_per_step_(images_per_step) {}
  ~ProgressBar() {
    if (is_on_screen_) std::fputs("\r\033[K", stderr);
  }

  // The first step may have compiled, so it counts only while there is no other.
  void count_step() {
    if (++steps_taken_ == 1) since_first_ = {};
  }

  double images_per_second() const {
    if (steps_taken_ <= 1) return steps_taken_ * images_per_step_ / since_start_.seconds();
    return (steps_taken_ - 1) * images_per_step_ / since_first_.seconds();
  }

  bool is_due() const {
    return steps_taken_ > 1 && since_shown_.seconds() > (is_terminal_ ? 0.2 : 10);
  }

  void show(std::int64_t step, double loss) {
    constexpr std::int64_t kWidth = 12;
    const std::string bar(kWidth * step / steps_, '#');
    const auto left =
        static_cast<long>((steps_ - step + later_steps_) * images_per_step_ / images_per_second());
    std::fprintf(stderr, "%s%s [%-*s] %ld/%ld  loss %.3f  %.0f images/s  %ld:%02ld:%02ld left%s",
                 is_terminal_ ? "\r" : "", title_.c_str(), int{kWidth}, bar.c_str(), step, steps_,
                 loss, images_per_second(), left / 3600, left / 60 % 60, left % 60,
                 is_terminal_ ? "\033[K" : "\n");
    is_on_screen_ = is_terminal_;
    since_shown_ = {};
  }

 private:
  std::string title_;
  std::int64_t steps_;
  std::int64_t later_steps_;
  std::int64_t images_per_step_;
  std::int64_t steps_taken_ = 0;
  Stopwatch since_start_;
  Stopwatch since_first_;
  Stopwatch since_shown_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool is_on_screen_ = false;
};

}  // namespace classifier
