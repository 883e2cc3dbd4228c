#include "tests/runtime/cache/processes.h"

#include <sys/wait.h>

#include <utility>

namespace weft::cache {

std::int64_t Outcome::number(const std::string& name) const {
  const std::size_t at = output.rfind(name + '=');
  if (at == std::string::npos) fail("no {} in: {}", name, output);
  return std::stoll(output.substr(at + name.size() + 1));
}

std::size_t Outcome::count(const std::string& text) const {
  std::size_t found = 0;
  for (auto at = output.find(text); at != std::string::npos; at = output.find(text, at + 1))
    ++found;
  return found;
}

Process::Process(const std::string& command) : pipe_(popen((command + " 2>&1").c_str(), "re")) {}

Process::~Process() {
  if (pipe_ != nullptr) pclose(pipe_);
}

Outcome Process::read_line() {
  Outcome line;
  for (int letter = 0; letter != '\n' && (letter = std::fgetc(pipe_)) != EOF;) {
    line.output += static_cast<char>(letter);
  }
  return line;
}

Outcome Process::finish() {
  Outcome outcome;
  while (std::feof(pipe_) == 0) outcome.output += read_line().output;
  const int status = pclose(std::exchange(pipe_, nullptr));
  outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  return outcome;
}

std::string CacheTest::command(const std::string& program, const std::string& arguments,
                               const std::string& settings) const {
  // The simulated device keeps its own builds where the environment says, so that they stay warm.
  const std::string folder = simulated_ ? "" : format_text("WEFT_CACHE_DIR='{}'", cache_.string());
  return format_text(
      "exec env WEFT_CACHE=1 WEFT_CACHE_MAX_BYTES= WEFT_DUMP= WEFT_LOG= WEFT_TUNE= WEFT_VERIFY= "
      "WEFT_CPU_TARGET= WEFT_TEST_DEVICE= WEFT_NUM_THREADS=2 OMP_WAIT_POLICY=passive {} {} '{}' {}",
      folder, settings, program, arguments);
}

std::string CacheTest::worker(const std::string& steps, const std::string& settings) const {
  const std::string start = simulated_ ? format_text("simulate folder='{}' ", cache_.string()) : "";
  return command(worker_, start + steps, settings);
}

Outcome CacheTest::run(const std::string& steps, const std::string& settings) const {
  Outcome outcome = Process(worker(steps, settings)).finish();
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  return outcome;
}

std::vector<File> CacheTest::files(std::optional<Kind> kind) const {
  std::vector<File> found = Folder(cache_).files();
  std::erase_if(found, [&](const File& file) { return file.kind != kind; });
  return found;
}

}  // namespace weft::cache
