#include "json.h"

namespace llm {

Json parse_json(std::string_view text) try {
  if (text.starts_with("version https://git-lfs")) {
    throw weft::Error("it is a Git LFS pointer; fetch the file itself with `git lfs pull`");
  }
  Json json = Json::parse(text);
  if (!json.is_object()) throw weft::Error("it is not a JSON object");
  return json;
} catch (const Json::exception& error) {
  throw weft::Error(std::string("it is not valid JSON: ") + error.what());
}

const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

std::string text_at(const Json& object, const char* key,
                    const std::optional<std::string>& fallback) {
  const Json& value = member(object, key);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_string()) throw weft::Error(std::string(key) + " must be a string");
  return value.get<std::string>();
}

bool flag_at(const Json& object, const char* key, bool fallback) {
  const Json& value = member(object, key);
  if (value.is_null()) return fallback;
  if (!value.is_boolean()) throw weft::Error(std::string(key) + " must be true or false");
  return value.get<bool>();
}

double positive_at(const Json& object, const char* key, std::optional<double> fallback) {
  const Json& value = member(object, key);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number() || value <= 0)
    throw weft::Error(std::string(key) + " must be a positive number");
  return value.get<double>();
}

const Json& list_at(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_null() && !value.is_array())
    throw weft::Error(std::string(key) + " must be a list");
  return value;
}

std::int64_t integer_of(const Json& value, const std::string& what, std::int64_t least,
                        std::int64_t most) {
  if (value.is_number_integer()) {
    const auto integer = value.get<std::int64_t>();
    if (integer >= least && integer <= most) return integer;
  }
  throw weft::Error(what + " must be an integer from " + std::to_string(least) + " to " +
                    std::to_string(most));
}

void refuse(const std::string& kind, const std::string& name) {
  throw weft::Error("the " + kind + " '" + name + "' is not supported");
}

}  // namespace llm
