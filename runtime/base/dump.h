#pragma once

#include <string_view>

namespace weft {

// Whether a dump folder is set, and so whether it is worth making text for write_dump().
bool dumping();

// Writes a file into the dump folder. A failure is a warning: a dump never stops a program.
void write_dump(std::string_view file_name, std::string_view text);

}  // namespace weft
