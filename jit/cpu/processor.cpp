#include "jit/cpu/processor.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/base/check.h"

namespace weft::cpu {
namespace {

using Features = llvm::StringMap<bool>;

Features features_of_level(std::string_view level, const Features& host) {
  llvm::SmallVector<llvm::StringRef> names;
  llvm::X86::getFeaturesForCPU(level, names);
  Features features;
  for (const llvm::StringRef name : names) {
    // The host's list leaves out what every x86-64 has.
    if (!host.lookup("sse2") || (host.contains(name) && !host.lookup(name))) {
      fail("the CPU target {} needs {}, which this processor lacks", level, name.str());
    }
    features[name] = true;
  }
  return features;
}

}  // namespace

Processor find_processor(std::string_view target) {
  const bool native = target == "native";
  const Features host = llvm::sys::getHostCPUFeatures();
  const Features features = native ? host : features_of_level(target, host);

  Processor processor{.name = native ? llvm::sys::getHostCPUName().str() : std::string(target)};
  for (const auto& feature : features) {
    processor.features.push_back((feature.second ? "+" : "-") + feature.first().str());
  }
  std::ranges::sort(processor.features);
  if (features.lookup("avx512f") && features.lookup("avx512vl")) {
    processor.vector_bytes = 64;
    processor.vector_registers = 32;
  } else if (features.lookup("avx2") && features.lookup("fma")) {
    processor.vector_bytes = 32;
  }
  processor.converts_float16 = features.lookup("f16c");
  processor.multiplies_bfloat16 =
      processor.vector_bytes == 64 && features.lookup("avx512bf16") && !features.lookup("amx-bf16");
  if (const auto bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) processor.l1_bytes = bytes;
  if (const auto bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) processor.l2_bytes = bytes;
  if (const auto bytes = sysconf(_SC_LEVEL3_CACHE_SIZE); bytes > 0) processor.l3_bytes = bytes;
  return processor;
}

}  // namespace weft::cpu
