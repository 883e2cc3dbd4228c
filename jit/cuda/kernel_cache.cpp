#include "jit/cuda/kernel_cache.h"

#include <weft/settings.h>

#include <algorithm>
#include <future>
#include <set>

#include "jit/cuda/cubin.h"
#include "kernels/cuda/device_headers.h"
#include "runtime/dump.h"

namespace weft::cuda {
namespace {

// NVRTC takes about 30 ms to start on a program, and 10 ms for each small kernel in it.
constexpr std::size_t kMinKernelsPerProgram = 3;
constexpr std::size_t kMaxKernelsPerProgram = 24;

// Each file compiles as it stands, beside the headers.
void dump(std::span<const KernelSource> sources) {
  for (const DeviceHeader& header : device_headers()) write_dump(header.name, header.text);
  for (const KernelSource& source : sources) {
    write_dump(source.entry + ".cu", program_source({&source, 1}));
  }
}

// The CUBIN of each run of `per_program` sources.
std::vector<std::string> compile_programs(std::span<const KernelSource> sources,
                                          std::size_t per_program, std::size_t threads,
                                          int architecture) {
  std::vector<std::string> cubins((sources.size() + per_program - 1) / per_program);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < cubins.size(); i = next++) {
      const std::span rest = sources.subspan(i * per_program);
      cubins[i] = compile_to_cubin(program_source(rest.first(std::min(per_program, rest.size()))),
                                   architecture);
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(threads, cubins.size())) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return cubins;
}

}  // namespace

std::vector<CUfunction> KernelCache::functions(std::span<const Request> requests) {
  const std::scoped_lock lock(mutex_);
  std::set<Key> seen;
  std::vector<Key> keys;
  std::vector<KernelSource> sources;
  for (const Request& request : requests) {
    const Key key(request.hash, request.convention);
    if (functions_.contains(key) || !seen.insert(key).second) continue;
    keys.push_back(key);
    sources.push_back(emit_kernel(*request.kernel, request.convention));
  }
  if (!keys.empty()) compile(keys, sources);

  std::vector<CUfunction> found;
  found.reserve(requests.size());
  for (const Request& request : requests) {
    found.push_back(functions_.at({request.hash, request.convention}));
  }
  return found;
}

void KernelCache::compile(std::span<const Key> keys, std::span<const KernelSource> sources) {
  if (dumping()) dump(sources);
  const auto threads = static_cast<std::size_t>(get_num_threads());
  const std::size_t per_program = std::clamp((sources.size() + threads - 1) / threads,
                                             kMinKernelsPerProgram, kMaxKernelsPerProgram);
  const std::vector<std::string> cubins =
      compile_programs(sources, per_program, threads, context_.architecture());

  context_.make_current();
  CUmodule module = nullptr;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (i % per_program == 0) {
      check(driver().cuModuleLoadData(&module, cubins[i / per_program].data()), "load kernels");
    }
    CUfunction function = nullptr;
    check(driver().cuModuleGetFunction(&function, module, sources[i].entry.c_str()),
          "find a kernel");
    functions_.emplace(keys[i], function);
    ++kernels_compiled_;
  }
}

}  // namespace weft::cuda
