// `weft graph`: saved IR as a picture.
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <system_error>

#include "runtime/base/file.h"
#include "tools/drawing.h"
#include "tools/json.h"
#include "tools/saved_programs.h"
#include "tools/subcommands.h"

namespace weft::tools {
namespace {

// What Graphviz makes of `source`. Files in memory stand in for pipes, so nothing can block.
std::string render(const std::string& source, const std::string& format) {
  const FileDescriptor input(memfd_create("graph", MFD_CLOEXEC));
  const FileDescriptor output(memfd_create("picture", MFD_CLOEXEC));
  if (pwrite(input.get(), source.data(), source.size(), 0) != std::ssize(source)) {
    fail("cannot hand the graph to Graphviz");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  std::string program = "dot";
  std::string option = "-T" + format;
  const std::array<char*, 3> words = {program.data(), option.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail("cannot start Graphviz's 'dot', which draws {}: {}", format,
         std::generic_category().message(error));
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    fail("Graphviz could not draw the graph as '{}'", format);
  }
  return InputFile(format_text("/proc/self/fd/{}", output.get())).read_all();
}

Json to_json(const Drawing& drawing) {
  Json json = {{"nodes", Json::array()}, {"groups", Json::array()}};
  for (const Drawing::Node& node : drawing.nodes) {
    json["nodes"].push_back({{"op", node.op},
                             {"type", node.type},
                             {"origin", node.origin},
                             {"operands", node.operands}});
  }
  for (const Drawing::Group& group : drawing.groups) {
    json["groups"].push_back({{"kind", group.kind}, {"nodes", group.nodes}});
  }
  return json;
}

std::string chosen_format(const Arguments& arguments) {
  if (arguments.has("--json")) return "json";
  const std::string extension = std::filesystem::path(arguments.get("--output")).extension();
  const std::string format =
      arguments.get("--format", extension.empty() ? "dot" : extension.substr(1));
  return format == "gv" ? "dot" : format;
}

ExitCode run_graph(const Arguments& arguments) {
  if (arguments.has("--json") && arguments.has("--format")) {
    throw UsageError("--json and --format exclude each other");
  }
  const ChosenTarget target = chosen_target(arguments);
  const Drawing drawing = draw(read_programs(arguments, target), *target.backend);
  const std::string format = chosen_format(arguments);
  std::string bytes =
      format == "json" ? json_text(to_json(drawing)) : to_dot(drawing, arguments.has("--collapse"));
  if (format != "json" && format != "dot") bytes = render(bytes, format);
  if (arguments.has("--output")) {
    write_output(arguments.get("--output"), bytes);
  } else {
    print_text(bytes);
  }
  return ExitCode::Success;
}

}  // namespace

Command graph_command() {
  return {.name = "graph",
          .summary = "Draw saved IR for Graphviz, with each fused kernel in a box",
          .parameters = program_parameters(
              {{"-o,--output FILE", "Write there, in the format of its extension"},
               {"--format NAME", "dot (the default), or any that Graphviz draws, such as svg"},
               {"--collapse", "Draw each kernel as one node"},
               json_flag()}),
          .run = run_graph};
}

}  // namespace weft::tools
