#include <sched.h>
#include <weft/settings.h>

#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "runtime/check.h"

namespace weft {
namespace {

constexpr int kMaxThreads = 4096;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int integer_setting(const char* name, int low, int high, int otherwise) {
  const std::string_view text = environment(name);
  if (text.empty()) return otherwise;
  int value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || value < low || value > high) {
    fail("{}: expected an integer from {} to {}, but got '{}'", name, low, high, text);
  }
  return value;
}

int usable_processors() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : 1;
}

std::atomic<int>& thread_count() {
  static std::atomic<int> count =
      integer_setting("WEFT_NUM_THREADS", 1, kMaxThreads, usable_processors());
  return count;
}

// The name as a string that lives for ever.
const char* known_cpu_target(const char* setting, std::string_view name) {
  static constexpr std::array kNames = {"native", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
  for (const char* known : kNames) {
    if (name == known) return known;
  }
  fail("{}: expected native, x86-64, x86-64-v2, x86-64-v3 or x86-64-v4, but got '{}'", setting,
       name);
}

std::atomic<const char*>& cpu_target_name() {
  static std::atomic<const char*> name = [] {
    const std::string_view text = environment("WEFT_CPU_TARGET");
    return known_cpu_target("WEFT_CPU_TARGET", text.empty() ? "native" : text);
  }();
  return name;
}

std::atomic<bool>& tuning_switch() {
  static std::atomic<bool> enabled = integer_setting("WEFT_TUNE", 0, 1, 1) == 1;
  return enabled;
}

std::atomic<bool>& jit_switch() {
  static std::atomic<bool> enabled = integer_setting("WEFT_JIT", 0, 1, 1) == 1;
  return enabled;
}

std::mutex dump_mutex;

std::string& dump_path() {
  // Never destroyed: the destructor of a user's static may still run an op.
  static auto* const path = new std::string(environment("WEFT_DUMP"));
  return *path;
}

std::atomic<bool> tf32_convolution = Tf32Policy().convolution;
std::atomic<bool> tf32_matmul = Tf32Policy().matmul;

}  // namespace

int get_num_threads() { return thread_count(); }

void set_num_threads(int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    fail("set_num_threads: expected 1 to {} threads, but got {}", kMaxThreads, threads);
  }
  thread_count() = threads;
}

std::string cpu_target() { return cpu_target_name().load(); }

void set_cpu_target(std::string_view name) {
  cpu_target_name() = known_cpu_target("set_cpu_target", name);
}

bool tuning_enabled() { return tuning_switch(); }
void set_tuning_enabled(bool enabled) { tuning_switch() = enabled; }

std::string dump_directory() {
  const std::scoped_lock lock(dump_mutex);
  return dump_path();
}

void set_dump_directory(std::string path) {
  const std::scoped_lock lock(dump_mutex);
  dump_path() = std::move(path);
}

bool jit_enabled() { return jit_switch(); }
void set_jit_enabled(bool enabled) { jit_switch() = enabled; }

Tf32Policy tf32_policy() { return {tf32_convolution, tf32_matmul}; }

void set_tf32_policy(Tf32Policy policy) {
  tf32_convolution = policy.convolution;
  tf32_matmul = policy.matmul;
}

}  // namespace weft
