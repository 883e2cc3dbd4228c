// The cache folder as `weft cache` reads it. Errors name the folder.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cache/folder.h"

namespace weft::tools {

struct CachedFile {
  cache::File file;
  std::optional<cache::Entry> entry;
  std::string damage;  // Why there is no entry.

  // The hash that starts its name.
  std::string_view key() const {
    return std::string_view(file.name).substr(0, file.name.find('.'));
  }
};

// Calls `use` unless the folder is missing: looking at a cache does not make one.
void with_cache_folder(const std::function<void(const cache::Folder&)>& use);

// Reads the entries, of one kind or of all, one at a time and least recently used first.
void for_each_entry(std::optional<cache::Kind> kind, const std::function<void(CachedFile&)>& visit);

// The one entry whose key starts with `prefix`, undamaged.
CachedFile find_entry(std::string_view prefix);

// The entries of a program's or a CUBIN's kernels.
std::vector<CachedFile> kernels_of(const cache::Entry& entry);

// Without a kind it passes over those of sizes, which no miss writes.
std::optional<CachedFile> newest_entry(std::optional<cache::Kind> kind);
// Among the entries of its kind that were there before it.
std::optional<CachedFile> nearest_entry(const cache::Entry& entry);

}  // namespace weft::tools
