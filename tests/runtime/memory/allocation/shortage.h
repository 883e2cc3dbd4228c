// Makes allocations fail, below Weft and with no help from it.
#pragma once

#include <cstdint>

namespace weft::test {

enum class Memory : std::uint8_t {
  Host,     // What the system gives for the CPU's tensors, arenas and workspaces.
  Device,   // The same on the simulated device.
  Pinned,   // What that copies from and to.
  Objects,  // operator new, where Weft's own code calls it and not a shared library's.
};

// While one lives, the calling thread gets `granted` more allocations of `memory`, and then none.
class Shortage {
 public:
  Shortage(Memory memory, std::int64_t granted);
  ~Shortage();
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;

  // Counts an allocation, and says whether it is to fail.
  static bool refuses(Memory memory);

  bool has_refused() const { return left_ < 0; }

 private:
  Memory memory_;
  std::int64_t left_;
};

}  // namespace weft::test
