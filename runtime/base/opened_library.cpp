#include "runtime/base/opened_library.h"

#include <filesystem>
#include <string>
#include <vector>

namespace weft {
namespace {

// The folders in which the loader looks for the libraries of the module that holds Weft, in order.
std::vector<std::filesystem::path> own_search_path() {
  Dl_info symbol;
  void* module = nullptr;
  Dl_serinfo size;
  if (dladdr1(reinterpret_cast<void*>(&own_search_path), &symbol, &module, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(module, RTLD_DI_SERINFOSIZE, &size) != 0) {
    return {};
  }
  std::vector<Dl_serinfo> room(size.dls_size / sizeof(Dl_serinfo) + 1, size);
  if (dlinfo(module, RTLD_DI_SERINFO, room.data()) != 0) return {};
  const Dl_serpath* entries = room[0].dls_serpath;
  std::vector<std::filesystem::path> folders(size.dls_cnt);
  for (std::filesystem::path& folder : folders) folder = entries++->dls_name;
  return folders;
}

}  // namespace

OpenedLibrary::OpenedLibrary(const char* purpose, const char* soname, int flags)
    : soname_(soname), handle_(dlopen(soname, RTLD_LAZY | RTLD_LOCAL | flags)) {
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  // A sanitizer intercepts dlopen(), which then searches the sanitizer's path in place of Weft's.
  for (const std::filesystem::path& folder : own_search_path()) {
    handle_ = dlopen((folder / soname).c_str(), RTLD_LAZY | RTLD_LOCAL | flags);
    if (handle_ != nullptr) return;
  }
  fail("cannot load the library for {}: {}", purpose, reason);
}

}  // namespace weft
