#include "jit/cuda/kernel_cache.h"

#include <array>
#include <set>

#include "jit/cuda/cubin.h"
#include "jit/kernel_name.h"
#include "kernels/cuda/device_headers.h"
#include "runtime/cache/slot.h"
#include "runtime/check.h"
#include "runtime/cuda/versions.h"
#include "runtime/dump.h"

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
  static constexpr std::array kConventions = {"by value", "record", "instances"};
  return {{"kernel", compiler::unique_name(*request.kernel)},
          {"convention", kConventions.at(static_cast<std::size_t>(request.convention))}};
}

CUfunction function_in(CUmodule module, const std::string& entry) {
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module, entry.c_str()), "find a kernel");
  return function;
}

}  // namespace

struct KernelCache::Missing {
  Request request;
  cache::Slot slot;
};

KernelCache::KernelCache(const Context& context)
    : context_(context),
      environment_{{"target", format_text("sm_{}", context.architecture())},
                   {"nvrtc", nvrtc_version()}} {}

std::vector<CUfunction> KernelCache::functions(std::span<const Request> requests) {
  const std::scoped_lock lock(mutex_);
  std::set<Key> seen;
  std::vector<Missing> missing;
  for (const Request& request : requests) {
    const Key key(request.hash, request.convention);
    if (functions_.contains(key) || !seen.insert(key).second) continue;
    cache::Slot slot(cache::Kind::Kernel, describe(request), environment_);
    if (CUfunction function = load_from_disk(slot)) {
      functions_.emplace(key, function);
    } else {
      missing.push_back({request, std::move(slot)});
    }
  }
  if (!missing.empty()) compile(missing);

  std::vector<CUfunction> found;
  found.reserve(requests.size());
  for (const Request& request : requests) {
    found.push_back(functions_.at({request.hash, request.convention}));
  }
  return found;
}

CUfunction KernelCache::load_from_disk(cache::Slot& slot) {
  const std::optional<cache::Entry> kernel = slot.find();
  if (!kernel) return nullptr;
  const std::string& contents = kernel->data;
  if (!modules_.contains(contents)) {
    const std::optional<cache::Entry> cubin = cubin_slot(contents).find();
    if (!cubin) {
      slot.reject("its CUBIN was gone or damaged");
      return nullptr;
    }
    load_module(contents, cubin->data);
  }
  context_.make_current();
  return function_in(modules_.at(contents), std::string(value_of(kernel->texts, "entry point")));
}

cache::Slot KernelCache::cubin_slot(const std::string& contents) const {
  return {cache::Kind::Cubin, {{"kernels", contents}}, environment_};
}

CUmodule KernelCache::load_module(const std::string& contents, const std::string& cubin) {
  context_.make_current();
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, cubin.data()), "load kernels");
  return modules_[contents] = module;
}

void KernelCache::compile(std::span<Missing> missing) {
  std::vector<KernelSource> sources;
  for (const auto& [request, slot] : missing) {
    sources.push_back(emit_kernel(*request.kernel, request.convention));
  }
  if (dumping()) dump(sources);

  for (Module& compiled : compile_modules(sources, context_.architecture())) {
    std::string contents;
    for (const KernelSource& source : compiled.kernels) contents += source.entry + '\n';
    contents += to_string(hash_text(program_source(compiled.kernels))) + '\n';
    CUmodule module = load_module(contents, compiled.cubin);
    cubin_slot(contents).store(std::move(compiled.cubin));

    for (std::size_t i = 0; i < compiled.kernels.size(); ++i) {
      const KernelSource& source = compiled.kernels[i];
      auto& [request, slot] = missing[i];
      functions_.emplace(Key(request.hash, request.convention), function_in(module, source.entry));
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
