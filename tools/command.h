// What a subcommand of `weft` is. Only command_line.cpp knows the option parser.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/base/check.h"

namespace weft::tools {

enum class ExitCode {
  Success = 0,
  Failure = 1,  // An Error, or a check that found a fault.
  Usage = 2,
  Bug = 3,  // An InternalError.
};

// A command throws this for an argument that it cannot take.
class UsageError : public Error {
 public:
  using Error::Error;
};

struct Parameter {
  // "FILE" is required, "--json" is a flag, and "--target NAME" or "-o,--output FILE" takes a
  // value. "FILES..." takes the remaining arguments, if there are any.
  std::string spelling;
  std::string help;
};

// What was given, by its last name: "FILE", "--json", "--output". A flag's value is empty.
struct Arguments {
  std::map<std::string, std::string, std::less<>> values;
  // Those of a parameter that ends in "...".
  std::vector<std::string> rest = {};

  bool has(std::string_view name) const { return values.contains(name); }
  std::string get(std::string_view name, std::string_view otherwise = {}) const {
    const auto found = values.find(name);
    return found == values.end() ? std::string(otherwise) : found->second;
  }
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Parameter> parameters;
  // A command has one of these two.
  std::function<ExitCode(const Arguments&)> run;
  std::vector<Command> subcommands;
};

inline Parameter json_flag() { return {"--json", "Print JSON"}; }

// To standard output.
void print_text(std::string_view text);

template <typename... Args>
void print_line(fmt::format_string<const Args&...> format, const Args&... args) {
  print_text(format_text(format, args...) + '\n');
}

// Replaces the file in one step.
void write_output(const std::string& path, std::string_view bytes);

struct Invocation {
  const Command* command = nullptr;
  Arguments arguments;
};

// Gives an exit code instead when it has printed help, the version or a usage error.
std::variant<Invocation, ExitCode> parse_command_line(const Command& root, int argc,
                                                      const char* const* argv);

}  // namespace weft::tools
