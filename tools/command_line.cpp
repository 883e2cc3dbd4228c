#include <weft/version.h>

#include <CLI/CLI.hpp>

#include "tools/command.h"

namespace weft::tools {
namespace {

void declare(CLI::App& app, const Parameter& parameter, Arguments& arguments) {
  const std::size_t space = parameter.spelling.find(' ');
  const std::string names = parameter.spelling.substr(0, space);
  const auto keep = [&arguments, key = names.substr(names.rfind(',') + 1)](
                        const std::string& text) { arguments.values[key] = text; };
  if (names.ends_with("...")) {
    app.add_option(names.substr(0, names.find('.')), arguments.rest, parameter.help)->type_name("");
  } else if (!names.starts_with('-')) {
    app.add_option_function<std::string>(names, keep, parameter.help)->type_name("")->required();
  } else if (space == std::string::npos) {
    app.add_flag_callback(names, [keep] { keep({}); }, parameter.help);
  } else {
    app.add_option_function<std::string>(names, keep, parameter.help)
        ->type_name(parameter.spelling.substr(space + 1));
  }
}

void declare(CLI::App& app, const Command& command, Invocation& invocation) {
  for (const Parameter& parameter : command.parameters) {
    declare(app, parameter, invocation.arguments);
  }
  app.require_subcommand(0, 1);
  for (const Command& child : command.subcommands) {
    declare(*app.add_subcommand(child.name, child.summary), child, invocation);
  }
  if (command.run) app.callback([&] { invocation.command = &command; });
}

}  // namespace

std::variant<Invocation, ExitCode> parse_command_line(const Command& root, int argc,
                                                      const char* const* argv) {
  Invocation invocation;
  CLI::App app(root.summary, root.name);
  app.set_version_flag("--version", version());
  declare(app, root, invocation);
  app.footer("Exit codes: 0 success, 1 failure, 2 wrong usage, 3 a bug in Weft.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitCode::Success : ExitCode::Usage;
  }
  if (invocation.command != nullptr) return invocation;
  std::cerr << app.help();  // Of the group that was named.
  return ExitCode::Usage;
}

}  // namespace weft::tools
