// `weft compile`: saved IR to machine code, with no device.
#include <chrono>
#include <filesystem>
#include <map>
#include <utility>

#include "jit/pipeline.h"
#include "runtime/base/wording.h"
#include "tools/json.h"
#include "tools/machine_code.h"
#include "tools/saved_programs.h"
#include "tools/subcommands.h"

namespace weft::tools {
namespace {

struct Compilation {
  std::string target;
  std::vector<ir::ProgramReport> programs;
  MachineCode code;
  double reading_seconds = 0;
  double planning_seconds = 0;
  double compiling_seconds = 0;
};

class Stopwatch {
 public:
  // The seconds since the last call.
  double lap() {
    const auto before = std::exchange(last_, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(last_ - before).count();
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

MachineCode compile_kernels([[maybe_unused]] std::span<const compiler::Plan> plans,
                            const ChosenTarget& target) {
#if WEFT_WITH_CPU
  if (!target.architecture) return compile_for_cpu(plans);
#endif
#if WEFT_WITH_CUDA
  if (target.architecture) return compile_for_gpu(plans, *target.architecture);
#endif
  fail("this build of Weft has no back end for {}", target.name);
}

Compilation compile(const Arguments& arguments) {
  const ChosenTarget target = chosen_target(arguments);
  Compilation result{.target = target.name};
  Stopwatch stopwatch;
  const std::vector<ir::SavedProgram> programs = read_programs(arguments, target);
  result.reading_seconds = stopwatch.lap();
  std::vector<compiler::Plan> plans;
  for (const auto& [graph, signature] : programs) {
    compiler::PlannedProgram planned = compiler::plan_program(graph, signature, *target.backend);
    result.programs.push_back(compiler::report_of(planned, *target.backend));
    plans.push_back(std::move(planned.plan));
  }
  result.planning_seconds = stopwatch.lap();
  result.code = compile_kernels(plans, target);
  result.compiling_seconds = stopwatch.lap();
  return result;
}

void write_files(const std::filesystem::path& folder, const MachineCode& code) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot make the folder '{}': {}", folder.string(), error.message());
  for (const auto& [name, bytes] : code.files) write_output(folder / name, bytes);
}

Json to_json(const ir::ProgramReport& program) {
  Json launches = Json::array();
  for (const ir::LaunchReport& launch : program.launches) {
    launches.push_back({{"kind", launch.kind},
                        {"name", launch.name},
                        {"ops", launch.ops},
                        {"bytes_read", launch.bytes_read},
                        {"bytes_written", launch.bytes_written},
                        {"flops", launch.flops}});
  }
  return {{"arena_bytes", program.arena_bytes},
          {"peak_bytes", program.peak_bytes},
          {"launches", launches}};
}

Json to_json(const Compilation& result) {
  Json json = {{"target", result.target},
               {"seconds",
                {{"read", result.reading_seconds},
                 {"plan", result.planning_seconds},
                 {"compile", result.compiling_seconds}}},
               {"kernels", Json::array()},
               {"programs", Json::array()}};
  for (const CompiledKernel& kernel : result.code.kernels) {
    Json entry = {{"name", kernel.name}, {"launches", kernel.launches}, {"binary", kernel.binary}};
    if (kernel.gpu) {
      entry["threads"] = kernel.gpu->threads;
      entry["registers"] = kernel.gpu->registers;
      entry["spill_bytes"] = kernel.gpu->spill_bytes;
    }
    json["kernels"].push_back(entry);
  }
  for (const ir::ProgramReport& program : result.programs) {
    json["programs"].push_back(to_json(program));
  }
  return json;
}

void print_kernels(const MachineCode& code) {
  if (code.kernels.empty()) return;
  print_line("launches  {}  kernel",
             code.kernels.front().gpu ? "threads  registers  spilled" : "   object");
  for (const CompiledKernel& kernel : code.kernels) {
    const std::string cost =
        kernel.gpu ? format_text("{:>7}  {:>9}  {:>7}", kernel.gpu->threads, kernel.gpu->registers,
                                 in_units(kernel.gpu->spill_bytes))
                   : format_text("{:>9}", in_units(code.files.at(kernel.binary).size()));
    print_line("{:>8}  {}  {}", kernel.launches, cost, kernel.name);
  }
  print_text("\n");
}

std::string noun_for(const ir::LaunchReport& launch) {
  if (launch.kind == "elementwise" || launch.kind == "reduction") return "kernel run";
  return launch.kind == "loop" || launch.kind == "collective" ? launch.kind : "library call";
}

void print_program(std::size_t number, const ir::ProgramReport& program) {
  std::size_t bytes = 0;
  std::map<std::string, std::int64_t> counts;  // By the noun for a launch.
  for (const ir::LaunchReport& launch : program.launches) {
    bytes += launch.bytes_read + launch.bytes_written;
    ++counts[noun_for(launch)];
  }
  std::string launches = format_text("{} and {}", counted(counts["kernel run"], "kernel run"),
                                     counted(counts["library call"], "library call"));
  for (const char* noun : {"collective", "loop"}) {
    if (counts[noun] > 0) launches = format_text("{}, {}", counted(counts[noun], noun), launches);
  }
  print_line("Program {}: {}, {} moved, {} at the peak", number, launches, in_units(bytes),
             in_units(program.peak_bytes));
}

ExitCode run_compile(const Arguments& arguments) {
  const Compilation result = compile(arguments);
  if (arguments.has("--output")) write_files(arguments.get("--output"), result.code);
  if (arguments.has("--json")) {
    print_json(to_json(result));
    return ExitCode::Success;
  }
  print_kernels(result.code);
  for (std::size_t i = 0; i < result.programs.size(); ++i) print_program(i + 1, result.programs[i]);
  print_line("Compiled {} for {} in {:.2f} s, after {:.2f} s of reading and {:.2f} s of planning",
             counted(std::ssize(result.code.kernels), "kernel"), result.target,
             result.compiling_seconds, result.reading_seconds, result.planning_seconds);
  return ExitCode::Success;
}

}  // namespace

Command compile_command() {
  return {.name = "compile",
          .summary = "Compile saved IR, with no GPU present, and report on it",
          .parameters = program_parameters(
              {{"-o,--output FOLDER", "Write the sources and the binaries there"}, json_flag()}),
          .run = run_compile};
}

}  // namespace weft::tools
