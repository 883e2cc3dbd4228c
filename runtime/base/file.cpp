#include "runtime/base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <random>
#include <system_error>

namespace weft {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action) {
  fail("cannot {} the file: {}", action, std::generic_category().message(errno));
}

// The file that saving to `path` replaces: never a link itself, nor a device such as /dev/null.
std::filesystem::path replaced_file(const std::filesystem::path& path) {
  std::error_code absent;
  const std::filesystem::path target = std::filesystem::canonical(path, absent);
  if (absent) return path;
  if (!std::filesystem::is_regular_file(target, absent)) fail("it is not a regular file");
  return target;
}

// A temporary file is named ".weft-HOST-RANDOM.tmp", and its writer holds a lock on it, which the
// kernel drops when the writer dies.
constexpr std::string_view kTemporaryPrefix = ".weft-";
constexpr std::string_view kTemporarySuffix = ".tmp";

// A network file system may not show one host the locks of another. There a file counts as
// abandoned only when it has not been written to for this long.
constexpr std::time_t kLongestPauseSeconds = 600;

// Listing this many names takes about as long as flushing a small file to disk.
constexpr std::size_t kNamesListedPerSave = 1000;

std::string prefix_of_this_host() {
  utsname host{};
  ::uname(&host);
  return format_text("{}{:x}-", kTemporaryPrefix, std::hash<std::string_view>()(host.nodename));
}

bool is_temporary(std::string_view name) {
  return name.starts_with(kTemporaryPrefix) && name.ends_with(kTemporarySuffix) &&
         name.find_first_not_of("0123456789abcdef-", kTemporaryPrefix.size()) ==
             name.size() - kTemporarySuffix.size();
}

void remove_if_abandoned(const std::filesystem::path& path) {
  const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (number < 0) return;
  const FileDescriptor file(number);
  const bool is_unlocked = ::flock(number, LOCK_SH | LOCK_NB) == 0;
  if (!is_unlocked && errno == EWOULDBLOCK) return;
  struct stat status{};
  if ((is_unlocked && path.filename().native().starts_with(prefix_of_this_host())) ||
      (::fstat(number, &status) == 0 &&
       std::time(nullptr) - status.st_mtime > kLongestPauseSeconds)) {
    ::unlink(path.c_str());
  }
}

// Removes what killed processes have left in `folder`, as far as this one may. A large folder is
// listed only at some saves, the first among them, so that filling one takes linear time.
void remove_abandoned_files(const std::filesystem::path& folder) {
  struct LargeFolder {
    std::size_t hash;
    std::size_t saves_to_skip;
  };
  // It has no destructor, since files are also saved while the process exits.
  thread_local std::array<LargeFolder, 64> large_folders{};
  const std::size_t hash = hash_value(folder);
  LargeFolder& known = large_folders[hash % large_folders.size()];
  if (known.hash == hash && known.saves_to_skip > 0) {
    --known.saves_to_skip;
    return;
  }
  std::size_t names = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder / ".", error), end; !error && entry != end;
       entry.increment(error), ++names) {
    if (is_temporary(entry->path().filename().native())) remove_if_abandoned(entry->path());
  }
  if (names >= kNamesListedPerSave) known = {hash, names / kNamesListedPerSave};
}

// Makes and locks a temporary file in `folder`, and gives what open() gave.
int open_temporary(const std::filesystem::path& folder, std::filesystem::path& path) {
  remove_abandoned_files(folder);
  std::random_device random;
  while (true) {
    path = folder / format_text("{}{:08x}{:08x}{}", prefix_of_this_host(), random(), random(),
                                kTemporarySuffix);
    const int number = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (number < 0) return number;
    while (::flock(number, LOCK_EX) != 0 && errno == EINTR) {
    }
    // Until it was locked, another saver could take it for abandoned.
    if (::access(path.c_str(), F_OK) == 0 || errno != ENOENT) return number;
    ::close(number);
  }
}

}  // namespace

FileDescriptor::FileDescriptor(int number) : number_(number) {
  if (number < 0) fail_with_errno("open");
}

FileDescriptor::~FileDescriptor() { ::close(number_); }

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const std::filesystem::path& path)
    : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (::fstat(descriptor_.get(), &status) != 0) fail_with_errno("examine");
  if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
  size_ = static_cast<std::uint64_t>(status.st_size);
}

void InputFile::read(std::uint64_t offset, void* out, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    const ssize_t got = ::pread(descriptor_.get(), static_cast<char*>(out) + done, count - done,
                                static_cast<off_t>(offset + done));
    if (got == 0) fail("the file is truncated");
    if (got < 0 && errno != EINTR) fail_with_errno("read");
    if (got > 0) done += static_cast<std::size_t>(got);
  }
}

std::string InputFile::read_start(std::uint64_t count) const {
  std::string bytes(std::min(count, size_), '\0');
  read(0, bytes.data(), bytes.size());
  return bytes;
}

ReplacementFile::ReplacementFile(const std::filesystem::path& path)
    : target_(replaced_file(path)), descriptor_(open_temporary(target_.parent_path(), temporary_)) {
  // A private file stays private. Some file systems have no permissions, so this may fail.
  struct stat old{};
  if (::stat(target_.c_str(), &old) == 0) ::fchmod(descriptor_.get(), old.st_mode & 0777);
}

ReplacementFile::~ReplacementFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void ReplacementFile::append(const void* data, std::size_t count) {
  for (std::size_t done = 0; done < count;) {
    const ssize_t put =
        ::write(descriptor_.get(), static_cast<const char*>(data) + done, count - done);
    if (put < 0 && errno != EINTR) fail_with_errno("write");
    if (put > 0) done += static_cast<std::size_t>(put);
  }
}

void ReplacementFile::commit() {
  if (::fsync(descriptor_.get()) != 0) fail_with_errno("write");
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_with_errno("replace");
  temporary_.clear();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  ReplacementFile file(path);
  file.append(bytes.data(), bytes.size());
  file.commit();
}

}  // namespace weft
