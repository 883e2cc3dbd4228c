// Throwing: fail() for a user's mistake, WEFT_ASSERT for ours. Messages are fmt format strings,
// and take dtypes, shapes and devices as they are.
#pragma once

#include <fmt/base.h>
#include <weft/device.h>
#include <weft/dtype.h>
#include <weft/error.h>
#include <weft/shape.h>

#include <concepts>
#include <source_location>
#include <string>
#include <string_view>

namespace weft {

std::string vformat_text(fmt::string_view format, fmt::format_args args);

// fmt::format, without the cost of compiling its header everywhere.
template <typename... Args>
std::string format_text(fmt::format_string<const Args&...> format, const Args&... args) {
  return vformat_text(format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Error(vformat_text(format, fmt::make_format_args(args...)));
}

[[noreturn]] void fail_internal(std::string_view what,
                                std::source_location at = std::source_location::current());

// True for the types that fmt prints through their to_string().
template <typename T>
inline constexpr bool kFormatsAsString =
    std::same_as<T, DType> || std::same_as<T, Device> || std::derived_from<T, IntegerList>;

}  // namespace weft

template <typename T>
  requires weft::kFormatsAsString<T>
struct fmt::formatter<T> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

#define WEFT_ASSERT(condition) \
  ((condition) ? static_cast<void>(0) : ::weft::fail_internal("expected " #condition))
