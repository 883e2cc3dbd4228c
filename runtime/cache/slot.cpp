#include "runtime/cache/slot.h"

#include <weft/cache.h>

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/base/build_id.h"
#include "runtime/base/dump.h"
#include "runtime/base/fork.h"
#include "runtime/base/log.h"
#include "runtime/cache/folder.h"

namespace weft::cache {
namespace {

std::atomic<std::int64_t> hits = 0;
std::atomic<std::int64_t> misses = 0;
std::atomic<std::int64_t> writes = 0;

// This process's dealings with one folder.
struct History {
  std::atomic<bool> opened = false;
  std::atomic<bool> warned = false;
};

History& history_of(const std::string& directory) {
  // Never destroyed: the destructor of a user's static may still run an op.
  static auto* const histories = new std::map<std::string, History>;
  static ForkSafeMutex mutex;
  const std::scoped_lock lock(mutex);
  return (*histories)[directory];
}

void with_folder(const std::function<void(const Folder&)>& use) {
  const std::string directory = cache_directory();
  History& history = history_of(directory);
  const auto warn = [&](std::string_view what) {
    const auto log = history.warned.exchange(true) ? log_debug : log_warning;
    log(format_text("the cache folder {:?}: {}", directory, what));
  };
  try {
    if (build_id().empty()) fail("Weft was linked without --build-id");
    const bool opened_before = history.opened;
    const Folder folder(directory);
    history.opened = true;
    if (folder.is_new() && opened_before) warn("it was deleted, and starts again empty");
    use(folder);
  } catch (const Error& error) {
    warn(format_text("{}; what is compiled now will not be kept", error.what()));
  }
}

}  // namespace

Slot::Slot(Kind kind, Fields subject, const Fields& environment) : key_{kind, std::move(subject)} {
  key_.fields.insert(key_.fields.end(), environment.begin(), environment.end());
  key_.fields.push_back({"build", build_id()});
}

std::optional<Entry> Slot::find() {
  if (!cache_enabled()) return std::nullopt;
  // A dump needs the compiler to run, but should show the algorithms that are in use.
  const bool ignored = dumping() && key_.kind != Kind::Tuning;
  if (ignored) rejection_ = "WEFT_DUMP was set";
  std::optional<Entry> entry = ignored ? std::nullopt : peek();
  ++(entry ? hits : misses);
  return entry;
}

std::optional<Entry> Slot::peek() {
  if (!cache_enabled()) return std::nullopt;
  std::optional<Entry> entry;
  with_folder([&](const Folder& folder) {
    const std::string name = file_name(key_);
    try {
      entry = folder.read(name);
    } catch (const Error& error) {
      rejection_ = error.what();
      log_info(format_text("the cache entry {} is made again: {}", name, rejection_));
    }
    if (entry) folder.mark_used(name);
  });
  return entry;
}

void Slot::reject(std::string reason) {
  rejection_ = std::move(reason);
  --hits;
  ++misses;
}

void Slot::store(std::string data, Fields texts) {
  if (!cache_enabled()) return;
  const std::int64_t max_bytes = cache_max_bytes();
  const Entry entry{key_, now(), rejection_, std::move(texts), std::move(data)};
  with_folder([&](const Folder& folder) {
    if (folder.write(entry, max_bytes)) {
      ++writes;
    } else {
      log_info(
          format_text("a {} is too large for a cache of {} bytes", name_of(key_.kind), max_bytes));
    }
  });
}

}  // namespace weft::cache

weft::CacheStats weft::cache_stats() { return {cache::hits, cache::misses, cache::writes}; }
