#include "tools/cache_contents.h"

#include <weft/cache.h>

#include <algorithm>
#include <utility>

#include "runtime/cache/nearest.h"
#include "tools/cache_miss.h"

namespace weft::tools {
namespace {

// Neither an entry nor damage when another process has removed the file meanwhile.
CachedFile read(const cache::Folder& folder, const cache::File& file) {
  try {
    return {file, folder.read(file.name)};
  } catch (const Error& error) {
    return {file, std::nullopt, error.what()};
  }
}

bool holds(const cache::Entry& whole, const cache::Entry& kernel) {
  const bool listed =
      whole.key.kind == cache::Kind::Cubin
          ? kernel.data == value_of(whole.key.fields, "kernels")
          : value_of(whole.texts, "kernels").find(value_of(kernel.key.fields, "kernel")) !=
                std::string_view::npos;
  return listed && std::ranges::all_of(kernel.key.fields, [&](const cache::Field& field) {
           const std::string_view value = value_of(whole.key.fields, field.name);
           return value.empty() || value == field.value;
         });
}

// The undamaged entry with the greatest score, of those that have one.
template <typename Score>
std::optional<CachedFile> best_entry(
    std::optional<cache::Kind> kind,
    const std::function<std::optional<Score>(const cache::Entry&)>& score_of) {
  std::optional<CachedFile> best;
  std::optional<Score> best_score;
  for_each_entry(kind, [&](CachedFile& candidate) {
    if (!candidate.entry) return;
    std::optional<Score> score = score_of(*candidate.entry);
    if (!score || score < best_score) return;
    best_score = std::move(score);
    best = std::move(candidate);
  });
  return best;
}

}  // namespace

void with_cache_folder(const std::function<void(const cache::Folder&)>& use) {
  const std::string directory = cache_directory();
  if (!directory.empty() && !cache::Folder::exists(directory)) return;
  naming_errors("the cache folder", directory, [&] { use(cache::Folder(directory)); });
}

void for_each_entry(std::optional<cache::Kind> kind,
                    const std::function<void(CachedFile&)>& visit) {
  with_cache_folder([&](const cache::Folder& folder) {
    for (const cache::File& file : folder.files()) {
      if (!file.kind || (kind && file.kind != kind)) continue;
      CachedFile found = read(folder, file);
      if (found.entry || !found.damage.empty()) visit(found);
    }
  });
}

CachedFile find_entry(std::string_view prefix) {
  std::size_t matches = 0;
  CachedFile found;
  with_cache_folder([&](const cache::Folder& folder) {
    for (const cache::File& file : folder.files()) {
      if (file.kind && file.name.starts_with(prefix) && matches++ == 0) found = read(folder, file);
    }
  });
  if (matches > 1) fail("{} entries have keys that start with {:?}", matches, prefix);
  if (!found.damage.empty()) fail("{}: {}", found.file.name, found.damage);
  if (!found.entry) fail("no entry has a key that starts with {:?}", prefix);
  return found;
}

std::vector<CachedFile> kernels_of(const cache::Entry& entry) {
  if (entry.key.kind != cache::Kind::Program && entry.key.kind != cache::Kind::Cubin) return {};
  std::vector<CachedFile> kernels;
  for_each_entry(cache::Kind::Kernel, [&](CachedFile& kernel) {
    if (kernel.entry && holds(entry, *kernel.entry)) kernels.push_back(std::move(kernel));
  });
  return kernels;
}

std::optional<CachedFile> newest_entry(std::optional<cache::Kind> kind) {
  return best_entry<std::int64_t>(kind, [&](const cache::Entry& entry) {
    return kind || entry.key.kind != cache::Kind::Sizes ? std::optional(entry.created)
                                                        : std::nullopt;
  });
}

std::optional<CachedFile> nearest_entry(const cache::Entry& entry) {
  const cache::Key key = readable_key(entry);
  return best_entry<std::vector<std::size_t>>(entry.key.kind, [&](const cache::Entry& other) {
    return other.created < entry.created ? std::optional(nearness(key, readable_key(other)))
                                         : std::nullopt;
  });
}

}  // namespace weft::tools
