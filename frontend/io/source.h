#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

namespace weft::io {

// The bytes that a parser reads.
struct Source {
  static Source file(const std::filesystem::path& path);
  // `bytes` must outlive the result.
  static Source memory(std::span<const std::uint8_t> bytes);

  // The first `count` bytes, or all if there are fewer.
  std::string start(std::size_t count) const;

  std::uint64_t size = 0;
  // Throws if the range passes the end.
  std::function<void(std::uint64_t offset, void* out, std::size_t count)> read;
};

}  // namespace weft::io
