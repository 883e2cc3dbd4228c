// Reading the JSON files of a model's folder, with errors that name the file and the field.
#pragma once

#include <weft/error.h>

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "text.h"

namespace llm {

using Json = nlohmann::json;

// Throws unless `text` is an object.
Json parse_json(std::string_view text);

// Null if it is absent.
const Json& member(const Json& object, const char* key);

// These give `fallback` for a member that is null or absent, and throw for one of another type.
std::string text_at(const Json& object, const char* key,
                    const std::optional<std::string>& fallback = std::nullopt);
bool flag_at(const Json& object, const char* key, bool fallback);
double positive_at(const Json& object, const char* key,
                   std::optional<double> fallback = std::nullopt);
// The fallback is an empty list.
const Json& list_at(const Json& object, const char* key);

// Throws, in the name of `what`, unless `value` is an integer from `least` to `most`.
std::int64_t integer_of(const Json& value, const std::string& what, std::int64_t least,
                        std::int64_t most);

// Throws "the `kind` '`name`' is not supported".
[[noreturn]] void refuse(const std::string& kind, const std::string& name);

// Gives `parse` the file's text, and puts the path in front of its errors.
template <typename Parse>
auto parse_file(const std::filesystem::path& path, const Parse& parse) {
  const std::string text = read_text(path);
  try {
    return parse(text);
  } catch (const weft::Error& error) {
    throw weft::Error("'" + path.string() + "': " + error.what());
  }
}

}  // namespace llm
