#pragma once

#include <gtest/gtest.h>
#include <weft/error.h>
#include <weft/settings.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string>
#include <vector>

#include "jit/plan/backend.h"
#include "runtime/types/number.h"

namespace weft::testing {

// A host array of any dtype, aligned only to its element.
class Array {
 public:
  Array(DType dtype, std::int64_t size)
      : dtype_(dtype), size_(size), bytes_((size + 1) * element_size(dtype)) {}

  DType dtype() const { return dtype_; }
  std::int64_t size() const { return size_; }
  void* data() { return bytes_.data() + element_size(dtype_); }
  const void* data() const { return bytes_.data() + element_size(dtype_); }
  std::uint64_t address() const { return std::bit_cast<std::uint64_t>(data()); }
  Number operator[](std::int64_t i) const { return load_element(dtype_, data(), i); }
  double real(std::int64_t i) const { return as_real((*this)[i]); }
  void set(std::int64_t i, Number value) { store_element(dtype_, data(), i, value); }

  friend bool operator==(const Array&, const Array&) = default;

 private:
  DType dtype_;
  std::int64_t size_;
  std::vector<std::byte> bytes_;
};

// Puts the settings that tests change back as they were.
class SettingsTest : public ::testing::Test {
 protected:
  ~SettingsTest() override {
    set_cpu_target(target_);
    set_num_threads(threads_);
    set_tuning_enabled(tuning_);
    set_dump_directory(dump_);
  }

 private:
  std::string target_ = cpu_target();
  int threads_ = get_num_threads();
  bool tuning_ = tuning_enabled();
  std::string dump_ = dump_directory();
};

// Runs once for each vector width that the host has.
class TargetTest : public SettingsTest, public ::testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    set_cpu_target(GetParam());
    try {
      compiler::cpu_backend();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }
};

inline std::string target_name(const ::testing::TestParamInfo<const char*>& info) {
  std::string name = info.param;
  std::ranges::replace(name, '-', '_');
  return name;
}

#define WEFT_ON_EACH_TARGET(suite)                                                         \
  INSTANTIATE_TEST_SUITE_P(Cpu, suite, ::testing::Values("native", "x86-64-v3", "x86-64"), \
                           target_name)

}  // namespace weft::testing
