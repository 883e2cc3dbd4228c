// Real processes on a cache folder of the test's own.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include "runtime/cache/folder.h"
#include "tests/frontend/io/files.h"

namespace weft::cache {

struct Outcome {
  int status = 0;      // The exit code, or minus the signal.
  std::string output;  // Both streams.

  // What follows "name=".
  std::int64_t number(const std::string& name) const;
  std::size_t count(const std::string& text) const;
};

// A shell command.
class Process {
 public:
  explicit Process(const std::string& command);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  Outcome read_line();
  Outcome finish();

 private:
  std::FILE* pipe_;
};

class CacheTest : public FileTest {
 protected:
  // What the worker's `step` prints.
  static constexpr const char* kStepResult = "float32 144;float32 48;";

  // A command that runs `program` with the cache on and in `cache_`, and with `settings`.
  std::string command(const std::string& program, const std::string& arguments,
                      const std::string& settings) const;
  std::string worker(const std::string& steps, const std::string& settings = "") const;
  // Runs the worker, and expects it to succeed.
  Outcome run(const std::string& steps, const std::string& settings = "") const;

  std::vector<File> files(std::optional<Kind> kind) const;
  std::filesystem::path path_of(const File& file) const { return cache_ / "entries" / file.name; }

  std::filesystem::path cache_ = folder_ / "cache";
  std::filesystem::path worker_ = WEFT_CACHE_WORKER;
  bool simulated_ = false;
};

}  // namespace weft::cache
