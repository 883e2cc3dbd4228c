#include "tests/sim/module.h"

#include <dlfcn.h>

#include "tests/sim/host_build.h"
#include "tests/sim/state.h"

namespace weft::sim {

Module::Module(int device, const void* image) : device_(device), image_(deserialize(image)) {
  if (image_.architecture != kArchitectures[device]) {
    violate(CUDA_ERROR_NO_BINARY_FOR_GPU, "the image is for sm_{}, but device {} is sm_{}",
            image_.architecture, device, kArchitectures[device]);
  }
  for (const Entry& entry : image_.entries) functions_[entry.name] = {entry, this};
}

const Function& Module::function(const std::string& name) const {
  const auto found = functions_.find(name);
  if (found == functions_.end()) violate(CUDA_ERROR_NOT_FOUND, "the module has no {}", name);
  return found->second;
}

void Module::start_build() {
  if (library_.valid()) return;
  library_ = std::async(std::launch::async, [this] { return build_for_host(image_); });
}

HostEntry Module::host_entry(const Function& function) {
  start_build();
  void* entry = dlsym(library_.get(), ("weft_host_" + function.name).c_str());
  require(entry != nullptr, "the host's build lacks {}", function.name);
  return reinterpret_cast<HostEntry>(entry);
}

}  // namespace weft::sim
