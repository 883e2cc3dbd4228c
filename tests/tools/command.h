// Runs the `weft` command as a user would. The suite defines WEFT_COMMAND, its path.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "tests/frontend/io/files.h"

namespace weft {

class CommandTest : public FileTest {
 protected:
  struct Outcome {
    int code = -1;  // -1 after a signal.
    std::string out;
    std::string err;
  };

  // `variables`, each "NAME=value", are added to the environment.
  Outcome run(std::vector<std::string> arguments,
              const std::vector<std::string>& variables = {}) const {
    arguments.insert(arguments.begin(), WEFT_COMMAND);
    arguments.insert(arguments.begin(), variables.begin(), variables.end());
    arguments.insert(arguments.begin(), "env");
    std::vector<char*> words;
    for (std::string& argument : arguments) words.push_back(argument.data());
    words.push_back(nullptr);

    const std::string out = folder_ / "stdout";
    const std::string err = folder_ / "stderr";
    constexpr int kFlags = O_WRONLY | O_CREAT | O_TRUNC;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), kFlags, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), kFlags, 0600);
    pid_t child = 0;
    EXPECT_EQ(posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read(out), read(err)};
  }
};

}  // namespace weft
