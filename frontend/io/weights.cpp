// Streams a module's weights from safetensors files. They are read and never mapped: a mapped file
// that is later truncated kills the process, one that is overwritten changes the weights, and its
// tensors are not aligned as kernels need.
#include <malloc.h>
#include <weft/io.h>

#include <algorithm>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "frontend/io/elements.h"
#include "frontend/io/safetensors.h"
#include "frontend/nn/quantize.h"
#include "frontend/nn/state_dicts.h"
#include "frontend/tensor/unset.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/memory/memory.h"

namespace weft::io {
namespace {

struct StoredWeight {
  std::filesystem::path path;
  Source source;
  StoredArray array;
};

std::vector<std::filesystem::path> shards_of(const std::filesystem::path& index) {
  using nlohmann::json;
  const auto limit_depth = [](int depth, json::parse_event_t /*event*/, json& /*parsed*/) {
    constexpr int kMaxDepth = 64;
    if (depth > kMaxDepth) fail("it nests too deeply");
    return true;
  };
  const json whole =
      json::parse(InputFile(index).read_all(), limit_depth, /*allow_exceptions=*/false);
  const auto map = whole.find("weight_map");
  if (map == whole.end() || !map->is_object()) fail("it is not JSON with a weight_map");
  std::set<std::filesystem::path> shards;
  for (const auto& [name, file] : map->items()) {
    const std::filesystem::path shard = file.is_string() ? file.get<std::string>() : "";
    if (shard.empty() || shard.is_absolute() || std::ranges::count(shard, "..") != 0) {
      fail("the shard of '{}' must be a file in the index's folder", name);
    }
    shards.insert((index.parent_path() / shard).lexically_normal());
  }
  return {shards.begin(), shards.end()};
}

// By the module's names.
std::map<std::string, StoredWeight> list_weights(const std::filesystem::path& path,
                                                 const LoadModuleOptions& options) {
  const auto shards = path.extension() == ".json"
                          ? naming_errors("load_module", path, [&] { return shards_of(path); })
                          : std::vector{path};
  std::map<std::string, StoredWeight> weights;
  for (const std::filesystem::path& shard : shards) {
    naming_errors("load_module", shard, [&] {
      const Source source = Source::file(shard);
      for (auto& [stored_name, array] : list_safetensors(source)) {
        const std::string name = options.rename ? options.rename(stored_name) : stored_name;
        if (options.rename && name.empty()) continue;
        if (!weights.try_emplace(name, shard, source, std::move(array)).second) {
          fail("there are two tensors for '{}'", name);
        }
      }
    });
  }
  return weights;
}

// The module's tensors, less the names of tied ones that the files hold under another.
StateDict targets_for(const nn::Module& module, const StateDict& offered) {
  StateDict targets = module.state_dict();
  std::vector<Tensor> loaded;
  for (const auto& [name, target] : targets) {
    if (offered.contains(name)) loaded.push_back(target);
  }
  std::erase_if(targets, [&](const auto& entry) {
    return !offered.contains(entry.first) &&
           std::ranges::any_of(loaded, std::bind_front(&Tensor::is_alias_of, entry.second));
  });
  return targets;
}

}  // namespace

nn::IncompatibleKeys load_module(nn::Module& module, const std::filesystem::path& path,
                                 const LoadModuleOptions& options) {
  const std::map<std::string, StoredWeight> weights = list_weights(path, options);
  StateDict offered;
  for (const auto& [name, weight] : weights) {
    offered[name] = detail::make_unset({weight.array.dtype, weight.array.shape}, Device::cpu());
  }
  detail::QuantizedLikeState quantized(module, offered);
  const StateDict targets = targets_for(module, offered);
  nn::IncompatibleKeys keys = detail::pair_with_module(
      format_text("load_module: '{}'", path.string()), offered, targets, options.strict);

  // The largest go first, so that a conversion's source is never held beside the whole model.
  std::multimap<std::int64_t, std::string, std::greater<>> order;
  for (const auto& [name, target] : targets) {
    if (weights.contains(name)) order.emplace(target.numel(), name);
  }
  for (const auto& [size, name] : order) {
    const StoredWeight& weight = weights.at(name);
    naming_errors("load_module", weight.path, [&] {
      const std::string what = format_text("tensor '{}'", name);
      detail::load_values(
          {{targets.at(name), read_array(what, weight.source, weight.array, Device::cpu())}});
    });
    memory_of(Device::cpu()).empty_cache();
    malloc_trim(0);
  }
  quantized.keep();
  return keys;
}

}  // namespace weft::io
