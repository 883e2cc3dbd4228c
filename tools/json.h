// Slow to compile: include it only where a command writes JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace weft::tools {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, which a path may have, become U+FFFD.
std::string json_text(const Json& json);
void print_json(const Json& json);

}  // namespace weft::tools
