#include "runtime/cache/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <system_error>
#include <tuple>

#include "runtime/base/arithmetic.h"
#include "runtime/base/hash.h"

namespace weft::cache {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEntries = "entries";
constexpr std::string_view kUnfinished = ".unfinished";
// Grows by a byte for each block written, so its size says when the folder may be full. Appending
// needs no lock, and trim() corrects the count.
constexpr const char* kLedger = "usage";

constexpr std::int64_t kBlockBytes = 4096;
constexpr std::int64_t kMaxEntryBytes = std::int64_t{1} << 30;
// Shares of the cap. The first leaves room for the ledger and the directory itself, and the gap
// between them makes listing the folder rare.
constexpr double kTrimAbove = 0.95;
constexpr double kTrimTo = 0.8;
constexpr std::chrono::nanoseconds kLongestWrite = std::chrono::minutes(10);

constexpr int kOpenFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

template <typename Result>
Result checked(Result result, std::string_view action) {
  if (result < 0) fail("cannot {}: {}", action, std::generic_category().message(errno));
  return result;
}

struct stat status_of(const FileDescriptor& file) {
  struct stat status{};
  checked(::fstat(file.get(), &status), "examine a file");
  return status;
}

void require_trusted(const struct stat& status, std::string_view what) {
  if (status.st_uid != ::geteuid() && status.st_uid != 0) fail("{} belongs to another user", what);
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) fail("other users can write to {}", what);
}

// Passing this limit is not an error but a signal, which ends the process.
void require_allowed_size(std::int64_t bytes) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(bytes) > limit.rlim_cur) {
    fail("cannot write: the process's files are limited to {} bytes", limit.rlim_cur);
  }
}

// A regular file takes fewer bytes than it is given only when it has no room for more.
void append(const FileDescriptor& file, std::string_view bytes) {
  require_allowed_size(status_of(file).st_size + std::ssize(bytes));
  if (checked(::write(file.get(), bytes.data(), bytes.size()), "write") != std::ssize(bytes)) {
    fail("cannot write: the disk is full");
  }
}

std::int64_t on_disk(std::int64_t bytes) { return round_up(bytes, kBlockBytes); }

// Whether this call made it.
bool make_private_folders(const fs::path& path) {
  int result = ::mkdir(path.c_str(), S_IRWXU);
  if (result != 0 && errno == ENOENT && path.has_relative_path()) {
    make_private_folders(path.parent_path());
    result = ::mkdir(path.c_str(), S_IRWXU);
  }
  if (result != 0 && errno == EEXIST) return false;
  checked(result, "make it");
  return true;
}

int open_entries(const fs::path& cache, bool& is_new) {
  if (cache.empty()) fail("there is none: set WEFT_CACHE_DIR or HOME");
  const fs::path path = cache / kEntries;
  const auto open = [&] { return ::open(path.c_str(), O_RDONLY | O_DIRECTORY | kOpenFlags); };
  int descriptor = open();
  if (descriptor < 0 && errno == ENOENT) {
    is_new = make_private_folders(path);
    descriptor = open();
  }
  return checked(descriptor, "open 'entries' as a folder");
}

std::string unused_name() {
  Hash random;
  checked(::getrandom(&random, sizeof(random), 0), "name a file");
  return to_string(random).append(kUnfinished);
}

bool is_unfinished(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == 2 * sizeof(Hash) &&
         name.substr(2 * sizeof(Hash)) == kUnfinished;
}

}  // namespace

std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

bool Folder::exists(const fs::path& cache) {
  struct stat status{};
  return ::lstat((cache / kEntries).c_str(), &status) == 0 || errno != ENOENT;
}

Folder::Folder(const fs::path& cache) : descriptor_(open_entries(cache, is_new_)) {
  require_trusted(status_of(descriptor_), "its folder 'entries'");
}

std::vector<File> Folder::files() const {
  const int own = checked(::openat(descriptor_.get(), ".", O_RDONLY | kOpenFlags), "list it");
  const std::unique_ptr<DIR, decltype([](DIR* open) { ::closedir(open); })> listing(
      ::fdopendir(own));
  checked(listing ? 0 : -1, "list it");
  std::vector<File> files;
  while (const dirent* item = ::readdir(listing.get())) {
    const std::optional<Kind> kind = kind_of_file(item->d_name);
    struct stat status{};
    if ((!kind && !is_unfinished(item->d_name)) ||
        ::fstatat(own, item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode)) {
      continue;
    }
    files.push_back({item->d_name, kind, on_disk(status.st_size),
                     status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec});
  }
  std::ranges::sort(files, {}, [](const File& file) { return std::tie(file.used, file.name); });
  return files;
}

std::optional<Entry> Folder::read(const std::string& name) const {
  const int number = ::openat(descriptor_.get(), name.c_str(), O_RDONLY | kOpenFlags);
  if (number < 0 && errno == ENOENT) return std::nullopt;
  const FileDescriptor file(number);
  const struct stat status = status_of(file);
  if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
  if (status.st_size > kMaxEntryBytes) fail("it is larger than any entry");
  require_trusted(status, "it");
  std::string bytes(status.st_size, '\0');
  bytes.resize(checked(::read(file.get(), bytes.data(), bytes.size()), "read it"));
  Entry entry = parse_entry(bytes);
  if (file_name(entry.key) != name) fail("it holds another key than its name says");
  return entry;
}

// A read-only cache still serves, so failure does not matter.
void Folder::mark_used(const std::string& name) const {
  ::utimensat(descriptor_.get(), name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

// There is no fsync, which would take longer than most compiles: the checksum finds an entry that a
// power cut has torn.
bool Folder::write(const Entry& entry, std::int64_t max_bytes) const {
  const std::string bytes = encode(entry);
  if (on_disk(std::ssize(bytes)) > std::min(max_bytes / 2, kMaxEntryBytes)) return false;
  const int folder = descriptor_.get();
  const std::string unfinished = unused_name();
  const FileDescriptor file(
      checked(::openat(folder, unfinished.c_str(), O_WRONLY | O_CREAT | O_EXCL | kOpenFlags, 0600),
              "write"));
  try {
    append(file, bytes);
    if (::renameat(folder, unfinished.c_str(), folder, file_name(entry.key).c_str()) != 0) {
      if (errno == ENOENT) return true;  // The cache has just been cleared.
      checked(-1, "put an entry in place");
    }
  } catch (const Error&) {
    ::unlinkat(folder, unfinished.c_str(), 0);
    throw;
  }
  charge(on_disk(std::ssize(bytes)), max_bytes);
  return true;
}

int Folder::open_ledger() const {
  return checked(
      ::openat(descriptor_.get(), kLedger, O_WRONLY | O_CREAT | O_APPEND | kOpenFlags, 0600),
      "write");
}

void Folder::charge(std::int64_t bytes, std::int64_t max_bytes) const {
  const auto share = [&](double part) {
    return static_cast<std::int64_t>(part * static_cast<double>(max_bytes));
  };
  const FileDescriptor ledger(open_ledger());
  const std::int64_t counted = status_of(ledger).st_size * kBlockBytes;
  if (counted + bytes > share(kTrimAbove)) {
    trim(share(kTrimTo));
  } else if (counted == 0) {  // The ledger may have been deleted.
    trim(share(kTrimAbove));
  } else {
    append(ledger, std::string(bytes / kBlockBytes, '\0'));
  }
}

void Folder::remove(const std::string& name) const {
  if (::unlinkat(descriptor_.get(), name.c_str(), 0) != 0 && errno != ENOENT) {
    checked(-1, "remove " + name);
  }
}

std::vector<File> Folder::trim(std::int64_t max_bytes) const {
  const FileDescriptor ledger(open_ledger());
  const std::int64_t blocks_before = status_of(ledger).st_size;
  const std::vector<File> all = files();
  std::int64_t total = 0;
  for (const File& file : all) total += file.bytes;

  std::vector<File> removed;
  const auto remove_those = [&](const auto& unwanted) {
    for (const File& file : all) {
      if (!unwanted(file)) continue;
      remove(file.name);
      total -= removed.emplace_back(file).bytes;
    }
  };
  const std::int64_t abandoned_before = now() - kLongestWrite.count();
  remove_those([&](const File& file) { return !file.kind && file.used < abandoned_before; });
  remove_those([&](const File& file) { return file.kind && total > max_bytes; });

  // What others have written meanwhile may be counted twice, which only hastens the next trim.
  const std::int64_t blocks =
      total / kBlockBytes + std::max<std::int64_t>(status_of(ledger).st_size - blocks_before, 0);
  require_allowed_size(blocks);
  checked(::ftruncate(ledger.get(), blocks), "write");
  return removed;
}

}  // namespace weft::cache
