#include "jit/profiler/session.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <new>
#include <utility>

#include "runtime/base/fork.h"

namespace weft::profiler::detail {
namespace {

struct Registry {
  ForkSafeMutex mutex;
  Sessions sessions;
};

Registry& registry() {
  // Never destroyed: the destructor of a user's static may still run an op.
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Session::add(const Activity& activity, std::int64_t start, std::int64_t end) {
  thread_local const auto thread = static_cast<int>(syscall(SYS_gettid));
  const std::scoped_lock lock(mutex_);
  if (closed_) return;
  try {
    auto& [kept, totals] = *totals_.try_emplace(activity).first;
    ++totals.calls;
    totals.nanoseconds += end - start;
    if (events_.size() < max_events_) return events_.push_back({&kept, start, end, thread});
    ++dropped_events_;
  } catch (const std::bad_alloc&) {
    ++dropped_events_;  // A destructor is calling.
  }
}

void Session::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

std::vector<Row> Session::rows() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Row> rows;
  for (const auto& [activity, totals] : totals_) {
    const auto calls = static_cast<double>(totals.calls);
    rows.push_back({.kind = activity.kind,
                    .name = activity.name,
                    .ops = activity.ops,
                    .device = activity.gpu < 0 ? Device::cpu() : Device::cuda(activity.gpu),
                    .calls = totals.calls,
                    .seconds = static_cast<double>(totals.nanoseconds) * 1e-9,
                    .bytes = calls * static_cast<double>(activity.bytes),
                    .flops = calls * activity.flops});
  }
  std::ranges::sort(rows, std::greater(), &Row::seconds);
  return rows;
}

std::vector<Event> Session::events() const {
  const std::scoped_lock lock(mutex_);
  return events_;
}

std::int64_t Session::dropped_events() const {
  const std::scoped_lock lock(mutex_);
  return dropped_events_;
}

Sessions active_sessions() {
  const std::scoped_lock lock(registry().mutex);
  return registry().sessions;
}

void activate(std::shared_ptr<Session> session) {
  const std::scoped_lock lock(registry().mutex);
  registry().sessions.push_back(std::move(session));
  any_session_active = true;
}

void deactivate(const std::shared_ptr<Session>& session) {
  const std::scoped_lock lock(registry().mutex);
  std::erase(registry().sessions, session);
  any_session_active = !registry().sessions.empty();
}

Range::Range(Activity activity) : activity_(std::move(activity)) {}

Range::~Range() {
  const std::int64_t end = now();
  for (const auto& session : sessions_) session->add(activity_, start_, end);
}

}  // namespace weft::profiler::detail
