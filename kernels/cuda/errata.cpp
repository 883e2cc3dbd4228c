#include "kernels/cuda/errata.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>

namespace weft::cuda {
namespace {

// From `first` up to, but not including, `end`.
struct Range {
  std::size_t first = 0;
  std::size_t end = std::numeric_limits<std::size_t>::max();

  bool contains(std::size_t value) const { return first <= value && value < end; }
};

std::size_t loaded_cublaslt() { return cublaslt().cublasLtGetVersion(); }
std::size_t loaded_cudnn() { return cudnn().cudnnGetVersion(); }

struct Entry {
  Erratum erratum;
  std::size_t (*loaded_version)();
  Range versions;       // 130'601 is 13.6.1. cuBLAS's numbers run ahead of the toolkit's.
  Range architectures;  // 90 is sm_90.
  std::string_view description;
};

constexpr std::array kErrata = {
    // CUB-9572 in the toolkit's release notes, for sm_90 to sm_110. Avoiding it costs so little
    // that it is avoided everywhere.
    Entry{.erratum = Erratum::WideMatrixOverflows,
          .loaded_version = loaded_cublaslt,
          .description = "cuBLASLt may overflow an index in a matrix with a side of 2 GiB or more. "
                         "Such a matmul runs as generated loops."},
    // 5807900 in the toolkit's release notes. Some of cuDNN's engines call cuBLASLt too.
    Entry{.erratum = Erratum::TensorMemoryIsShared,
          .loaded_version = loaded_cublaslt,
          .versions = {.end = 130'300},
          .architectures = {100, 120},
          .description = "cuBLASLt before 13.3 can be wrong while another kernel uses tensor "
                         "memory. Library calls run one at a time."},
    // PyTorch has reported the release that fixes it, and conda-forge's maintainers of PyTorch the
    // first that has it. Neither names the kernel, so all are avoided.
    Entry{.erratum = Erratum::MatmulAccessesIllegally,
          .loaded_version = loaded_cublaslt,
          .versions = {130'500, 130'601},
          .architectures = {120, 130},
          .description = "cuBLASLt 13.5 and 13.6.0 access memory illegally. Matmuls run as "
                         "generated loops, and cuDNN's engines that call cuBLASLt are not used."},
    // Seen in the machine code of cuDNN 9.19's kernels for statistics and for attention's backward
    // pass. No release is known to mark them.
    Entry{.erratum = Erratum::AtomicsAreUnmarked,
          .loaded_version = loaded_cudnn,
          .description = "cuDNN has fused engines that add atomically, yet are not marked as "
                         "nondeterministic. Those for attention's gradient count as "
                         "nondeterministic."},
    // NVIDIA's frontend refuses 9.10.0 and 9.10.1, masks otherwise before those, and up to 9.15
    // works around NaNs where the keys do not fill a tile.
    Entry{.erratum = Erratum::AttentionIsUnsound,
          .loaded_version = loaded_cudnn,
          .versions = {.end = 91'600},
          .description = "cuDNN before 9.16 has several faults in its fused attention. Attention "
                         "runs in blocks of queries."},
    // PyTorch's issue 196678, and issue 1072 of NVIDIA's frontend. No release is known to fix both.
    Entry{.erratum = Erratum::AttentionGradientsOverflow,
          .loaded_version = loaded_cudnn,
          .description = "cuDNN's gradient of attention is NaN where a row's scores are all under "
                         "-88, with one query, or with a mask and an odd multiple of 64 keys. "
                         "Those run in blocks of queries."},
};

bool holds(const Entry& entry, const Context& context) {
  return entry.architectures.contains(static_cast<std::size_t>(context.architecture())) &&
         entry.versions.contains(entry.loaded_version());
}

}  // namespace

bool has_erratum(const Context& context, Erratum erratum) {
  return std::ranges::any_of(kErrata, [&](const Entry& entry) {
    return entry.erratum == erratum && holds(entry, context);
  });
}

std::vector<std::string_view> describe_errata(const Context& context) {
  std::vector<std::string_view> descriptions;
  for (const Entry& entry : kErrata) {
    if (holds(entry, context)) descriptions.push_back(entry.description);
  }
  return descriptions;
}

std::unique_lock<std::mutex> library_turn(const Context& context) {
  if (!has_erratum(context, Erratum::TensorMemoryIsShared)) return {};
  return std::unique_lock(context.queueing_mutex());
}

}  // namespace weft::cuda
