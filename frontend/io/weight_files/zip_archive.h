// Zip archives, read by libzip. Errors say only the cause.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "frontend/io/source.h"

namespace weft::io {

// The files in an archive, by name. Their sizes are ones that the archive's own bytes can hold. A
// read from a file's start, or from near it, to its end verifies the checksum.
std::map<std::string, Source> list_zip_archive(const std::filesystem::path& path);

}  // namespace weft::io
