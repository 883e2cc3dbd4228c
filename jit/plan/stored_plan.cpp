#include "jit/plan/stored_plan.h"

#include <bit>
#include <boost/pfr/core.hpp>
#include <concepts>
#include <utility>

#include "runtime/base/check.h"

namespace weft::compiler {
namespace {

template <typename T>
concept Integer = std::integral<T> || std::is_enum_v<T>;

template <typename T>
concept List = requires(T list) { list.push_back(*list.begin()); };

template <typename T>
concept Struct = std::is_aggregate_v<T>;

// Structs go field by field, by reflection, so none can be forgotten.
class Writer {
 public:
  std::string take() && { return std::move(bytes_); }

  // Seven bits to a byte.
  void write(Integer auto value) {
    auto word = static_cast<std::uint64_t>(value);
    for (; word >= 0x80; word >>= 7) bytes_ += static_cast<char>(word | 0x80);
    bytes_ += static_cast<char>(word);
  }
  void write(double value) { write(std::bit_cast<std::uint64_t>(value)); }
  void write(const List auto& list) {
    write(list.size());
    for (const auto& item : list) write(item);
  }
  template <typename T>
  void write(const std::optional<T>& maybe) {
    write(maybe.has_value());
    if (maybe) write(*maybe);
  }
  template <typename... Ts>
  void write(const std::variant<Ts...>& choice) {
    write(choice.index());
    std::visit([this](const auto& chosen) { write(chosen); }, choice);
  }
  void write(const Struct auto& value) {
    boost::pfr::for_each_field(value, [this](const auto& field) { write(field); });
  }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : bytes_(bytes) {}

  template <typename T>
  T next() {
    T value{};
    read(value);
    return value;
  }

 private:
  static void require(bool condition) {
    if (!condition) fail("its plan is malformed");
  }

  template <Integer T>
  void read(T& value) {
    std::uint64_t word = 0;
    bool more = true;
    for (int shift = 0; more; shift += 7) {
      require(!bytes_.empty() && shift < 64);
      const auto byte = static_cast<std::uint8_t>(bytes_.front());
      bytes_.remove_prefix(1);
      word |= std::uint64_t{byte & 0x7FU} << shift;
      more = byte >= 0x80;
    }
    value = static_cast<T>(word);
  }
  void read(double& value) { value = std::bit_cast<double>(next<std::uint64_t>()); }
  template <List T>
  void read(T& list) {
    const auto size = next<std::size_t>();
    require(size <= bytes_.size());
    list = {};
    if constexpr (requires { list.reserve(size); }) list.reserve(size);
    for (std::size_t i = 0; i < size; ++i) list.push_back(next<typename T::value_type>());
  }
  template <typename T>
  void read(std::optional<T>& maybe) {
    maybe = next<bool>() ? std::optional(next<T>()) : std::nullopt;
  }
  template <typename... Ts>
  void read(std::variant<Ts...>& choice) {
    const auto index = next<std::size_t>();
    std::size_t position = 0;
    require(((position++ == index && (choice = next<Ts>(), true)) || ...));
  }
  void read(Struct auto& value) {
    boost::pfr::for_each_field(value, [this](auto& field) { read(field); });
  }

  std::string_view bytes_;
};

}  // namespace

std::string store_plan(const PlannedProgram& program) {
  Writer writer;
  writer.write(program);
  return std::move(writer).take();
}

PlannedProgram restore_plan(std::string_view bytes) { return Reader(bytes).next<PlannedProgram>(); }

}  // namespace weft::compiler
