// Files that another file names, such as a model's external data or an index's shards.
#pragma once

#include <filesystem>
#include <string>

namespace weft::io {

// The real path of the file that `owner` calls `name`. Throws unless it lies in or below the
// owner's folder. In Hugging Face's cache all files are links into one folder of blobs, so it may
// also be a link to a file beside the owner's real one.
std::filesystem::path file_named_by(const std::filesystem::path& owner, const std::string& name);

}  // namespace weft::io
