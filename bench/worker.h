// What Weft's workers share. A worker reads one command a line from standard input, and answers
// each with a line of numbers. harness.py is the other end.
#pragma once

#include <weft/weft.h>

#include <chrono>
#include <exception>
#include <functional>
#include <iostream>
#include <map>
#include <string>

namespace weft::bench {

// The next word of the command that is being answered.
template <typename T = std::string>
T argument() {
  T value{};
  if (!(std::cin >> value)) throw Error("a command lacks an argument, or has a malformed one");
  return value;
}

// Each prints its numbers to std::cout, with no end of line.
using Commands = std::map<std::string, std::function<void()>>;

// Answers commands until standard input ends. `time COUNT` gives COUNT results of `sample`.
inline void answer_commands(const std::function<double()>& sample, Commands commands) {
  commands["time"] = [&] {
    for (int count = argument<int>(); count > 0; --count) std::cout << sample() << ' ';
  };
  for (std::string command; std::cin >> command; std::cout << std::endl) {
    if (!commands.contains(command)) throw Error("unknown command " + command);
    commands.at(command)();
  }
}

// The mean time of `repeats` calls, until the device has finished the last.
template <typename Call>
double milliseconds(Device device, Call&& call, int repeats = 1) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < repeats; ++i) call();
  synchronize(device);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  return time.count() / repeats;
}

// The `main` of a worker whose arguments are DEVICE THREADS.
inline int worker_main(int argc, char** argv, const std::function<void(Device)>& serve) try {
  if (argc != 3) throw Error("this program is run by ./dev bench");
  set_num_threads(std::stoi(argv[2]));
  serve(Device(argv[1]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << argv[0] << ": " << error.what() << '\n';
  return 1;
}

}  // namespace weft::bench
