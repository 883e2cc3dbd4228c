// Files whose errors say only the cause. The public function adds its name and the path.
#pragma once

#include <weft/error.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "runtime/base/check.h"

namespace weft {

class FileDescriptor {
 public:
  // Takes the result of open(), and throws if it failed.
  explicit FileDescriptor(int number);
  ~FileDescriptor();
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;

  int get() const { return number_; }

 private:
  int number_;
};

// A regular file, open for reading.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  std::uint64_t size() const { return size_; }
  void read(std::uint64_t offset, void* out, std::size_t count) const;
  // Fewer bytes if the file is shorter.
  std::string read_start(std::uint64_t count) const;
  std::string read_all() const { return read_start(size_); }

 private:
  FileDescriptor descriptor_;
  std::uint64_t size_ = 0;
};

// Writes beside `path`, and takes its place at commit(). Without that, it leaves nothing behind,
// unless the process is killed; then the next one in that folder removes what is left.
class ReplacementFile {
 public:
  explicit ReplacementFile(const std::filesystem::path& path);
  ~ReplacementFile();

  void append(const void* data, std::size_t count);
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  FileDescriptor descriptor_;
};

// Replaces the file in one step.
void write_file(const std::filesystem::path& path, std::string_view bytes);

// Calls `body`, and puts `function` and `path` in front of its errors.
template <typename Body>
auto naming_errors(std::string_view function, const std::filesystem::path& path, const Body& body) {
  const auto named = [&](const Error& error) {
    return path.empty() ? format_text("{}: {}", function, error.what())
                        : format_text("{}: '{}': {}", function, path.string(), error.what());
  };
  try {
    return body();
  } catch (const InternalError&) {
    throw;
  } catch (const OutOfMemoryError& error) {
    throw OutOfMemoryError(named(error));
  } catch (const Error& error) {
    throw Error(named(error));
  }
}

}  // namespace weft
