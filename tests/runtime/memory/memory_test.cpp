#include "runtime/memory/memory.h"

#include <gtest/gtest.h>

#include <array>
#include <thread>
#include <vector>

#include "runtime/memory/block_cache.h"
#include "tests/support/errors.h"

namespace weft {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

// A device of limited size, whose blocks are only ever counted.
class CountedMemory final : public CachedMemory {
 public:
  explicit CountedMemory(std::size_t capacity) : CachedMemory(Device::cpu()), room_(capacity) {}
  ~CountedMemory() override { empty_cache(); }

  int system_allocations() const { return system_allocations_; }

  void copy_from_host(void*, const void*, std::size_t) override {}
  void copy_to_host(void*, const void*, std::size_t) override {}
  void copy_within(void*, const void*, std::size_t) override {}
  void synchronize() override {}

 private:
  void* system_allocate(std::size_t bytes) override {
    if (bytes > room_) return nullptr;
    room_ -= bytes;
    ++system_allocations_;
    return new char;
  }
  void system_free(void* data, std::size_t bytes) override {
    room_ += bytes;
    delete static_cast<char*>(data);
  }

  std::size_t room_;
  int system_allocations_ = 0;
};

void allocate_and_release(DeviceMemory& memory, std::size_t bytes) {
  memory.release(memory.allocate(bytes), bytes);
}

TEST(BlockCache, ReusesABlockOfTheSameClass) {
  CountedMemory memory(kMiB);
  for (const std::size_t bytes : {10'000, 10'240, 9'300}) allocate_and_release(memory, bytes);
  EXPECT_EQ(memory.system_allocations(), 1);
  allocate_and_release(memory, 10'241);
  EXPECT_EQ(memory.system_allocations(), 2);
}

TEST(BlockCache, CountsWhatIsInUse) {
  CountedMemory memory(kMiB);
  void* held = memory.allocate(1);
  allocate_and_release(memory, 4096);
  EXPECT_EQ(memory.use().allocated, 256);
  EXPECT_EQ(memory.use().peak_allocated, 4352);
  EXPECT_EQ(memory.use().reserved, 4352);
  memory.empty_cache();
  EXPECT_EQ(memory.use().reserved, 256);
  memory.release(held, 1);
}

TEST(BlockCache, GivesBlocksBackBeforeFailing) {
  CountedMemory memory(kMiB);
  allocate_and_release(memory, kMiB / 2);
  allocate_and_release(memory, kMiB);
  EXPECT_OUT_OF_MEMORY(memory.allocate(kMiB + 1), "cpu is out of memory: 1048577 bytes");
  EXPECT_EQ(memory.use().allocated, 0);
}

TEST(BlockCache, StaysBoundedOverASweepOfSizes) {
  CountedMemory memory(1'000'000 * kMiB);
  for (std::size_t size = 100; size <= 1000; size += 10) {
    allocate_and_release(memory, size * kMiB);
    EXPECT_LE(memory.use().reserved, 2 * memory.use().peak_allocated);
  }
}

TEST(BlockCache, ServesManyThreads) {
  CountedMemory memory(kMiB);
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&] {
        for (int round = 0; round < 2000; ++round) allocate_and_release(memory, 512);
      });
    }
  }
  EXPECT_EQ(memory.use().allocated, 0);
  EXPECT_LE(memory.system_allocations(), 4);
}

TEST(Buffer, IsAlignedAndHasItsOwnSerial) {
  const std::uint64_t serial = Buffer(Device::cpu(), 3).serial();
  const Buffer buffer(Device::cpu(), 3);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data()) % kBufferAlignment, 0);
  EXPECT_NE(buffer.serial(), serial);
  EXPECT_FALSE(buffer.borrowed());
  EXPECT_EQ(copy_buffer(Buffer(Device::cpu(), 0), Device::cpu())->bytes(), 0);
}

TEST(Buffer, KeepsTheOwnerOfWhatItBorrows) {
  auto owner = std::make_shared<std::array<char, 4>>(std::to_array("abc"));
  const std::weak_ptr<const void> watcher = owner;
  auto borrowed = std::make_shared<Buffer>(Device::cpu(), owner->data(), owner->size(), owner);
  owner.reset();
  EXPECT_TRUE(borrowed->borrowed());
  const std::shared_ptr<Buffer> copy = copy_buffer(*borrowed, Device::cpu());
  EXPECT_FALSE(watcher.expired());
  borrowed.reset();
  EXPECT_TRUE(watcher.expired());
  EXPECT_STREQ(static_cast<const char*>(copy->data()), "abc");
}

TEST(Buffer, NamesWhatIsMissing) {
  EXPECT_OUT_OF_MEMORY(Buffer(Device::cpu(), std::size_t{1} << 60), "out of memory");
  EXPECT_ERROR(Buffer(Device::cuda(999), 4), "cuda:999");
}

}  // namespace
}  // namespace weft
