#include "tests/sim/sim.h"

#include <weft/settings.h>

#include <cstdlib>
#include <string_view>
#include <utility>

#include "embedded.h"
#include "tests/sim/doubles.h"
#include "tests/sim/host_build.h"
#include "tests/sim/module.h"
#include "tests/sim/state.h"
#include "tests/sim/streams.h"

namespace weft::sim {
namespace {

bool installed = false;

// A function that Weft has come to need, and that has no double yet, is named at once.
void require_complete(const cuda::Overrides& doubles) {
#define WEFT_REQUIRE(name) \
  if (table.name == nullptr) fail("the simulated device has no {}", #name);
  {
    const cuda::Driver& table = *doubles.driver;
    WEFT_DRIVER_FUNCTIONS(WEFT_REQUIRE)
  }
  const cuda::CublasLt& table = *doubles.cublaslt;
  WEFT_CUBLASLT_FUNCTIONS(WEFT_REQUIRE)
#undef WEFT_REQUIRE
}

void install() {
  cuda::Overrides doubles{simulated_driver(), simulated_nvrtc(), simulated_cudnn(),
                          simulated_cublaslt(), std::string(embedded::kDeviceProperties)};
  require_complete(doubles);
  cuda::override_libraries(std::move(doubles));
#if WEFT_WITH_CPU
  simulate_solvers();
#endif
#if WEFT_WITH_NCCL
  simulate_nccl();
#endif
  // Simulated times mean nothing, and every candidate would be computed many times over.
  set_tuning_enabled(false);
  builds_folder();  // Settled before a test moves the cache.
  installed = true;
}

std::vector<std::string> launched_kernels(bool only_spilling) {
  const std::scoped_lock lock(state().mutex);
  std::vector<std::string> names;
  for (const auto& [name, function] : state().dry_run.value()) {
    if (function->spills || !only_spilling) names.push_back(name);
  }
  return names;
}

}  // namespace

void choose_device(bool simulate_by_default) {
  const char* setting = std::getenv("WEFT_TEST_DEVICE");
  const std::string_view choice = setting == nullptr ? "" : setting;
  if (!choice.empty() && choice != "simulated" && choice != "gpu") {
    fail("WEFT_TEST_DEVICE: expected simulated or gpu, but got '{}'", choice);
  }
  if (choice.empty() ? simulate_by_default : choice == "simulated") install();
}

bool simulated() { return installed; }

void set_architecture(int device, int architecture) {
  const std::scoped_lock lock(state().mutex);
  state().architectures.at(device) = architecture;
}

void set_cublaslt_version(std::size_t version) {
  const std::scoped_lock lock(state().mutex);
  state().cublaslt_version = version;
}

std::vector<std::string> take_violations() {
  const std::scoped_lock lock(state().mutex);
  synchronize_all();
  forget_asynchronous_error();
  return std::exchange(state().violations, {});
}

Counters counters() {
  const std::scoped_lock lock(state().mutex);
  return state().counters;
}

Counters operator-(const Counters& after, const Counters& before) {
  return {after.allocations - before.allocations,
          after.captures - before.captures,
          after.replays - before.replays,
          after.launches - before.launches,
          after.early_starts - before.early_starts,
          after.kernels - before.kernels,
          after.convolutions - before.convolutions,
          after.fused_graphs - before.fused_graphs,
          after.matmuls - before.matmuls,
          after.collectives - before.collectives,
          after.beside_collectives - before.beside_collectives,
          after.on_branches - before.on_branches,
          after.modules - before.modules,
          after.pinned_bytes - before.pinned_bytes,
          after.downloads - before.downloads};
}

DryRun::DryRun() {
  const std::scoped_lock lock(state().mutex);
  state().dry_run.emplace();
}

DryRun::~DryRun() {
  const std::scoped_lock lock(state().mutex);
  state().dry_run.reset();
}

std::vector<std::string> DryRun::kernels() const { return launched_kernels(false); }
std::vector<std::string> DryRun::spilling_kernels() const { return launched_kernels(true); }

FirstEngineNote::FirstEngineNote(Note note) {
  const std::scoped_lock lock(state().mutex);
  state().first_engine_note = note;
}

FirstEngineNote::~FirstEngineNote() {
  const std::scoped_lock lock(state().mutex);
  state().first_engine_note.reset();
}

WrongResults::WrongResults(Library library) : library_(library) {
  const std::scoped_lock lock(state().mutex);
  state().wrong_libraries.insert(library);
}

WrongResults::~WrongResults() {
  const std::scoped_lock lock(state().mutex);
  state().wrong_libraries.erase(library_);
}

MemoryLimit::MemoryLimit(int device, std::size_t bytes) : device_(device) {
  const std::scoped_lock lock(state().mutex);
  previous_ = std::exchange(memory_capacity(device), memory_in_use(device) + bytes);
}

MemoryLimit::~MemoryLimit() {
  const std::scoped_lock lock(state().mutex);
  memory_capacity(device_) = previous_;
}

}  // namespace weft::sim
