#include "tests/runtime/memory/allocation/shortage.h"

#include <gtest/gtest.h>

#include <sys/mman.h>
#include <cerrno>
#include <cstddef>
#include <new>

#if WEFT_WITH_CUDA
#include "runtime/cuda/libraries.h"
#endif

namespace weft::test {
namespace {

thread_local Shortage* current = nullptr;

#if WEFT_WITH_CUDA
// Stands in front of the simulated driver, after main() has installed it and before its first use.
class DriverShortages : public testing::Environment {
  void SetUp() override {
    cuda::Overrides tables = cuda::overrides();
    if (!tables.driver) return;
    static const cuda::Driver simulated = *tables.driver;
    tables.driver->cuMemAlloc = [](auto... arguments) {
      return Shortage::refuses(Memory::Device) ? CUDA_ERROR_OUT_OF_MEMORY
                                               : simulated.cuMemAlloc(arguments...);
    };
    tables.driver->cuMemHostAlloc = [](auto... arguments) {
      return Shortage::refuses(Memory::Pinned) ? CUDA_ERROR_OUT_OF_MEMORY
                                               : simulated.cuMemHostAlloc(arguments...);
    };
    cuda::override_libraries(tables);
  }
};

[[maybe_unused]] const auto* const kDriverShortages =
    testing::AddGlobalTestEnvironment(new DriverShortages);
#endif

}  // namespace

Shortage::Shortage(Memory memory, std::int64_t granted) : memory_(memory), left_(granted) {
  current = this;
}

Shortage::~Shortage() { current = nullptr; }

bool Shortage::refuses(Memory memory) {
  return current != nullptr && current->memory_ == memory && --current->left_ < 0;
}

// The names that the linker's --wrap knows.
int real_posix_memalign(void**, std::size_t, std::size_t) asm("__real_posix_memalign");
int wrapped_posix_memalign(void**, std::size_t, std::size_t) asm("__wrap_posix_memalign");
void* real_mmap(void*, std::size_t, int, int, int, off_t) asm("__real_mmap");
void* wrapped_mmap(void*, std::size_t, int, int, int, off_t) asm("__wrap_mmap");
void* real_new(std::size_t) asm("__real__Znwm");
void* wrapped_new(std::size_t) asm("__wrap__Znwm");

int wrapped_posix_memalign(void** data, std::size_t alignment, std::size_t bytes) {
  return Shortage::refuses(Memory::Host) ? ENOMEM : real_posix_memalign(data, alignment, bytes);
}

void* wrapped_mmap(void* at, std::size_t bytes, int access, int flags, int file, off_t offset) {
  if ((flags & MAP_ANONYMOUS) != 0 && Shortage::refuses(Memory::Host)) return MAP_FAILED;
  return real_mmap(at, bytes, access, flags, file, offset);
}

void* wrapped_new(std::size_t bytes) {
  if (Shortage::refuses(Memory::Objects)) throw std::bad_alloc();
  return real_new(bytes);
}

}  // namespace weft::test
