// Ends the job when a rank has waited too long for the others. A call that is stuck in MPI or on a
// GPU cannot be interrupted, so a thread ends the process, and the launcher then ends the rest.
#pragma once

#include <string>
#include <string_view>

namespace weft::dist {

// Prints `message`, and exits with a failure at once.
[[noreturn]] void end_job(std::string_view message);

// Ends the job if it lives for longer than `seconds`. Time for which the process was suspended does
// not count.
class Deadline {
 public:
  // `wait` is as in "rank 0 still waits in barrier for rank 1".
  Deadline(std::string wait, double seconds);
  ~Deadline();
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;

  void describe(std::string wait);

 private:
  friend class Watchdog;

  std::string wait_;
  double limit_;
  double waited_ = 0;
};

}  // namespace weft::dist
