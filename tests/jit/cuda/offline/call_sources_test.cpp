// The calls' kernels, through the real NVRTC. The simulated device compiles them for sm_90.
#include <gmock/gmock.h>

#include <string_view>
#include <utility>

#include "kernels/cuda/call_kernels.h"

namespace weft::cuda {
namespace {

TEST(CallSources, CompileForTheOldestAndTheNewestGpusWithoutSpilling) {
  for (const auto& [architecture, dtype] :
       {std::pair{75, DType::BFloat16}, {120, DType::Float16}}) {
    for (const DeviceHeader& file : call_sources()) {
      if (!std::string_view(file.name).ends_with(".cu")) continue;
      CallSource source(file.name, dtype);
      if (std::string_view(file.name) == "few_queries.cu") source.with_constant("kLanes", 8);
      source.with_type("Result", dtype).with_constant("kBits", 4).with_constant("kWholeWords", 1);
      source.with_constant("kProduct", 1);
      if (std::string_view(file.name) == "quantized_rows.cu") source.with_constant("kRows", 8);
      const auto [cubin, log] = source.compile(architecture);
      EXPECT_THAT(cubin, testing::StartsWith("\177ELF")) << file.name;
      EXPECT_THAT(log, testing::HasSubstr(" 0 bytes spill stores"));
      EXPECT_THAT(log, testing::Not(testing::ContainsRegex(" [1-9][0-9]* bytes spill stores")));
    }
  }
}

}  // namespace
}  // namespace weft::cuda
