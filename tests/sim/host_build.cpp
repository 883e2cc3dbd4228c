#include "tests/sim/host_build.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/cache.h>
#include <weft/settings.h>

#include <filesystem>
#include <fstream>
#include <semaphore>
#include <sstream>

#include "embedded.h"
#include "runtime/base/hash.h"
#include "tests/sim/state.h"

namespace weft::sim {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;
using Command = std::vector<std::string>;

Command compiler_command(bool optimise) {
  return {std::string(embedded::kCompiler), optimise ? "-O1" : "-O0", "-std=c++20", "-w", "-pipe",
          "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-ffp-contract=off",
          // A violation is thrown through the kernel's frames, which have nothing to clean up.
          "-fno-exceptions", "-fasynchronous-unwind-tables",
          "-fsanitize=thread,alignment,bounds,integer-divide-by-zero,shift-exponent",
          "--param=tsan-instrument-func-entry-exit=0",
          // Without the sanitizers' libraries: the shim stands in for them.
          "-shared", "-nostdlib"};
}

// Follows each `__shared__ T name[size];` with a call that tells the simulator where the array is.
// The alignment keeps arrays so far apart that an overrun of one cannot land in the next.
std::string declare_shared_arrays(std::string source) {
  for (auto at = source.find("__shared__"); at != std::string::npos;
       at = source.find("__shared__", at + 1)) {
    const std::size_t end = source.find(';', at);
    const std::size_t name_end = source.find_first_of("[;", at);
    const std::size_t name_start = source.rfind(' ', name_end) + 1;
    const std::string name = source.substr(name_start, name_end - name_start);
    source.replace(end, 1,
                   format_text(" __attribute__((aligned(65536))); "
                               "weft::sim::declare_shared(&{0}, sizeof({0}));",
                               name));
  }
  return source;
}

Files host_sources(const Image& image, const std::string& only) {
  Files files = image.headers;
  files["host_interface.h"] = embedded::kHostInterface;
  files["cuda_shim.h"] = embedded::kCudaShim;
  files["weft_intrinsics.cuh"] = embedded::kIntrinsics;
  std::string& main = files["kernels.cpp"];
  main = "#include \"cuda_shim.h\"\n" + declare_shared_arrays(image.source) + "\n";
  for (const Entry& entry : image.entries) {
    if (only.empty() || entry.name == only)
      main += format_text("WEFT_HOST_ENTRY({})\n", entry.name);
  }
  return files;
}

Hash hash_of(const Command& command, const Files& files) {
  std::string all(embedded::kCompilerVersion);
  for (const std::string& word : command) all += word + '\0';
  for (const auto& [name, text] : files) all += name + '\0' + text + '\0';
  return hash_text(all);
}

bool run_command(Command words, const fs::path& log) {
  static std::counting_semaphore<> processors(get_num_threads());
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0644);
  processors.acquire();
  pid_t child = 0;
  int status = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  const bool ended = error == 0 && waitpid(child, &status, 0) == child;
  processors.release();
  posix_spawn_file_actions_destroy(&actions);
  return ended && status == 0;
}

// Works in a folder of its own and renames the result, so that processes may share the cache.
void compile(Command command, const Files& files, const fs::path& library) {
  const fs::path folder = format_text("{}.{}", library.string(), gettid());
  fs::create_directories(folder);
  for (const auto& [name, text] : files) std::ofstream(folder / name) << text;
  command.insert(command.end(), {folder / "kernels.cpp", "-o", folder / "kernels.so", "-lgcc"});
  if (!run_command(command, folder / "log")) {
    std::ostringstream log;
    log << std::ifstream(folder / "log").rdbuf();
    violate(CUDA_ERROR_LAUNCH_FAILED, "{} cannot build the kernels in {}:\n{}", command[0],
            folder.string(), log.str().substr(0, 4000));
  }
  fs::rename(folder / "kernels.so", library);
  fs::remove_all(folder);
}

void* build_and_load(const Command& command, const Files& files) {
  const fs::path library = builds_folder() / (to_string(hash_of(command, files)) + ".so");
  if (void* cached = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL)) return cached;
  try {
    compile(command, files, library);
  } catch (const fs::filesystem_error& error) {
    violate(CUDA_ERROR_LAUNCH_FAILED, "cannot build the kernels: {}", error.what());
  }
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) violate(CUDA_ERROR_LAUNCH_FAILED, "cannot load kernels: {}", dlerror());
  return handle;
}

}  // namespace

const fs::path& builds_folder() {
  static const auto* const folder =
      new fs::path(cache_directory().empty()
                       ? fs::temp_directory_path() / format_text("weft-simulated-{}", getuid())
                       : fs::path(cache_directory()) / "simulated");
  return *folder;
}

void* build_for_host(const Image& image, const std::string& optimised) {
  return build_and_load(compiler_command(!optimised.empty()), host_sources(image, optimised));
}

void load_planning_driver() {
  build_and_load(
      {std::string(embedded::kCompiler), "-w", "-fPIC", "-shared", "-Wl,-soname,libcuda.so.1"},
      {{"kernels.cpp", std::string(embedded::kPlanningDriver)}});
}

}  // namespace weft::sim
