#include "runtime/cuda/shared_library.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/base/check.h"
#include "runtime/base/environment.h"

namespace weft::cuda {
namespace {

// What to put before a file's name, in order. The empty prefix is the system's search path.
std::vector<std::string> search_prefixes() {
  std::vector<std::string> prefixes;
  for (std::string_view rest = environment("WEFT_CUDA_LIBRARY_PATH"); !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    if (!folder.empty()) prefixes.push_back(format_text("{}/", folder));
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
  }
  prefixes.emplace_back();
  for (const std::string_view root : {environment("CUDA_HOME"), {"/usr/local/cuda"}}) {
    if (root.empty()) continue;
    prefixes.push_back(format_text("{}/lib64/", root));
    prefixes.push_back(format_text("{}/lib/", root));
  }
  return prefixes;
}

void* open_first(const std::vector<std::string>& prefixes, const std::string& file_name) {
  std::string reasons;
  for (const std::string& prefix : prefixes) {
    const std::string path = prefix + file_name;
    if (!prefix.empty() && access(path.c_str(), F_OK) != 0) continue;
    if (void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) return handle;
    reasons += format_text("{}{}", reasons.empty() ? "" : "; ", dlerror());
  }
  fail("cannot load {} ({}). Install it, or add its folder to WEFT_CUDA_LIBRARY_PATH", file_name,
       reasons);
}

}  // namespace

SharedLibrary::SharedLibrary(std::string file_name)
    : file_name_(std::move(file_name)), handle_(open_first(search_prefixes(), file_name_)) {}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail("{} is too old: it has no {}", file_name_, name);
  return address;
}

void SharedLibrary::open_sibling(const std::string& file_name) const {
  std::vector<std::string> prefixes = search_prefixes();
  if (link_map* map = nullptr; dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0) {
    const std::string_view path = map->l_name;
    prefixes.emplace(prefixes.begin(), path.substr(0, path.rfind('/') + 1));
  }
  open_first(prefixes, file_name);
}

}  // namespace weft::cuda
