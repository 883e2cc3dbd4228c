#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>

namespace weft::io {

// The bytes that a parser reads.
struct Source {
  static Source file(const std::filesystem::path& path);
  // `bytes` must outlive the result.
  static Source memory(std::span<const std::uint8_t> bytes);

  std::uint64_t size = 0;
  // Throws if the range passes the end.
  std::function<void(std::uint64_t offset, void* out, std::size_t count)> read;
};

}  // namespace weft::io
