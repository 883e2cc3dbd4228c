#include "tools/saved_programs.h"

#include <weft/settings.h>

#include <utility>

#include "jit/absent_backend.h"
#include "runtime/base/file.h"
#include "runtime/base/file_kind.h"
#include "runtime/base/parse.h"
#include "tracer/recording/checks.h"

namespace weft::tools {
namespace {

constexpr char kDefaultMultiprocessors[] = "132";  // An H100's.
constexpr int kMaxMultiprocessors = 4096;

std::optional<int> positive_integer(std::string_view text) {
  const std::optional<int> value = parse_number<int>(text);
  return value > 0 ? value : std::nullopt;
}

std::shared_ptr<compiler::Backend> untuned_cpu() {
#if WEFT_WITH_CPU
  set_tuning_enabled(false);
  return {std::shared_ptr<void>(), &compiler::cpu_backend()};
#else
  fail("this build of Weft has no CPU back end");
#endif
}

std::string read_text(const std::string& path) {
  const InputFile file(path);
  if (file.size() > ir::kMaxSavedIrBytes) fail("it is over {} MiB", ir::kMaxSavedIrBytes >> 20);
  refuse_failed_download(file.read_start(kTellingBytes), "saved IR");
  return file.read_all();
}

// Errors start as a compiler's do, which editors can follow: "step.weft:3:14: ".
std::vector<ir::SavedProgram> parse_file(const std::string& path) {
  std::string_view separator = ": ";
  try {
    const std::string text = read_text(path);
    separator = ":";
    return ir::parse_saved_ir(text);
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    fail("{}{}{}", path, separator, error.what());
  }
}

}  // namespace

std::vector<Parameter> program_parameters(const std::vector<Parameter>& more) {
  std::vector<Parameter> parameters = {
      {"FILE", "Saved IR, from save_ir() or WEFT_DUMP"},
      {"--target NAME", "cpu (the default), or a GPU architecture such as sm_90"},
      {"--multiprocessors N",
       format_text("How many the GPU has (default: {})", kDefaultMultiprocessors)}};
  parameters.insert(parameters.end(), more.begin(), more.end());
  return parameters;
}

ChosenTarget chosen_target(const Arguments& arguments) {
  const std::string name = arguments.get("--target", "cpu");
  const std::string count = arguments.get("--multiprocessors", kDefaultMultiprocessors);
  const std::optional<int> multiprocessors = positive_integer(count);
  if (!multiprocessors || *multiprocessors > kMaxMultiprocessors) {
    throw UsageError(format_text("--multiprocessors: expected 1 to {}, but got '{}'",
                                 kMaxMultiprocessors, count));
  }
  if (name == "cpu") return {name, std::nullopt, untuned_cpu()};
  const std::optional<int> architecture =
      name.starts_with("sm_") ? positive_integer(name.substr(3)) : std::nullopt;
  if (!architecture) {
    throw UsageError(format_text("--target: expected cpu or sm_ and a number, but got '{}'", name));
  }
  return {name, architecture,
          compiler::absent_backend(compiler::gpu_target(*multiprocessors), is_floating_point)};
}

std::vector<ir::SavedProgram> read_programs(const Arguments& arguments,
                                            const ChosenTarget& target) {
  std::vector<ir::SavedProgram> programs = parse_file(arguments.get("FILE"));
  for (auto& [graph, signature] : programs) {
    signature.device = target.architecture ? Device::cuda() : Device::cpu();
    graph = ir::lower_checks(std::move(graph)).graph;
  }
  return programs;
}

}  // namespace weft::tools
