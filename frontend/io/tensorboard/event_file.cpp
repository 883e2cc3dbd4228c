#include "frontend/io/tensorboard/event_file.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <boost/crc.hpp>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <system_error>

namespace weft::io::tensorboard {
namespace {

// CRC-32C, rotated and offset as TensorFlow's record format has it.
std::string checksum_of(std::string_view bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return little_endian(std::rotr<std::uint32_t>(crc.checksum(), 15) + 0xA282EAD8U);
}

std::string record_of(std::string_view event) {
  const std::string length = little_endian<std::uint64_t>(event.size());
  return (length + checksum_of(length)).append(event) + checksum_of(event);
}

// TensorBoard takes the files with "tfevents" in their names, in the order of those names. The
// microseconds keep that order right for a run that resumes within a second.
int open_new_file(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot make the folder: {}", error.message());
  while (true) {
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    const std::filesystem::path path = folder / format_text("events.out.tfevents.{:017.6f}.{}.{}",
                                                            now.count(), host_name(), ::getpid());
    const int number =
        ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    if (number >= 0 || errno != EEXIST) return number;
  }
}

[[noreturn]] void fail_to_write() {
  fail("cannot write the event file: {}", std::generic_category().message(errno));
}

}  // namespace

std::string host_name() {
  utsname host{};
  ::uname(&host);
  return {host.nodename, std::strcspn(host.nodename, "./")};
}

EventFile::EventFile(const std::filesystem::path& folder) : descriptor_(open_new_file(folder)) {}

void EventFile::append(std::string_view event) {
  write_pending();
  pending_ = record_of(event);
  write_pending();
}

void EventFile::sync() {
  write_pending();
  if (::fdatasync(descriptor_.get()) != 0) fail_to_write();
}

void EventFile::write_pending() {
  while (!pending_.empty()) {
    const ssize_t put = ::write(descriptor_.get(), pending_.data(), pending_.size());
    if (put < 0 && errno != EINTR) fail_to_write();
    if (put > 0) pending_.erase(0, static_cast<std::size_t>(put));
  }
}

}  // namespace weft::io::tensorboard
