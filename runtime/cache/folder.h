// The files of the disk cache. Processes share them without locks, so any may die at any time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/file.h"
#include "runtime/cache/entry.h"

namespace weft::cache {

// The time in nanoseconds since 1970.
std::int64_t now();

struct File {
  std::string name;
  std::optional<Kind> kind;  // None for a write that has not finished.
  std::int64_t bytes = 0;    // In whole blocks of 4 KiB.
  std::int64_t used = 0;     // As now() counts.
};

// The folder `entries` in a cache folder. Its files get executed, so it is refused if another user
// could change it, and it is held open so that nobody can swap it after that check. Failures throw
// an Error that says only the cause.
class Folder {
 public:
  static bool exists(const std::filesystem::path& cache);

  // Makes the folder, private to the user, if it is missing.
  explicit Folder(const std::filesystem::path& cache);

  bool is_new() const { return is_new_; }

  // Weft's own files, least recently used first.
  std::vector<File> files() const;

  // Nothing when there is no such file. Throws when it is damaged.
  std::optional<Entry> read(const std::string& name) const;
  void mark_used(const std::string& name) const;

  // The entry appears whole or not at all, and older ones go to keep the folder under `max_bytes`.
  // False, having written nothing, when it would take over half of that.
  bool write(const Entry& entry, std::int64_t max_bytes) const;

  void remove(const std::string& name) const;
  // Removes what dead processes left unfinished, and then the least recently used entries until
  // the rest take at most `max_bytes`. Returns what it removed.
  std::vector<File> trim(std::int64_t max_bytes) const;

 private:
  int open_ledger() const;
  void charge(std::int64_t bytes, std::int64_t max_bytes) const;

  bool is_new_ = false;
  FileDescriptor descriptor_;
};

}  // namespace weft::cache
