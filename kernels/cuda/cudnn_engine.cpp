#include "kernels/cuda/cudnn_engine.h"

#include <algorithm>
#include <array>

#include "kernels/cuda/errata.h"

namespace weft::cuda {
namespace {

// A Winograd or Fourier transform mixes a tile of the input, so one large element or NaN spoils
// results whose windows do not hold it.
constexpr std::array kInexactNotes = {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                                      CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
                                      CUDNN_NUMERICAL_NOTE_FFT,
                                      CUDNN_NUMERICAL_NOTE_WINOGRAD,
                                      CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4,
                                      CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
                                      CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13};

constexpr std::array kConvolutions = {
    CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR};

// CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY, which headers and libraries have from 9.15 on.
constexpr int kCublasltDependency = 4;
// Those in which the fault of cuBLASLt was met. An older cuDNN does not mark them.
constexpr std::array<std::int64_t, 2> kKnownCallersOfCublaslt = {58, 63};

// A library that is newer than the headers may have more kinds of note than they count.
constexpr std::size_t kMaxNotes = 32;

bool contains(const auto& list, auto value) {
  return std::ranges::any_of(list, [&](auto element) { return element == value; });
}

}  // namespace

Engine engine_of(const Descriptor& configuration) {
  const std::vector<Descriptor> engines =
      configuration.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  const Descriptor& engine = engines.at(0);
  const auto behaviours =
      engine.list<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, kMaxNotes);
  return {engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX),
          engine.list<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, kMaxNotes),
          contains(behaviours, kCublasltDependency),
          contains(behaviours, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)};
}

bool keeps_precision(const Engine& engine, bool strict_float32) {
  return std::ranges::none_of(engine.notes, [&](cudnnBackendNumericalNote_t note) {
    return contains(kInexactNotes, note) ||
           (strict_float32 && note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  });
}

bool is_faulty(const Engine& engine, const Context& context) {
  return (engine.calls_cublaslt || contains(kKnownCallersOfCublaslt, engine.index)) &&
         has_erratum(context, Erratum::MatmulAccessesIllegally);
}

bool is_marked_nondeterministic(const Engine& engine) {
  return contains(engine.notes, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
}

bool is_deterministic(const Engine& engine, const Context& context,
                      std::span<const cudnnBackendDescriptorType_t> operations) {
  if (is_marked_nondeterministic(engine)) return false;
  const bool lone_convolution = operations.size() == 1 && contains(kConvolutions, operations[0]);
  return lone_convolution || !has_erratum(context, Erratum::AtomicsAreUnmarked);
}

}  // namespace weft::cuda
