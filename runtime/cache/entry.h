// One file of the disk cache.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::cache {

enum class Kind : std::uint8_t {
  Program,  // What to launch, and on what memory.
  Kernel,   // An object file on the CPU; on CUDA, which Cubin holds the kernel.
  Cubin,    // CUDA kernels that were compiled together.
  Tuning,   // The algorithm that timing chose for a call.
  Sizes,    // Which sizes of a jitted function have varied.
};
inline constexpr std::array<std::string_view, 5> kKindNames = {"program", "kernel", "cubin",
                                                               "tuning", "sizes"};

inline std::string_view name_of(Kind kind) { return kKindNames.at(static_cast<std::size_t>(kind)); }
std::optional<Kind> kind_named(std::string_view name);

struct Field {
  std::string name;
  std::string value;

  friend bool operator==(const Field&, const Field&) = default;
};
using Fields = std::vector<Field>;

// Empty when there is no such field.
std::string_view value_of(const Fields& fields, std::string_view name);

// All that an entry's contents depend on. What was compiled comes first, and then for what and by
// what: the search for a miss's nearest entry gives the earlier fields more weight.
struct Key {
  Kind kind = Kind::Program;
  Fields fields;

  friend bool operator==(const Key&, const Key&) = default;
};

// The key's hash in hexadecimal, a dot, and its kind.
std::string file_name(const Key& key);
// Nothing for a name that file_name() cannot give.
std::optional<Kind> kind_of_file(std::string_view name);

struct Entry {
  Key key;
  std::int64_t created = 0;  // Nanoseconds since 1970.
  // Why the entry that had this key before could not be used; empty if there was none.
  std::string replaced;
  Fields texts;  // For people.
  std::string data;
};

std::string encode(const Entry& entry);
// Throws Error unless `bytes` are whole and well formed.
Entry parse_entry(std::string_view bytes);

}  // namespace weft::cache
