// Where the cache lives, and what a bad folder costs.
#include <sys/stat.h>
#include <unistd.h>

#include "tests/runtime/cache/processes.h"

namespace weft::cache {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr uid_t kNobody = 65'534;

class CacheFolder : public CacheTest {
 protected:
  ~CacheFolder() override {
    for (const fs::path& path : {folder_, cache_ / "entries"}) chmod(path.c_str(), 0700);
  }

  Outcome expect_one_warning(const std::string& steps, const std::string& cause,
                             const std::string& settings = "") const {
    Outcome outcome = run(steps + " step=1 add=1", settings);
    EXPECT_THAT(outcome.output, HasSubstr(std::string(kStepResult) + "int32 3;"));
    EXPECT_EQ(outcome.count("[warning]"), 1) << outcome.output;
    EXPECT_THAT(outcome.output, HasSubstr(cause));
    return outcome;
  }

  // Permissions do not bind root, so the worker then becomes a user who owns the files.
  std::string as_ordinary_user() const {
    if (geteuid() != 0) return "";
    EXPECT_EQ(Process(format_text("chown -R {} '{}'", kNobody, folder_.string())).finish().status,
              0);
    return format_text("become={}", kNobody);
  }

  static Entry entry_of(int number, std::size_t bytes = 100) {
    return {.key = {Kind::Kernel, {{"kernel", std::to_string(number)}}},
            .data = std::string(bytes, 'x')};
  }
};

TEST_F(CacheFolder, IsMadePrivateWhereXdgSays) {
  const std::string home = format_text("WEFT_CACHE_DIR= HOME='{}/home' ", folder_.string());
  EXPECT_EQ(run("add=1", home + "XDG_CACHE_HOME=relative").count("[warning]"), 0);
  run("add=1", home + format_text("XDG_CACHE_HOME='{}/xdg'", folder_.string()));
  for (const char* made : {"home/.cache/weft", "xdg/weft"}) {
    cache_ = folder_ / made;
    EXPECT_EQ(fs::status(cache_).permissions(), fs::perms::owner_all);
    EXPECT_EQ(fs::status(path_of(files(Kind::Program).at(0))).permissions(),
              fs::perms::owner_read | fs::perms::owner_write);
  }
}

TEST_F(CacheFolder, IsLeftAloneWhenTheCacheIsOff) {
  EXPECT_EQ(run("step=1", "WEFT_CACHE=0").number("misses"), 0);
  EXPECT_FALSE(fs::exists(cache_));
}

TEST_F(CacheFolder, ReadOnlyCostsOneWarningAndStillServes) {
  run("step=1");
  chmod((cache_ / "entries").c_str(), 0500);
  const Outcome outcome = expect_one_warning(as_ordinary_user(), "Permission denied");
  EXPECT_GT(outcome.number("hits"), 0);
  EXPECT_EQ(outcome.number("writes"), 0);
}

TEST_F(CacheFolder, FullCostsOneWarningAndLeavesNoPieces) {
  EXPECT_EQ(expect_one_warning("limit_files=100", "limited to 100 bytes").number("writes"), 0);
  EXPECT_TRUE(fs::is_empty(cache_ / "entries"));
}

TEST_F(CacheFolder, OneThatCannotBeMadeCostsOneWarning) {
  expect_one_warning("", "set WEFT_CACHE_DIR", "WEFT_CACHE_DIR= XDG_CACHE_HOME= HOME=");
  cache_ = write("file", "") / "cache";
  expect_one_warning("", "Not a directory");
  cache_ = folder_ / "missing/cache";
  chmod(folder_.c_str(), 0500);
  expect_one_warning(as_ordinary_user(), "Permission denied");
}

TEST_F(CacheFolder, DeletedInMidRunCostsOneWarningAndFillsAgain) {
  const std::string deletion = format_text(" delete='{}' ", cache_.string());
  expect_one_warning("widen=int16" + deletion + "widen=int32" + deletion, "it was deleted");
  EXPECT_EQ(files(Kind::Program).size(), 2);
}

TEST_F(CacheFolder, NothingRunsFromOneThatOthersCanChange) {
  run("step=1");
  const fs::path entries = cache_ / "entries";
  for (const mode_t mode : {0770, 0707}) {
    chmod(entries.c_str(), mode);
    EXPECT_EQ(expect_one_warning("", "other users can write").number("hits"), 0);
  }
  chmod(entries.c_str(), 0700);
  fs::rename(entries, folder_ / "moved");
  fs::create_directory_symlink(folder_ / "moved", entries);
  EXPECT_EQ(expect_one_warning("", "cannot open 'entries'").number("hits"), 0);
}

TEST_F(CacheFolder, NothingRunsFromAnotherUsers) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can give a folder away";
  run("step=1");
  as_ordinary_user();
  EXPECT_EQ(expect_one_warning("", "belongs to another user").number("hits"), 0);
}

TEST_F(CacheFolder, AnEntryMustBeAPrivateFileWithItsOwnName) {
  const Folder folder(cache_);
  folder.write(entry_of(1), 1 << 20);
  const std::string name = file_name(entry_of(1).key);
  const fs::path path = cache_ / "entries" / name;
  const std::string other = file_name(entry_of(2).key);
  const fs::path other_path = cache_ / "entries" / other;
  EXPECT_EQ(folder.read(other), std::nullopt);

  fs::copy(path, other_path);
  EXPECT_THROW(folder.read(other), Error);
  fs::remove(other_path);
  mkfifo(other_path.c_str(), 0600);
  EXPECT_THROW(folder.read(other), Error);
  chmod(path.c_str(), 0666);
  EXPECT_THROW(folder.read(name), Error);
}

TEST_F(CacheFolder, TheLeastRecentlyUsedEntriesGo) {
  constexpr std::int64_t kCap = 20 * 4096;
  const Folder folder(cache_);
  const auto start = fs::file_time_type::clock::now() - std::chrono::hours(1);
  for (int i = 0; i < 50; ++i) {
    ASSERT_TRUE(folder.write(entry_of(i), kCap));
    fs::last_write_time(cache_ / "entries" / file_name(entry_of(i).key),
                        start + std::chrono::seconds(i));
    folder.mark_used(file_name(entry_of(0).key));
    if (i % 18 == 0) fs::remove(cache_ / "entries/usage");
    ASSERT_LE(folder.files().size(), 19);
  }
  for (const int kept : {0, 40, 49})
    EXPECT_TRUE(folder.read(file_name(entry_of(kept).key))) << kept;
  for (const int gone : {1, 25}) EXPECT_FALSE(folder.read(file_name(entry_of(gone).key))) << gone;

  EXPECT_FALSE(folder.write(entry_of(50, kCap), kCap));
  EXPECT_GE(folder.files().size(), 16);
}

TEST_F(CacheFolder, ABadCapIsNamed) {
  EXPECT_THAT(Process(worker("add=1", "WEFT_CACHE_MAX_BYTES=lots")).finish().output,
              HasSubstr("WEFT_CACHE_MAX_BYTES: expected a number of bytes"));
}

}  // namespace
}  // namespace weft::cache
