// Reads the event files that SummaryWriter writes, and shares no code with it.
#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace weft::test::events {

struct Event {
  double wall_time = 0;
  std::int64_t step = 0;
  std::string file_version;
  bool is_start = false;
  std::string tag;
  float value = 0;
  // The height, the width and the channels.
  std::vector<std::int64_t> image_sizes;
  std::string png;
};

inline std::string_view take(std::string_view& bytes, std::size_t count) {
  const std::string_view taken = bytes.substr(0, count);
  bytes = bytes.substr(count);  // Throws if there are too few.
  return taken;
}

inline std::uint64_t take_fixed(std::string_view& bytes, std::size_t count) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < count; ++i) {
    value |= std::uint64_t{static_cast<std::uint8_t>(take(bytes, 1)[0])} << 8 * i;
  }
  return value;
}

inline std::uint64_t take_varint(std::string_view& bytes) {
  const std::uint64_t byte = take_fixed(bytes, 1);
  return byte < 128 ? byte : byte - 128 + 128 * take_varint(bytes);
}

struct Field {
  std::uint64_t number = 0;
  std::string_view bytes;
};

inline std::map<std::uint64_t, Field> fields_of(std::string_view message) {
  std::map<std::uint64_t, Field> fields;
  while (!message.empty()) {
    const std::uint64_t key = take_varint(message);
    Field& field = fields[key / 8];
    switch (key % 8) {
      case 0: field.number = take_varint(message); break;
      case 1: field.number = take_fixed(message, 8); break;
      case 2: field.bytes = take(message, take_varint(message)); break;
      default: field.number = take_fixed(message, 4);
    }
  }
  return fields;
}

inline Event parse(std::string_view record) {
  auto event = fields_of(record);
  auto value = fields_of(fields_of(event[5].bytes)[1].bytes);
  auto image = fields_of(value[4].bytes);
  const auto size = [&](int field) { return static_cast<std::int64_t>(image[field].number); };
  return {.wall_time = std::bit_cast<double>(event[1].number),
          .step = static_cast<std::int64_t>(event[2].number),
          .file_version = std::string(event[3].bytes),
          .is_start = fields_of(event[7].bytes)[1].number == 1,
          .tag = std::string(value[1].bytes),
          .value = std::bit_cast<float>(static_cast<std::uint32_t>(value[2].number)),
          .image_sizes = {size(1), size(2), size(3)},
          .png = std::string(image[4].bytes)};
}

inline std::uint32_t masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc % 2 == 1 ? 0x82F63B78 : 0);
  }
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

inline std::string_view take_checked(std::string_view& bytes, std::size_t count) {
  const std::string_view taken = take(bytes, count);
  EXPECT_EQ(take_fixed(bytes, 4), masked_crc32c(taken));
  return taken;
}

// In the order of their names, as TensorBoard takes them.
inline std::set<std::filesystem::path> files_in(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with("events.out.tfevents.")) files.insert(entry);
  }
  return files;
}

inline std::vector<Event> in(const std::filesystem::path& folder) {
  std::vector<Event> events;
  for (const std::filesystem::path& path : files_in(folder)) {
    std::ifstream file(path, std::ios::binary);
    const std::string contents(std::istreambuf_iterator<char>(file), {});
    for (std::string_view bytes = contents; !bytes.empty();) {
      std::string_view length = take_checked(bytes, 8);
      events.push_back(parse(take_checked(bytes, take_fixed(length, 8))));
    }
  }
  return events;
}

// One member of each event that has the tag.
template <typename T>
std::vector<T> of(const std::filesystem::path& folder, std::string_view tag, T Event::* member) {
  std::vector<T> found;
  for (const Event& event : in(folder)) {
    if (event.tag == tag) found.push_back(event.*member);
  }
  return found;
}

inline std::vector<std::int64_t> steps(const std::filesystem::path& folder, std::string_view tag) {
  return of(folder, tag, &Event::step);
}

inline std::vector<float> values(const std::filesystem::path& folder, std::string_view tag) {
  return of(folder, tag, &Event::value);
}

}  // namespace weft::test::events
