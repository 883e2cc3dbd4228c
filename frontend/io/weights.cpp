// Reads the tensors of files of weights. They are read and never mapped: a mapped file
// that is later truncated kills the process, one that is overwritten changes the weights, and its
// tensors are not aligned as kernels need.
#include <malloc.h>
#include <unistd.h>
#include <weft/io.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "frontend/io/elements.h"
#include "frontend/io/weight_files/stored_tensors.h"
#include "frontend/nn/quantize.h"
#include "frontend/nn/state_dicts.h"
#include "frontend/tensor/unset.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/memory/memory.h"

namespace weft::io {
namespace {

// Views may repeat a storage's elements, or each span all of it, so a small file could ask for any
// amount of memory or reading. Real ones stay far below this multiple of their storages' bytes.
constexpr double kMaxViewFactor = 64;
constexpr double kFreeViewBytes = 64 << 20;

// Equal for tensors that are the same view of the same storage.
using ViewKey = std::tuple<const Source*, std::uint64_t, DType, std::vector<std::int64_t>,
                           std::vector<std::int64_t>>;

ViewKey view_key(const StoredTensor& tensor) {
  const StoredArray& array = tensor.array;
  return {tensor.source.get(), array.offset, array.dtype, array.shape.to_vector(),
          array.strides.to_vector()};
}

// The sums are doubles, since no integer could hold those that a false file asks for.
void check_total_size(const StoredTensors& tensors, std::uint64_t max_bytes) {
  std::set<const Source*> sources;
  std::set<ViewKey> views;
  double stored = 0;
  double loaded = 0;
  double work = 0;
  for (const auto& [name, tensor] : tensors) {
    const StoredArray& array = tensor.array;
    if (!array.foreign_dtype.empty() || !views.insert(view_key(tensor)).second) continue;
    if (sources.insert(tensor.source.get()).second)
      stored += static_cast<double>(tensor.source->size);
    const std::uint64_t bytes = array.shape.numel() * element_size(array.dtype);
    loaded += static_cast<double>(bytes);
    work += static_cast<double>(std::max(bytes, stored_bytes(name, array)));
  }
  if (work > kFreeViewBytes + kMaxViewFactor * stored) {
    fail("it is too large: its tensors span {} bytes, but only {} are stored", work, stored);
  }
  if (loaded > static_cast<double>(max_bytes)) {
    fail("it is too large: its tensors take {} bytes, and max_bytes is {}", loaded, max_bytes);
  }
}

// Without the tensors for which `rename` gives nothing.
StoredTensors renamed_tensors(
    const StoredTensors& stored,
    const std::function<std::optional<std::string>(const std::string&)>& rename) {
  StoredTensors tensors;
  for (const auto& [stored_name, tensor] : stored) {
    const std::optional<std::string> name = rename(stored_name);
    if (name && !tensors.emplace(*name, tensor).second)
      fail("there are two tensors for '{}'", *name);
  }
  return tensors;
}

std::string tensor_label(const std::string& name) { return format_text("tensor '{}'", name); }

}  // namespace

StateDict load_weights(const std::filesystem::path& path, const LoadWeightsOptions& options) {
  StoredTensors tensors = list_weights("load_weights", path);
  naming_errors("load_weights", path, [&] {
    const std::string first = tensors.empty() ? "" : tensors.begin()->first;
    tensors = renamed_tensors(tensors, [&](const std::string& name) {
      return name.starts_with(options.prefix) ? std::optional(name.substr(options.prefix.size()))
                                              : std::nullopt;
    });
    if (tensors.empty() && !options.prefix.empty()) {
      fail("no tensor's name starts with '{}'; the first is '{}'", options.prefix, first);
    }
    check_total_size(tensors, options.max_bytes.value_or(sysconf(_SC_PHYS_PAGES) * getpagesize()));
  });

  StateDict state;
  std::map<ViewKey, Tensor> views;
  for (const auto& [name, tensor] : tensors) {
    const StoredArray& array = tensor.array;
    if (!array.foreign_dtype.empty()) {
      state[name] = detail::make_unreadable(
          {array.dtype, array.shape}, options.device,
          format_text("{} of '{}' has the unsupported dtype {}", tensor_label(name),
                      tensor.path.string(), array.foreign_dtype));
      continue;
    }
    Tensor& view = views[view_key(tensor)];
    if (!view.defined()) {
      view = naming_errors("load_weights", tensor.path, [&] {
        return read_array(tensor_label(name), *tensor.source, array, options.device);
      });
    }
    state[name] = view;
  }
  return state;
}

nn::IncompatibleKeys load_module(nn::Module& module, const std::filesystem::path& path,
                                 const LoadModuleOptions& options) {
  StoredTensors weights = list_weights("load_module", path);
  if (options.rename) {
    weights = naming_errors("load_module", path, [&] {
      return renamed_tensors(weights, [&](const std::string& stored_name) {
        const std::string name = options.rename(stored_name);
        return name.empty() ? std::nullopt : std::optional(name);
      });
    });
  }
  StateDict offered;
  for (const auto& [name, weight] : weights) {
    offered[name] = detail::make_unset({weight.array.dtype, weight.array.shape}, Device::cpu());
  }
  detail::QuantizedLikeState quantized(module, offered);
  const StateDict targets = module.state_dict();
  nn::IncompatibleKeys keys = detail::pair_with_module(
      format_text("load_module: '{}'", path.string()), offered, targets, options.strict);

  // The largest go first, so that a conversion's source is never held beside the whole model.
  std::multimap<std::int64_t, std::string, std::greater<>> order;
  for (const auto& [name, target] : targets) {
    if (!weights.contains(name)) continue;
    const StoredTensor& weight = weights.at(name);
    naming_errors("load_module", weight.path,
                  [&] { check_readable(tensor_label(name), weight.array); });
    order.emplace(target.numel(), name);
  }
  for (const auto& [size, name] : order) {
    const StoredTensor& weight = weights.at(name);
    naming_errors("load_module", weight.path, [&] {
      detail::load_values({{targets.at(name), read_array(tensor_label(name), *weight.source,
                                                         weight.array, Device::cpu())}});
    });
    memory_of(Device::cpu()).empty_cache();
    malloc_trim(0);
  }
  quantized.keep();
  return keys;
}

}  // namespace weft::io
