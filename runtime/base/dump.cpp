#include "runtime/base/dump.h"

#include <weft/settings.h>

#include <filesystem>
#include <fstream>

#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace weft {

bool dumping() { return !dump_directory().empty(); }

void write_dump(std::string_view file_name, std::string_view text) {
  const std::filesystem::path folder = dump_directory();
  if (folder.empty()) return;
  std::error_code shown_by_the_write;
  std::filesystem::create_directories(folder, shown_by_the_write);
  std::ofstream file(folder / file_name);
  if (!(file << text << std::flush)) {
    log_warning(format_text("cannot write the dump {}", (folder / file_name).string()));
  }
}

}  // namespace weft
