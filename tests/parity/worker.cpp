#include "tests/parity/worker.h"

#include <weft/error.h>
#include <weft/settings.h>

#include <exception>
#include <iostream>
#include <map>

namespace weft::test {
namespace {

std::map<std::string, void (*)(const Args&)>& workers() {
  static std::map<std::string, void (*)(const Args&)> all;
  return all;
}

}  // namespace

bool add_worker(const char* name, void (*worker)(const Args&)) {
  return workers().emplace(name, worker).second;
}

}  // namespace weft::test

int main(int argc, char** argv) try {
  const auto& workers = weft::test::workers();
  if (argc < 2 || !workers.contains(argv[1])) {
    throw weft::Error("this program is run by ./dev parity");
  }
  weft::set_tf32_policy({.convolution = false, .matmul = false});
  workers.at(argv[1])({argv + 2, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::cerr << "parity_worker: " << error.what() << '\n';
  return 1;
}
