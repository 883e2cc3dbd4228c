// `weft doctor`: what Weft finds on this machine, and whether it works.
#include <dlfcn.h>
#include <unistd.h>
#include <weft/cache.h>
#include <weft/ops.h>
#include <weft/settings.h>
#include <weft/version.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "runtime/base/build_id.h"
#include "runtime/base/log.h"
#include "runtime/cache/folder.h"
#include "runtime/dist/settings.h"
#include "runtime/dist/transport.h"
#include "runtime/memory/memory.h"
#include "tools/entry.h"
#include "tools/json.h"
#include "tools/subcommands.h"

#if WEFT_WITH_CPU
#include "jit/cpu/processor.h"
#include "jit/cpu/products/onednn.h"
#include "jit/cpu/toolchain.h"
#endif
#if WEFT_WITH_CUDA
#include "kernels/cuda/cudnn_session.h"
#include "kernels/cuda/errata.h"
#include "runtime/cuda/collectives.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/switches.h"
#include "runtime/cuda/versions.h"
#endif

namespace weft::tools {
namespace {

// The file that the loader took `function` from.
template <typename Function>
std::string file_of(Function* function) {
  Dl_info info{};
  dladdr(reinterpret_cast<const void*>(function), &info);
  return std::filesystem::weakly_canonical(info.dli_fname);
}

// A library's version and, if asked for, its file; or else why it cannot be loaded.
Json library_report(std::string (*version_of)(), const std::function<std::string()>& file = {}) {
  try {
    Json report = {{"version", version_of()}};
    if (file) report["file"] = file();
    return report;
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

// A generated kernel and a library call.
void try_out(Device device) {
  const Tensor x = ones({8, 8}, {.device = device});
  const float total = matmul(x, x).sum().item<float>();
  if (total != 512) fail("{} computed {} in place of 512", device, total);
}

void check_cache_folder(const std::filesystem::path& folder) {
  try {
    if (folder.empty()) fail("the user has no home");
    const cache::Folder opened(folder);
    if (access((folder / "entries").c_str(), W_OK) != 0) fail("it cannot be written");
  } catch (const Error& error) {
    fail("the cache folder '{}' is not usable: {}", folder.string(), error.what());
  }
}

#if WEFT_WITH_CUDA
// What cuDNN needs to plan for the GPU on a machine without one. Weft runs without it.
Json cudnn_properties(cuda::Context& context) {
  try {
    return Json::parse(cuda::CudnnSession::of(context).device_json());
  } catch (const std::exception& error) {
    return {{"error", error.what()}};
  }
}
#endif

class Examination {
 public:
  // A report `for_programs` also has what is too long to read.
  explicit Examination(bool for_programs) : for_programs_(for_programs) {}

  Json run() && {
    Json report = {{"weft",
                    {{"version", version()},
                     {"build_id", build_id()},
                     {"library", file_of(run_command_line)}}}};
    report["settings"] = settings();
    report["cache"] = cache();
    report["cpu"] = cpu();
    report["cuda"] = cuda();
    report["distributed"] = distributed();
    attempt([] { memory_of(best_device()); });
    report["problems"] = problems_;
    return report;
  }

 private:
  // Returns whether `action` worked, and otherwise notes a problem.
  bool attempt(const std::function<void()>& action) {
    try {
      action();
      return true;
    } catch (const Error& error) {
      if (std::ranges::count(problems_, error.what()) == 0) problems_.emplace_back(error.what());
      return false;
    }
  }

  // Null when `get` fails.
  Json ask(const std::function<Json()>& get) {
    Json answer;
    attempt([&] { answer = get(); });
    return answer;
  }

  Json settings() {
    attempt([] { log_debug("examining the settings"); });
    Json environment = Json::object();
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string text = *entry;
      const std::size_t equals = text.find('=');
      if (text.starts_with("WEFT_")) environment[text.substr(0, equals)] = text.substr(equals + 1);
    }
    return {{"device", ask([] { return to_string(best_device()); })},
            {"threads", ask(get_num_threads)},
            {"cpu_target", ask(cpu_target)},
            {"jit", ask(jit_enabled)},
            {"tuning", ask(tuning_enabled)},
            {"environment", environment}};
  }

  Json cache() {
    const Json enabled = ask(cache_enabled);
    const std::filesystem::path folder = cache_directory();
    const bool usable = enabled == true && attempt([&] { check_cache_folder(folder); });
    return {{"enabled", enabled},
            {"folder", folder.string()},
            {"usable", usable},
            {"max_bytes", ask(cache_max_bytes)}};
  }

  Json cpu() {
    Json report = {{"built", bool{WEFT_WITH_CPU}}};
#if WEFT_WITH_CPU
    attempt([&] {
      const cpu::Processor processor = cpu::find_processor(cpu_target());
      report["processor"] = processor.name;
      report["vector_bits"] = 8 * processor.vector_bytes;
    });
    report["llvm"] = cpu::llvm_version();
    report["onednn"] = cpu::onednn_version();
#endif
    report["usable"] = attempt([] { try_out(Device::cpu()); });
    return report;
  }

  // Having no GPU is no problem. Having one that cannot be used is.
  Json cuda() {
    Json report = {{"built", bool{WEFT_WITH_CUDA}}, {"usable", false}};
#if WEFT_WITH_CUDA
    using namespace cuda;
    const auto library = [](std::string (*version_of)(), const auto& any_function) {
      return library_report(version_of, [&] { return file_of(any_function()); });
    };
    int count = 0;
    try {
      count = start_driver();
      if (count == 0) fail("the driver sees no GPU");
    } catch (const Error& error) {
      report["why_not"] = error.what();
      if (has_gpu()) problems_.emplace_back(error.what());
    }
    report["driver"] = library(driver_version, [] { return driver().cuInit; });
    report["nvrtc"] = library(nvrtc_version, [] { return nvrtc().nvrtcVersion; });
    report["cublaslt"] = library(cublaslt_version, [] { return cublaslt().cublasLtCreate; });
    report["cudnn"] = library(cudnn_version, [] { return cudnn().cudnnCreate; });
    report["early_start"] = ask(early_start_enabled);
    report["parallel_branch"] = ask(parallel_branch_enabled);
    report["devices"] = Json::array();
    for (int index = 0; index < count; ++index) {
      Json device = {{"device", to_string(Device::cuda(index))}};
      const bool usable = attempt([&] {
        Context& context = Context::of(Device::cuda(index));
        device["name"] = context.name();
        device["architecture"] = format_text("sm_{}", context.architecture());
        device["multiprocessors"] = context.multiprocessors();
        device["errata"] = describe_errata(context);
        cudnn();
        try_out(context.device());
        if (for_programs_) device["cudnn_properties"] = cudnn_properties(context);
      });
      device["usable"] = usable;
      report["devices"].push_back(device);
      if (usable) report["usable"] = true;
    }
    if (count > 0 && report["usable"] == false) report["why_not"] = problems_.back();
#else
    report["why_not"] = "this build of Weft has no CUDA back end";
#endif
    return report;
  }

  // Only a job with several ranks needs these libraries, so lacking one is no problem.
  Json distributed() {
    Json report = {{"timeout_seconds", ask(dist::timeout_seconds)},
                   {"mpi", library_report(dist::open_mpi_version)}};
#if WEFT_WITH_CUDA
    report["nccl"] = library_report(cuda::nccl_version);
#endif
    return report;
  }

  [[maybe_unused]] bool for_programs_;
  std::vector<std::string> problems_;
};

std::string value_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return value == true ? "yes" : "no";
  if (value.is_null()) return "?";
  return value.is_structured() ? "none" : value.dump();
}

void print_tree(const Json& tree, std::size_t indent) {
  constexpr std::size_t kValueColumn = 24;
  for (const auto& [key, value] : tree.items()) {
    const std::string label = std::string(indent, ' ') + (tree.is_array() ? "-" : key);
    if (value.is_structured() && !value.empty()) {
      print_line("{}", label);
      print_tree(value, indent + 2);
    } else {
      print_line("{:<{}} {}", label, tree.is_array() ? 0 : kValueColumn, value_text(value));
    }
  }
}

ExitCode run_doctor(const Arguments& arguments) {
  const Json report = Examination(arguments.has("--json")).run();
  if (arguments.has("--json")) {
    print_json(report);
  } else {
    print_tree(report, 0);
  }
  return report["problems"].empty() ? ExitCode::Success : ExitCode::Failure;
}

}  // namespace

Command doctor_command() {
  return {.name = "doctor",
          .summary = "List devices, libraries and settings, and try each device",
          .parameters = {json_flag()},
          .run = run_doctor};
}

}  // namespace weft::tools
