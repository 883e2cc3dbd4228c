#include "frontend/io/weight_files/stored_tensors.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>
#include <vector>

#include "frontend/io/named_files.h"
#include "frontend/io/npy.h"
#include "frontend/io/safetensors.h"
#include "frontend/io/weight_files/torch_file.h"
#include "frontend/io/weight_files/zip_archive.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/file_kind.h"
#include "runtime/base/wording.h"

namespace weft::io {
namespace {

namespace fs = std::filesystem;

// An index takes about 100 bytes for each tensor.
constexpr std::uint64_t kMaxIndexBytes = 32 << 20;

StoredTensors list_npz(const std::map<std::string, Source>& files) {
  constexpr std::string_view kSuffix = ".npy";
  StoredTensors tensors;
  for (const auto& [name, source] : files) {
    if (!name.ends_with(kSuffix)) continue;
    tensors[name.substr(0, name.size() - kSuffix.size())] = {
        std::make_shared<Source>(source),
        naming_errors("in the archive", name, [&] { return find_npy_array(source); })};
  }
  if (tensors.empty() && !files.empty()) {
    fail("it is a zip archive with no data.pkl and no .npy files, so not PyTorch's or NumPy's");
  }
  return tensors;
}

// The content decides the format.
StoredTensors list_weight_file(const fs::path& path) {
  constexpr std::size_t kTarSignatureAt = 257;
  const auto source = std::make_shared<const Source>(Source::file(path));
  const std::string start = source->start(2 * kTellingBytes);
  const auto has = [&](std::size_t at, std::string_view bytes) {
    return start.size() > at && start.compare(at, bytes.size(), bytes) == 0;
  };
  // A safetensors file starts with a length, which may look like any signature.
  if (!has(4, std::string_view("\0\0\0\0{", 5))) {
    if (has(0, "PK\3\4") || has(0, "PK\5\6")) {
      const std::map<std::string, Source> files = list_zip_archive(path);
      return is_torch_archive(files) ? list_torch_archive(files) : list_npz(files);
    }
    if (has(0, "\x80\2") || has(0, "\x80\3") || has(0, "\x80\4") || has(0, "\x80\5")) {
      return list_legacy_torch_file(*source);
    }
    if (has(kTarSignatureAt, "ustar")) {
      fail("it is a tar archive; unpack it, or if PyTorch 0.1 wrote it, load and save it there");
    }
    refuse_other_kind(start, "a file of weights");
    fail("it is truncated, or is not a safetensors file, an .npz or a file from torch.save");
  }
  StoredTensors tensors;
  for (auto& [name, array] : list_safetensors(*source)) tensors[name] = {source, std::move(array)};
  return tensors;
}

// Each shard, with the names that it must have.
using Shards = std::map<fs::path, std::vector<std::string>>;

Shards shards_of(const fs::path& index) {
  using nlohmann::json;
  const InputFile file(index);
  if (file.size() > kMaxIndexBytes) {
    fail("it has {} bytes, and the limit for an index is {}", file.size(), kMaxIndexBytes);
  }
  const std::string text = file.read_all();
  refuse_failed_download(text, "an index of shards");
  // Keeps only the strings of the weight_map, so that nothing else takes memory.
  const auto filter = [](int depth, json::parse_event_t event, const json& parsed) {
    constexpr int kMaxDepth = 64;
    if (depth > kMaxDepth) fail("it nests too deeply");
    if (event == json::parse_event_t::key) return depth != 1 || parsed == "weight_map";
    return event != json::parse_event_t::array_start;
  };
  const json whole = json::parse(text, filter, /*allow_exceptions=*/false);
  const auto map = whole.find("weight_map");
  if (map == whole.end() || !map->is_object()) fail("it is not JSON with a weight_map");
  Shards shards;
  for (const auto& [name, value] : map->items()) {
    const std::string shard = value.is_string() ? value.get<std::string>() : "";
    // The folder stays as it is written, since a ".." in it may follow a symbolic link.
    const fs::path path = index.parent_path() / fs::path(shard).lexically_normal();
    std::vector<std::string>& names = shards[path];
    if (names.empty()) {
      naming_errors(format_text("'{}', the shard of '{}'", shard, name), {},
                    [&] { file_named_by(index, shard); });
    }
    names.push_back(name);
  }
  return shards;
}

// Hugging Face's names come first, in its order of preference. Failing those, the folder must have
// just one index, or else just one file of the best format that it has.
fs::path weights_in(const fs::path& folder) {
  std::error_code error;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json"}) {
    if (fs::exists(folder / name, error)) return folder / name;
  }
  const fs::directory_iterator entries(folder, error);
  if (error) fail("cannot list the folder: {}", error.message());
  const std::vector<fs::path> files(begin(entries), end(entries));
  const std::array<std::vector<std::string_view>, 3> formats = {
      {{".index.json"}, {".safetensors"}, {".pt", ".pth", ".bin", ".ckpt", ".npz"}}};
  for (const std::vector<std::string_view>& endings : formats) {
    std::vector<std::string> found;
    for (const fs::path& file : files) {
      const auto ends = [&](std::string_view ending) { return file.native().ends_with(ending); };
      if (std::ranges::any_of(endings, ends)) found.push_back(file.filename());
    }
    if (found.size() == 1) return folder / found[0];
    std::ranges::sort(found);
    if (!found.empty())
      fail("the folder has several files of weights; name one of {}", some_of(found));
  }
  fail("the folder has no .safetensors, .index.json, .pt, .pth, .bin, .ckpt or .npz file");
}

}  // namespace

StoredTensors list_weights(std::string_view function, const fs::path& path) {
  std::error_code error;
  const fs::path file = fs::is_directory(path, error)
                            ? naming_errors(function, path, [&] { return weights_in(path); })
                            : path;
  const Shards shards = file.extension() == ".json"
                            ? naming_errors(function, file, [&] { return shards_of(file); })
                            : Shards{{file, {}}};
  StoredTensors all;
  for (const auto& [shard, names] : shards) {
    naming_errors(function, shard, [&] {
      StoredTensors tensors = list_weight_file(shard);
      for (const std::string& name : names) {
        if (!tensors.contains(name)) fail("it lacks '{}', which '{}' lists", name, file.string());
      }
      for (auto& [name, tensor] : tensors) tensor.path = shard;
      all.merge(tensors);
      if (!tensors.empty()) fail("another shard has '{}' too", tensors.begin()->first);
    });
  }
  return all;
}

}  // namespace weft::io
