// A file of TensorBoard's events, which TensorBoard reads while it grows.
#pragma once

#include <bit>
#include <filesystem>
#include <string>
#include <string_view>

#include "runtime/base/file.h"

namespace weft::io::tensorboard {

template <typename Value>
std::string little_endian(Value value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Without its domain.
std::string host_name();

// Not thread-safe. Errors say only the cause.
class EventFile {
 public:
  // Makes an empty file with a new name in `folder`, and the folder too if it is missing.
  explicit EventFile(const std::filesystem::path& folder);

  // Hands the event to the operating system at once.
  void append(std::string_view event);
  // Waits for the disk.
  void sync();

 private:
  void write_pending();

  FileDescriptor descriptor_;
  // The rest of a record whose write failed. A reader may hold its start already, so the record is
  // finished before the next one, and never cut off.
  std::string pending_;
};

}  // namespace weft::io::tensorboard
