// What the subcommands print and write.
#include <cstdio>

#include "runtime/base/file.h"
#include "tools/command.h"
#include "tools/json.h"

namespace weft::tools {

void print_text(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void write_output(const std::string& path, std::string_view bytes) {
  naming_errors("--output", path, [&] { write_file(path, bytes); });
}

std::string json_text(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

void print_json(const Json& json) { print_text(json_text(json)); }

}  // namespace weft::tools
