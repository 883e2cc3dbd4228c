#include "jit/cuda/staging.h"

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <vector>

#include "runtime/cuda/handles.h"

namespace weft::cuda {
namespace {

using compiler::Binding;
using compiler::Operand;

int& value_at(std::uint64_t address) { return *static_cast<int*>(device_pointer(address)); }

// A program of one library call, out = in + weight, on the host's memory.
class StagingTest : public testing::Test {
 protected:
  enum Position : std::uint8_t { kIn, kWeight, kOut };

  StagingTest() {
    for (const Position position : {kIn, kWeight, kOut}) replace(position);
  }

  // The old buffer is kept, so that the new one has another address.
  void replace(Position position) {
    const Buffer& buffer =
        *kept_.emplace_back(std::make_unique<Buffer>(Device::cpu(), sizeof(int)));
    bindings_[position] = {device_address(buffer.data()), buffer.serial()};
    value_at(bindings_[position].word) = static_cast<int>(kept_.size());
  }

  void run() {
    used_ = staging_.redirect(bindings_);
    if (runs_++ > 0 && captured_ != staging_.fixed_addresses()) {
      captured_ = staging_.fixed_addresses();
      ++captures_;
    }
    staging_.copy_in();
    value_at(used_[kOut].word) = value_at(used_[kIn].word) + value_at(used_[kWeight].word);
    staging_.copy_out();
    EXPECT_EQ(value_at(bindings_[kOut].word),
              value_at(bindings_[kIn].word) + value_at(bindings_[kWeight].word));
  }

  void run(int times) {
    for (int i = 0; i < times; ++i) run();
  }

  bool staged(Position position) const { return used_[position].word != bindings_[position].word; }

  std::array<Binding, 3> bindings_;
  int captures_ = 0;

 private:
  static Staging make_staging() {
    const auto external = [](Position position) {
      return Operand{Operand::Source::External, position};
    };
    const std::array steps = {compiler::Step{
        compiler::CallLaunch{0, {{external(kIn)}, {external(kWeight)}}, {external(kOut)}}}};
    const compiler::External read{.is_buffer = true, .read = true, .bytes = {.value = sizeof(int)}};
    const compiler::External written{
        .is_buffer = true, .written = true, .bytes = {.value = sizeof(int)}};
    return {Device::cpu(), steps, std::array{read, read, written}};
  }

  Staging staging_ = make_staging();
  std::vector<std::unique_ptr<Buffer>> kept_;
  std::span<const Binding> used_;
  std::vector<std::uint64_t> captured_;
  int runs_ = 0;
};

TEST_F(StagingTest, FreshInputsAndResultsNeedOneCapture) {
  for (int i = 0; i < 100; ++i) {
    replace(kIn);
    replace(kOut);
    run();
  }
  EXPECT_EQ(captures_, 1);
  EXPECT_TRUE(staged(kIn));
  EXPECT_TRUE(staged(kOut));
  EXPECT_FALSE(staged(kWeight));
}

TEST_F(StagingTest, ANewBufferAtTheOldAddressCountsAsMoved) {
  run();
  bindings_[kIn].serial += 1000;
  run();
  EXPECT_TRUE(staged(kIn));
}

TEST_F(StagingTest, ASettledBufferThatMovesIsNeverStaged) {
  run(20);
  replace(kWeight);
  run();
  EXPECT_FALSE(staged(kWeight));
  run(100);
  EXPECT_EQ(captures_, 2);
}

TEST_F(StagingTest, ABufferThatMovesOnceEarlyIsStagedOnlyForAWhile) {
  run();
  replace(kWeight);
  run();
  EXPECT_TRUE(staged(kWeight));
  run(20);
  EXPECT_FALSE(staged(kWeight));
  EXPECT_EQ(captures_, 2);
}

TEST_F(StagingTest, ASlowRhythmOfMovesStopsCausingCaptures) {
  const auto epochs = [&](int count) {
    for (int i = 0; i < count; ++i) {
      replace(kIn);
      run(50);
    }
  };
  epochs(4);
  const int early = captures_;
  epochs(20);
  EXPECT_LE(early, 4);
  EXPECT_EQ(captures_, early);
}

}  // namespace
}  // namespace weft::cuda
