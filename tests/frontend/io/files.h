#pragma once

#include <gmock/gmock.h>
#include <weft/error.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace weft {

// A test with an empty folder of its own.
class FileTest : public ::testing::Test {
 protected:
  FileTest() {
    std::string name = std::filesystem::temp_directory_path() / "weft-io-XXXXXX";
    folder_ = mkdtemp(name.data());
  }
  ~FileTest() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
    return folder_ / name;
  }

  static std::string read(const std::filesystem::path& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  // Expects `use(path)` to throw an Error that names the file and the cause.
  template <typename Use>
  static void expect_refusal(const Use& use, const std::filesystem::path& path,
                             const std::string& cause) {
    using ::testing::HasSubstr;
    EXPECT_THAT([&] { use(path); },
                ::testing::ThrowsMessage<Error>(AllOf(HasSubstr(path.string()), HasSubstr(cause))));
  }

  std::filesystem::path folder_;
};

}  // namespace weft
