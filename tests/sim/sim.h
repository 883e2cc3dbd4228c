// The simulated device: doubles of NVIDIA's driver and libraries, under which Weft's real
// allocator, launcher, graph capture and generated kernels run with no GPU. See
// docs/internals/testing-cuda.md.
//
// A test program that links weft_sim_main gets it as cuda:0 and cuda:1, and needs this header only
// to look inside.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace weft::sim {

// The compute capability of each simulated GPU, times ten.
inline constexpr int kArchitectures[] = {90, 80};
inline constexpr int kDevices = 2;

// Installs the doubles or leaves the real libraries, as WEFT_TEST_DEVICE ("simulated" or "gpu")
// says, or else as `simulate_by_default` does. Call it once, before anything uses CUDA.
void choose_device(bool simulate_by_default);

bool simulated();

// Makes `device` another GPU than kArchitectures says. Call it before anything uses that device.
void set_architecture(int device, int architecture);

// The version that cuBLASLt gives, whose known faults are among the rules. At first it is 13.1.0.
void set_cublaslt_version(std::size_t version);

// Runs all queued work, then returns and forgets the rules broken so far, a sentence each. The call
// that broke a rule also returns an error. If queued work broke it, so does every wait until this
// call, as a GPU's does for good once a kernel has faulted.
std::vector<std::string> take_violations();

// Totals for the process.
struct Counters {
  std::int64_t allocations = 0;
  std::int64_t captures = 0;
  std::int64_t replays = 0;
  // Kernels and library calls that were launched one by one, outside any graph.
  std::int64_t launches = 0;
  // Launches, captured or not, that let a kernel start before the one before it has ended.
  std::int64_t early_starts = 0;
  // From here on they count replayed work too.
  std::int64_t kernels = 0;
  std::int64_t convolutions = 0;
  std::int64_t fused_graphs = 0;  // cuDNN's, as for attention.
  std::int64_t matmuls = 0;
  std::int64_t collectives = 0;
  // Kernels and library calls that did not have to wait for the latest collective before them.
  std::int64_t beside_collectives = 0;
  // Kernels and library calls that were replayed on a parallel branch.
  std::int64_t on_branches = 0;
  // These two fall again when what they count is given back.
  std::int64_t modules = 0;
  std::int64_t pinned_bytes = 0;
  // Copies to the host, each of which makes it wait for the device.
  std::int64_t downloads = 0;
};
Counters counters();
Counters operator-(const Counters& after, const Counters& before);

// While one lives, kernels and library calls are compiled, planned, checked and counted, but not
// run. Their results are garbage, and the host reads only zeros from the device.
class DryRun {
 public:
  DryRun();
  ~DryRun();
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;

  // The distinct kernels launched so far, and those of them that ptxas spilled registers in.
  std::vector<std::string> kernels() const;
  std::vector<std::string> spilling_kernels() const;
};

// Plants a fault: the next tensor that is described to cuDNN has its last two strides swapped.
void swap_next_cudnn_strides();

// While one lives, the first engine that cuDNN suggests for each problem has a further note, and
// behaves so.
class FirstEngineNote {
 public:
  enum class Note : std::uint8_t { Winograd, Fft, ReducedPrecisionReduction, CallsCublaslt };

  explicit FirstEngineNote(Note note);
  ~FirstEngineNote();
  FirstEngineNote(const FirstEngineNote&) = delete;
  FirstEngineNote& operator=(const FirstEngineNote&) = delete;
};

// While one lives, all that a library computes is a tenth too large.
class WrongResults {
 public:
  enum class Library : std::uint8_t { Cublaslt, Cudnn };

  explicit WrongResults(Library library);
  ~WrongResults();
  WrongResults(const WrongResults&) = delete;
  WrongResults& operator=(const WrongResults&) = delete;

 private:
  Library library_;
};

// While one lives, `device` has only `bytes` more than it has handed out so far. With none to
// spare, it cannot load a module, instantiate a graph or build a cuDNN plan either.
class MemoryLimit {
 public:
  MemoryLimit(int device, std::size_t bytes);
  ~MemoryLimit();
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;

 private:
  int device_;
  std::size_t previous_;
};

}  // namespace weft::sim
