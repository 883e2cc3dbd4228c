#include "runtime/base/settings.h"

#include <weft/cache.h>
#include <weft/settings.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <optional>
#include <sstream>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/base/environment.h"
#include "runtime/base/fork.h"
#include "runtime/base/parse.h"
#include "runtime/base/processors.h"

namespace weft {
namespace {

constexpr int kMaxThreads = 4096;
constexpr std::int64_t kDefaultCacheBytes = std::int64_t{1} << 30;

int integer_setting(const char* name, int low, int high, int otherwise) {
  const std::string_view text = environment(name);
  if (text.empty()) return otherwise;
  const int value = parse_number<int>(text).value_or(low - 1);
  if (value < low || value > high) {
    fail("{}: expected an integer from {} to {}, but got '{}'", name, low, high, text);
  }
  return value;
}

// OMP_NUM_THREADS has a number for each level of nesting. OpenMP itself warns of a bad one.
std::optional<int> threads_from_environment() {
  if (const int own = integer_setting("WEFT_NUM_THREADS", 1, kMaxThreads, 0)) return own;
  int outermost = 0;
  std::istringstream(std::string(environment("OMP_NUM_THREADS"))) >> outermost;
  return outermost > 0 ? std::optional(std::min(outermost, kMaxThreads)) : std::nullopt;
}

std::atomic<int>& thread_count() {
  static std::atomic<int> count = threads_from_environment().value_or(usable_processors());
  return count;
}

std::atomic<bool> threads_chosen = false;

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
  static std::atomic<bool> enabled = environment_switch("WEFT_TUNE", true);
  return enabled;
}

std::atomic<bool>& jit_switch() {
  static std::atomic<bool> enabled = environment_switch("WEFT_JIT", true);
  return enabled;
}

constinit ForkSafeMutex path_mutex;

// Empty if the variable holds a switch's word.
std::string_view folder_setting(const char* name) {
  const std::string_view text = environment(name);
  return as_switch(text).has_value() ? "" : text;
}

std::string_view initial_dump_path() {
  const std::string_view text = environment("WEFT_DUMP");
  if (as_switch(text).value_or(false)) {
    fail("WEFT_DUMP: expected a folder, but got '{0}'. For a folder of that name, write ./{0}",
         text);
  }
  return folder_setting("WEFT_DUMP");
}

std::string& dump_path() {
  // Never destroyed: the destructor of a user's static may still run an op.
  static auto* const path = new std::string(initial_dump_path());
  return *path;
}

std::atomic<bool>& cache_switch() {
  static std::atomic<bool> enabled = environment_switch("WEFT_CACHE", true) &&
                                     as_switch(environment("WEFT_CACHE_DIR")).value_or(true);
  return enabled;
}

std::atomic<std::int64_t>& cache_cap() {
  static std::atomic<std::int64_t> bytes = [] {
    const std::string_view text = environment("WEFT_CACHE_MAX_BYTES");
    return text.empty() ? kDefaultCacheBytes : parse_byte_count("WEFT_CACHE_MAX_BYTES", text);
  }();
  return bytes;
}

// Absolute, so that the cache stays where it is when the process changes its working folder.
std::string resolve_cache_path(std::filesystem::path path) {
  if (!path.empty()) {
    std::error_code gives_an_empty_path;
    return std::filesystem::absolute(path, gives_an_empty_path);
  }
  if (path = environment("XDG_CACHE_HOME"); path.is_absolute()) return path / "weft";
  if (path = environment("HOME"); path.is_absolute()) return path / ".cache/weft";
  return "";
}

std::string& cache_path() {
  // Never destroyed, likewise.
  static auto* const path = new std::string(resolve_cache_path(folder_setting("WEFT_CACHE_DIR")));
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
  threads_chosen = true;
}

void share_processors(int ranks) {
  if (threads_chosen || threads_from_environment()) return;
  thread_count() = std::max(1, usable_processors() / ranks);
}

std::string cpu_target() { return cpu_target_name().load(); }

void set_cpu_target(std::string_view name) {
  cpu_target_name() = known_cpu_target("set_cpu_target", name);
}

bool tuning_enabled() { return tuning_switch(); }
void set_tuning_enabled(bool enabled) { tuning_switch() = enabled; }

std::string dump_directory() {
  const std::scoped_lock lock(path_mutex);
  return dump_path();
}

void set_dump_directory(std::string path) {
  const std::scoped_lock lock(path_mutex);
  dump_path() = std::move(path);
}

bool cache_enabled() { return cache_switch(); }
void set_cache_enabled(bool enabled) { cache_switch() = enabled; }

std::string cache_directory() {
  const std::scoped_lock lock(path_mutex);
  return cache_path();
}

void set_cache_directory(const std::string& path) {
  const std::scoped_lock lock(path_mutex);
  cache_path() = resolve_cache_path(path);
}

std::int64_t cache_max_bytes() { return cache_cap(); }

void set_cache_max_bytes(std::int64_t bytes) {
  if (bytes < 0) fail("set_cache_max_bytes: expected 0 or more bytes, but got {}", bytes);
  cache_cap() = bytes;
}

bool jit_enabled() { return jit_switch(); }
void set_jit_enabled(bool enabled) { jit_switch() = enabled; }

Tf32Policy tf32_policy() { return {tf32_convolution, tf32_matmul}; }

void set_tf32_policy(Tf32Policy policy) {
  tf32_convolution = policy.convolution;
  tf32_matmul = policy.matmul;
}

}  // namespace weft
