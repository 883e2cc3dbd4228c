#include "runtime/dist/world.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>

#include "runtime/base/check.h"
#include "runtime/base/settings.h"
#include "runtime/dist/settings.h"
#include "runtime/dist/transport.h"
#include "runtime/dist/watchdog.h"

namespace weft::dist {
namespace {

constexpr std::string_view kExiting = "exit";

// Only rank 0 knows who is missing from a roll call, so the others give it time to speak first.
constexpr double kGraceSeconds = 1;
// How long a rank that exits with a failure gives the others, to notice or to save their work.
constexpr double kFailureSeconds = 10;

// Text of a fixed size, as it travels.
template <std::size_t kSize>
struct Note {
  explicit Note(std::string_view from = {}) { from.copy(letters.data(), kSize - 1); }
  std::string_view text() const { return letters.data(); }

  std::array<char, kSize> letters{};
};
using Activity = Note<96>;
using Verdict = Note<256>;

std::string doing(int rank, std::string_view activity) {
  return activity == kExiting ? format_text("rank {} is exiting", rank)
                              : format_text("rank {} is in {}", rank, activity);
}

// mpirun and `srun --mpi=pmix` both give their processes a PMIx rank.
bool was_launched() {
  if (std::getenv("PMIX_RANK") != nullptr) return true;
  for (const char* name : {"SLURM_STEP_NUM_TASKS", "PMI_SIZE"}) {
    const char* tasks = std::getenv(name);
    if (tasks == nullptr || std::strtol(tasks, nullptr, 10) <= 1) continue;
    fail(
        "{} is {}, but these processes cannot find each other; start them with Open MPI's mpirun, "
        "or with srun --mpi=pmix",
        name, tasks);
  }
  return false;
}

class World {
 public:
  // Never destroyed: it is needed while the process exits.
  static World& get() {
    static auto* const instance = new World;
    return *instance;
  }

  const Place& place() const { return place_; }

  void roll_call(std::string_view activity) {
    const std::scoped_lock lock(mutex_);
    require_in_step(activity);
  }

  void run(const Collective& collective, const void* in, void* out, std::string_view activity) {
    const std::scoped_lock lock(mutex_);
    require_in_step(activity);
    const Deadline deadline(waiting(activity, "the others' data"), timeout_seconds());
    transport_->run(collective, static_cast<const std::byte*>(in), static_cast<std::byte*>(out));
  }

 private:
  World() {
    if (!was_launched()) return;
    const Deadline deadline("a rank still waits for the others to join", timeout_seconds());
    transport_ = start_open_mpi();
    place_ = transport_->place();
    share_processors(transport_->processor_sharers());
    on_exit([](int status, void* world) { static_cast<World*>(world)->leave(status); }, this);
  }

  std::string waiting(std::string_view activity, std::string_view awaited) const {
    return format_text("{} and still waits for {}", doing(place_.rank, activity), awaited);
  }

  // Says how the ranks differ; nothing if they do not.
  std::string call_roll(std::string_view activity, double seconds) {
    const Activity own(activity);
    Verdict verdict;
    if (place_.rank != 0) {
      const Deadline deadline(waiting(activity, "the other ranks"), seconds + kGraceSeconds);
      transport_->send(0, own.letters);
      transport_->receive(0, verdict.letters);
      return std::string(verdict.text());
    }
    Deadline deadline(waiting(activity, "the other ranks"), seconds);
    for (int rank = 1; rank < place_.size; ++rank) {
      deadline.describe(waiting(activity, format_text("rank {}", rank)));
      Activity other;
      transport_->receive(rank, other.letters);
      if (other.text() == own.text() || !verdict.text().empty()) continue;
      verdict = Verdict(format_text("{}, but {}", doing(0, activity), doing(rank, other.text())));
    }
    for (int rank = 1; rank < place_.size; ++rank) transport_->send(rank, verdict.letters);
    return std::string(verdict.text());
  }

  void require_in_step(std::string_view activity) {
    if (process_ != getpid()) fail("{}: a process that a rank has forked is no rank", activity);
    if (!transport_) fail("{}: this rank has left the job, since it is exiting", activity);
    const std::string difference = call_roll(activity, timeout_seconds());
    if (difference.empty()) return;
    fail(
        "the ranks are out of step: {}. Every rank must make the same collective calls, and so "
        "needs the same number of batches",
        difference);
  }

  // A rank that has finished answers roll calls for as long as any other is at work. One that has
  // failed soon exits regardless, and its launcher then ends the others.
  void leave(int status) {
    if (process_ != getpid()) return;
    std::fflush(nullptr);
    std::optional<Deadline> limit;
    if (status != 0) {
      limit.emplace(format_text("rank {} has failed with status {}, and the others have not ended",
                                place_.rank, status),
                    std::min(kFailureSeconds, timeout_seconds()));
    }
    const std::scoped_lock lock(mutex_);
    while (!call_roll(kExiting, INFINITY).empty()) {
    }
    const Deadline deadline(waiting(kExiting, "the other ranks"), timeout_seconds());
    transport_.reset();
  }

  std::mutex mutex_;
  std::unique_ptr<Transport> transport_;
  Place place_;
  const pid_t process_ = getpid();
};

}  // namespace

const Place& place() { return World::get().place(); }

void roll_call(std::string_view activity) {
  if (place().size > 1) World::get().roll_call(activity);
}

void require_world_of(const Collective& collective) {
  if (collective.ranks == place().size) return;
  fail("{}: the program is for {} ranks, but this job has {}", to_string(collective),
       collective.ranks, place().size);
}

void run_on_host(const Collective& collective, const void* in, void* out,
                 std::string_view activity) {
  require_world_of(collective);
  if (collective.ranks == 1) {
    std::memcpy(out, in, collective.bytes());
  } else {
    World::get().run(collective, in, out, activity.empty() ? to_string(collective) : activity);
  }
}

}  // namespace weft::dist
