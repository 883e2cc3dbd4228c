#include <gtest/gtest.h>
#include <weft/cache.h>
#include <weft/device.h>
#include <weft/settings.h>

#include <cstdlib>
#include <iostream>
#include <optional>
#include <string>

#include "runtime/base/processors.h"
#include "tests/support/errors.h"

namespace weft {
namespace {

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) before_ = old;
    setenv(name, value, 1);
  }
  ~ScopedVariable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> before_;
};

// A variable is read once in a process, OpenMP's as it starts, so each case runs in a new one.
template <typename Read>
void expect_with(const char* name, const char* value, Read read, const std::string& printed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto print_and_exit = [&] {
    try {
      std::cerr << '<' << read() << '>';
    } catch (const Error& error) {
      std::cerr << error.what();
    }
    std::_Exit(0);
  };
  const ScopedVariable variable(name, value);
  EXPECT_EXIT(print_and_exit(), testing::ExitedWithCode(0), printed) << name << '=' << value;
}

TEST(Settings, StartFromTheEnvironment) {
  expect_with("WEFT_NUM_THREADS", "3", get_num_threads, "<3>");
  expect_with("WEFT_JIT", "0", jit_enabled, "<0>");
  expect_with("WEFT_JIT", "", jit_enabled, "<1>");
  expect_with("WEFT_DUMP", "dumps", dump_directory, "<dumps>");
  expect_with("WEFT_DEVICE", "cuda:2", best_device, "<cuda:2>");
}

TEST(Settings, TakeTheUsualWordsForOnAndOff) {
  const ScopedVariable cache("WEFT_CACHE", "1");
  for (const char* off : {"0", "off", "False", "NO"}) {
    expect_with("WEFT_JIT", off, jit_enabled, "<0>");
    expect_with("WEFT_TUNE", off, tuning_enabled, "<0>");
    expect_with("WEFT_DUMP", off, dump_directory, "<>");
    expect_with("WEFT_CACHE_DIR", off, cache_enabled, "<0>");
  }
  expect_with("WEFT_CACHE", "off", cache_enabled, "<0>");
  expect_with("WEFT_CACHE_DIR", "./off", cache_enabled, "<1>");
  expect_with("WEFT_JIT", "On", jit_enabled, "<1>");
  expect_with("WEFT_DUMP", "./off", dump_directory, "<./off>");
  expect_with("WEFT_DUMP", "1", dump_directory, "WEFT_DUMP: expected a folder, but got '1'");
  const ScopedVariable home("XDG_CACHE_HOME", "/caches");
  expect_with("WEFT_CACHE_DIR", "on", cache_directory, "</caches/weft>");
}

TEST(Settings, ThreadsFollowOpenMpsVariables) {
  const ScopedVariable own("WEFT_NUM_THREADS", "");
  const ScopedVariable theirs("OMP_NUM_THREADS", "");
  const std::string all = "<" + std::to_string(usable_processors()) + ">";
  expect_with("OMP_PROC_BIND", "true", get_num_threads, all);
  expect_with("OMP_PLACES", "cores", get_num_threads, all);
  expect_with("OMP_NUM_THREADS", "many", get_num_threads, all);
  expect_with("OMP_NUM_THREADS", "1", get_num_threads, "<1>");
  expect_with("OMP_NUM_THREADS", "7,2", get_num_threads, "<7>");
  const ScopedVariable chosen("WEFT_NUM_THREADS", "3");
  expect_with("OMP_NUM_THREADS", "1", get_num_threads, "<3>");
}

TEST(Settings, NameAVariableThatIsWrong) {
  for (const char* value : {"0", "-2", "many", "4x", "99999999999"}) {
    expect_with("WEFT_NUM_THREADS", value, get_num_threads, "WEFT_NUM_THREADS: expected");
  }
  expect_with("WEFT_JIT", "2", jit_enabled, "WEFT_JIT: expected");
  expect_with("WEFT_DEVICE", "gpu", best_device, "WEFT_DEVICE: 'gpu' is not a device");
}

TEST(Settings, KeepTheirValueWhenASetterRefuses) {
  const int threads = get_num_threads();
  EXPECT_ERROR(set_num_threads(0), "set_num_threads: expected 1 to");
  EXPECT_EQ(get_num_threads(), threads);
  EXPECT_ERROR(set_log_level("loud"), "'loud' is not a log level");
  EXPECT_ERROR(set_log_level("critical"), "'critical' is not a log level");
}

TEST(Settings, Tf32StartsAsInPyTorch) {
  EXPECT_TRUE(tf32_policy().convolution);
  EXPECT_FALSE(tf32_policy().matmul);
}

}  // namespace
}  // namespace weft
