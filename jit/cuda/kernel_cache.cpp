#include "jit/cuda/kernel_cache.h"

#include <array>

#include "jit/cuda/cubin.h"
#include "jit/plan/kernel_name.h"
#include "kernels/cuda/nvrtc.h"
#include "runtime/base/check.h"
#include "runtime/base/dump.h"
#include "runtime/cache/slot.h"
#include "runtime/cuda/gpu_memory.h"

namespace weft::cuda {
namespace {

// Each file compiles as it stands, beside the headers.
void dump(std::span<const KernelSource> sources) {
  for (const DeviceHeader& header : device_headers()) write_dump(header.name, header.text);
  for (const KernelSource& source : sources) {
    write_dump(source.entry + ".cu", program_source({&source, 1}));
  }
}

cache::Fields describe(const KernelCache::Request& request) {
  static constexpr std::array kConventions = {"by value", "record", "bounded", "instances"};
  return {{"kernel", compiler::unique_name(*request.kernel)},
          {"convention", kConventions.at(static_cast<std::size_t>(request.convention))}};
}

template <typename Key, typename Value>
std::shared_ptr<Value> find_alive(const std::map<Key, std::weak_ptr<Value>>& known,
                                  const Key& key) {
  const auto found = known.find(key);
  return found == known.end() ? nullptr : found->second.lock();
}

}  // namespace

class KernelCache::LoadedModule : public std::enable_shared_from_this<LoadedModule> {
 public:
  LoadedModule(Context& context, const std::string& cubin) : context_(context) {
    context_.make_current();
    with_room(context_.device(),
              [&] { check(driver().cuModuleLoadData(&module_, cubin.data()), "load kernels"); });
  }

  ~LoadedModule() {
    context_.clean_up([this] {
      const std::unique_lock idle = context_.drain();
      driver().cuModuleUnload(module_);
    });
  }

  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;

  // The driver moves a kernel's code to the GPU only now.
  Function function(const std::string& entry) {
    context_.make_current();
    CUfunction found = nullptr;
    with_room(context_.device(), [&] {
      check(driver().cuModuleGetFunction(&found, module_, entry.c_str()), "find a kernel");
    });
    return {shared_from_this(), found};
  }

 private:
  Context& context_;
  CUmodule module_ = nullptr;
};

struct KernelCache::Missing {
  Request request;
  cache::Slot slot;
  Function* function;  // Where it goes.
};

KernelCache::KernelCache(Context& context, std::size_t capacity)
    : context_(context),
      environment_(code_environment(context.architecture())),
      recent_(capacity) {}

std::vector<Function> KernelCache::functions(std::span<const Request> requests) {
  const std::scoped_lock lock(mutex_);
  std::map<Key, Function> wanted;
  std::vector<Missing> missing;
  for (const Request& request : requests) {
    const auto [entry, is_new] = wanted.try_emplace({request.hash, request.convention});
    if (!is_new) continue;
    auto& [key, function] = *entry;
    function = find_alive(functions_, key);
    if (function) continue;
    cache::Slot slot(cache::Kind::Kernel, describe(request), environment_);
    function = load_from_disk(slot);
    if (!function) missing.push_back({request, std::move(slot), &function});
  }
  if (!missing.empty()) compile(missing);

  std::vector<Function> found;
  found.reserve(requests.size());
  for (const Request& request : requests) {
    const Key key(request.hash, request.convention);
    const Function& function = wanted.at(key);
    functions_[key] = function;
    found.push_back(recent_.get(function.get(), [&] { return function; }));
  }
  return found;
}

Function KernelCache::load_from_disk(cache::Slot& slot) {
  const std::optional<cache::Entry> kernel = slot.find();
  if (!kernel) return nullptr;
  const std::string& contents = kernel->data;
  std::shared_ptr<LoadedModule> module = find_alive(modules_, contents);
  if (!module) {
    const std::optional<cache::Entry> cubin = cubin_slot(contents).find();
    if (!cubin) {
      slot.reject("its CUBIN was gone or damaged");
      return nullptr;
    }
    module = load_module(contents, cubin->data);
  }
  return module->function(std::string(value_of(kernel->texts, "entry point")));
}

cache::Slot KernelCache::cubin_slot(const std::string& contents) const {
  return {cache::Kind::Cubin, {{"kernels", contents}}, environment_};
}

std::shared_ptr<KernelCache::LoadedModule> KernelCache::load_module(const std::string& contents,
                                                                    const std::string& cubin) {
  const auto unloaded = [](const auto& entry) { return entry.second.expired(); };
  if (std::erase_if(modules_, unloaded) > 0) std::erase_if(functions_, unloaded);
  auto module = std::make_shared<LoadedModule>(context_, cubin);
  modules_[contents] = module;
  return module;
}

void KernelCache::compile(std::span<Missing> missing) {
  std::vector<KernelSource> sources;
  for (const Missing& each : missing) {
    sources.push_back(emit_kernel(*each.request.kernel, each.request.convention));
  }
  if (dumping()) dump(sources);

  for (Module& compiled : compile_modules(sources, context_.architecture())) {
    std::string contents;
    for (const KernelSource& source : compiled.kernels) contents += source.entry + '\n';
    contents += to_string(hash_text(program_source(compiled.kernels))) + '\n';
    const auto module = load_module(contents, compiled.cubin);
    cubin_slot(contents).store(std::move(compiled.cubin));

    for (std::size_t i = 0; i < compiled.kernels.size(); ++i) {
      const KernelSource& source = compiled.kernels[i];
      auto& [request, slot, function] = missing[i];
      *function = module->function(source.entry);
      ++kernels_compiled_;
      slot.store(contents, {{"entry point", source.entry},
                            {"registers", std::to_string(compiled.resources[i].registers)},
                            {"spilled bytes", std::to_string(compiled.resources[i].spill_bytes)},
                            {"loop ir", to_string(*request.kernel)},
                            {"source", program_source({&source, 1})}});
    }
    missing = missing.subspan(compiled.kernels.size());
  }
}

}  // namespace weft::cuda
