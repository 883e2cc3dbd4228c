// What the simulator and a kernel built for the host know of each other. It includes nothing, so
// that kernels compile quickly.
#pragma once

namespace weft::sim {

struct Dim3 {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

struct HostInterface {
  using Word = unsigned long;
  static constexpr Word kGranuleBits = 8;
  static constexpr Word kRemembered = 1024;

  Dim3 thread_index;
  Dim3 block_index;
  Dim3 block_size;
  Dim3 grid_size;

  // Accesses that need no check: to the threads' stacks, and to granules of device memory that this
  // launch has already read (row 0) or written (row 1), kept at their number modulo kRemembered.
  Word stacks = 0;
  Word stacks_bytes = 0;
  Word cleared[2][kRemembered] = {};

  void (*check_access)(Word address, Word bytes, bool write) = nullptr;
  void (*declare_shared)(void* array, Word bytes) = nullptr;
  void (*barrier)() = nullptr;
  Word (*shuffle)(unsigned mask, Word bits, unsigned lane) = nullptr;
  // Neither of these returns.
  void (*misaligned)(Word address, Word alignment) = nullptr;
  void (*undefined)(const char* what) = nullptr;
};

// Runs the current thread of a kernel.
using HostEntry = void (*)(HostInterface* host, const void* const* arguments);

}  // namespace weft::sim
