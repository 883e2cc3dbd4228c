// What people give a loader by mistake, and what a killed save leaves.
#include <sys/wait.h>
#include <weft/data/image_datasets.h>
#include <weft/io.h>

#include <csignal>
#include <thread>

#include "runtime/base/file.h"
#include "tests/frontend/io/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using WrongFiles = FileTest;

TEST_F(WrongFiles, EveryLoaderSaysWhatTheFileIsAndWhatToDo) {
  const std::vector<std::function<void(const fs::path&)>> loaders = {
      [](const fs::path& path) { io::load_safetensors(path); },
      io::load_safetensors_metadata,
      [](const fs::path& path) { io::load_checkpoint(path, {}); },
      [](const fs::path& path) { io::load_npy(path); },
      [](const fs::path& path) { io::read_image(path); },
      data::read_idx};
  for (const auto& [bytes, cause] :
       {std::pair("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"s,
                  "a Git LFS pointer to one; run `git lfs install` and `git lfs pull`"),
        {"/annex/objects/SHA256E-s12--4d7a\n", "git annex get"},
        {"\xEF\xBB\xBF\n<!DOCTYPE html>\n<title>Sign in</title>", "an HTML or XML page"},
        {"<?xml version=\"1.0\"?>\n<Error><Code>AccessDenied</Code>", "an HTML or XML page"},
        {"Entry not found", "text that starts with \"Entry not found\""},
        {"PK\3\4\0\0\x08\x08\0\0archive/data.pkl"s, "with load_weights"},
        {"\x80\2\x8A\x0Al\xFC\x9C\x46\xF9 j\xA8P\x19", "a Python pickle"},
        {"GGUF\3\0\0\0\1"s, "a GGUF file"},
        {std::string(4096, '\0'), "starts with zeros"},
        {"", "it is empty"}}) {
    for (const auto& load : loaders) expect_refusal(load, write("weights", bytes), cause);
  }

  const fs::path path = folder_ / "weights";
  io::save_npy(path, tensor({1, 2}));
  expect_refusal(loaders[0], path, "read it with load_npy");
  io::save_safetensors(path, {{"a", tensor({1, 2})}});
  expect_refusal(loaders[3], path, "read it with load_safetensors");
  for (const std::uintmax_t size : {fs::file_size(path) - 1, std::uintmax_t{20}}) {
    fs::resize_file(path, size);
    expect_refusal(loaders[0], path, "if it was downloaded or copied, do that again");
  }
}

class KilledSaves : public FileTest {
 protected:
  std::ptrdiff_t files() const { return std::distance(fs::directory_iterator(folder_), {}); }

  void kill_while_saving(const std::vector<std::string>& names) const {
    const pid_t child = fork();
    if (child == 0) {
      for (const std::string& name : names) (new ReplacementFile(folder_ / name))->append("abc", 3);
      raise(SIGKILL);
    }
    waitpid(child, nullptr, 0);
  }
};

TEST_F(KilledSaves, TheNextSaveRemovesWhatTheyLeft) {
  kill_while_saving({"step-1", "step-2"});
  EXPECT_EQ(files(), 2);
  kill_while_saving({"step-3"});
  EXPECT_EQ(files(), 1);
  io::save_npy(folder_ / "other.npy", tensor(1));
  EXPECT_EQ(files(), 1);
  EXPECT_TRUE(fs::exists(folder_ / "other.npy"));
}

TEST_F(KilledSaves, AnotherHostsFileStaysUntilItIsOldAndAUsersFileForEver) {
  const fs::path theirs = write(".weft-0123-0123456789abcdef.tmp", "");
  const fs::path users = write(".weft-notes.tmp", "");
  write_file(folder_ / "a", "");
  EXPECT_TRUE(fs::exists(theirs));
  for (const fs::path& path : {theirs, users}) {
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  }
  write_file(folder_ / "a", "");
  EXPECT_FALSE(fs::exists(theirs));
  EXPECT_TRUE(fs::exists(users));
}

TEST_F(KilledSaves, SavesThatAreUnderWayAreLeftAlone) {
  ReplacementFile slow(folder_ / "slow");
  slow.append("whole", 5);
  kill_while_saving({"slow"});
  {
    std::vector<std::jthread> savers;
    for (int i = 0; i < 4; ++i) {
      savers.emplace_back([&] {
        for (int j = 0; j < 10; ++j) EXPECT_NO_THROW(write_file(folder_ / "shared", "same"));
      });
    }
  }
  slow.commit();
  EXPECT_EQ(read(folder_ / "slow"), "whole");
  EXPECT_EQ(files(), 2);
}

}  // namespace
}  // namespace weft
