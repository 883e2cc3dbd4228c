#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <weft/device.h>
#include <weft/error.h>

#include "jit/plan/backend.h"
#include "runtime/cuda/shared_library.h"
#include "runtime/memory/memory.h"

namespace weft::cuda {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

// With no driver this is cuda:0; with one, the first GPU that is not there.
TEST(Loading, AMissingGpuIsAnErrorEveryTime) {
  const Device missing = Device::cuda(cuda_device_count());
  const auto says_why = ThrowsMessage<Error>(
      AllOf(HasSubstr(to_string(missing) + " is not available: "),
            testing::ContainsRegex("libcuda|could not start|driver supports|this machine has")));
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { Buffer(missing, 4); }, says_why);
    EXPECT_THAT([&] { synchronize(missing); }, says_why);
    EXPECT_THAT([&] { compiler::cuda_backend(missing); }, says_why);
  }
}

TEST(Loading, AMissingLibraryIsNamedWithTheRemedy) {
  EXPECT_THAT([] { SharedLibrary("libweft_absent.so.1"); },
              ThrowsMessage<Error>(
                  AllOf(HasSubstr("libweft_absent.so.1"), HasSubstr("WEFT_CUDA_LIBRARY_PATH"))));
}

TEST(Loading, AMissingFunctionIsNamed) {
  EXPECT_THAT([] { SharedLibrary("libm.so.6").symbol("cuAbsent"); },
              ThrowsMessage<Error>(HasSubstr("libm.so.6 is too old: it has no cuAbsent")));
}

}  // namespace
}  // namespace weft::cuda
