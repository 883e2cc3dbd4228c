#include "frontend/io/source.h"

#include <algorithm>
#include <memory>

#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace weft::io {

Source Source::file(const std::filesystem::path& path) {
  const auto file = std::make_shared<InputFile>(path);
  return {file->size(), std::bind_front(&InputFile::read, file)};
}

Source Source::memory(std::span<const std::uint8_t> bytes) {
  const auto read = [bytes](std::uint64_t offset, void* out, std::size_t count) {
    if (offset > bytes.size() || count > bytes.size() - offset) fail("the file is truncated");
    std::ranges::copy(bytes.subspan(offset, count), static_cast<std::uint8_t*>(out));
  };
  return {bytes.size(), read};
}

std::string Source::start(std::size_t count) const {
  std::string bytes(std::min<std::uint64_t>(count, size), '\0');
  read(0, bytes.data(), bytes.size());
  return bytes;
}

}  // namespace weft::io
