// weft cache.
#include "runtime/cache/pack.h"
#include "runtime/cache/records.h"
#include "tests/runtime/cache/processes.h"

namespace weft::cache {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

class CacheCommand : public CacheTest {
 protected:
  // Returns what it printed.
  std::string weft(const std::string& arguments, int status = 0,
                   const std::string& settings = "") const {
    const Outcome outcome =
        Process(command(WEFT_COMMAND, "cache " + arguments,
                        format_text("WEFT_CACHE_DIR='{}' {}", cache_.string(), settings)))
            .finish();
    EXPECT_EQ(outcome.status, status) << arguments << ": " << outcome.output;
    return outcome.output;
  }

  std::string key_of_first(Kind kind) const { return files(kind).at(0).name.substr(0, 12); }
  std::string pack_path() const { return format_text("'{}'", (folder_ / "pack").string()); }
};

TEST_F(CacheCommand, LookingAtAMissingCacheMakesNothing) {
  for (const std::string name : {"list", "stats", "verify", "prune", "clear"}) {
    weft(name);
    EXPECT_THAT(weft(name + " --json"), testing::StartsWith("{"));
  }
  weft("why", 1);
  weft("show 00", 1);
  weft("pack " + pack_path(), 1);
  EXPECT_TRUE(fs::is_empty(folder_));
}

TEST_F(CacheCommand, HasHelpAndRefusesBadUsage) {
  for (const std::string name :
       {"list", "show", "stats", "verify", "prune", "clear", "why", "pack", "unpack"}) {
    EXPECT_THAT(weft(name + " --help"), HasSubstr("--json"));
  }
  for (const char* bad : {"show", "list --kind=other", "prune --max-bytes=x",
                          "prune --older-than=-1", "prune --older-than=nan"}) {
    weft(bad, 2);
  }
}

TEST_F(CacheCommand, ListsAndShowsAProgramWithItsKernels) {
  run("step=1");
  const std::string key = key_of_first(Kind::Program);
  EXPECT_THAT(weft("list"), AllOf(HasSubstr(key), HasSubstr("convolution forward")));
  EXPECT_THAT(weft("list --kind=tuning --json"), Not(HasSubstr(key)));
  EXPECT_THAT(weft("stats --json"),
              HasSubstr(format_text("\"entries\": {},", Folder(cache_).files().size())));
  for (const std::string json : {"", " --json"}) {
    EXPECT_THAT(
        weft("show " + key + json),
        AllOf(HasSubstr("prim.matmul"), HasSubstr("an arena of"), HasSubstr("define void")));
  }
  EXPECT_THAT(weft("show ''", 1), HasSubstr("entries have keys that start with"));
}

#if WEFT_WITH_CUDA
TEST_F(CacheCommand, ShowsACudaKernelsSourceAndRegisters) {
  simulated_ = true;
  run("add=1");
  for (const Kind kind : {Kind::Program, Kind::Cubin}) {
    EXPECT_THAT(weft("show " + key_of_first(kind)),
                AllOf(HasSubstr("__global__"), testing::ContainsRegex("registers: +[1-9]")));
  }
}
#endif

TEST_F(CacheCommand, WhyNamesWhatChanged) {
  run("step=1");
  EXPECT_THAT(weft("why"), HasSubstr("held no other program"));
  run("outputs=both step=2");
  EXPECT_THAT(weft("why"), AllOf(HasSubstr("inputs, line"), HasSubstr("was float32[1, 16, 6, 6]"),
                                 HasSubstr("now float32[2, 16, 6, 6]")));
  run("step=1", "WEFT_NUM_THREADS=1");
  EXPECT_THAT(weft("why"), testing::EndsWith("They differ in:\n  threads\n    was 2\n    now 1\n"));
  EXPECT_THAT(weft("why --kind=tuning --json"), HasSubstr("\"field\": \"threads\""));

  for (const File& file : files(Kind::Program)) fs::resize_file(path_of(file), 100);
  run("step=1");
  EXPECT_THAT(weft("why"), HasSubstr("its checksum does not match"));
}

TEST_F(CacheCommand, WhyNamesTheOpsOfAProgramThatDiffer) {
  run("jitted=relu jitted=tanh");
  EXPECT_THAT(weft("why"), AllOf(HasSubstr("(add, tanh, sum)"),
                                 HasSubstr("  ops\n    removed relu\n    added tanh\n")));
  EXPECT_THAT(weft("why --json"), testing::ContainsRegex("\"added_ops\": \\[\\s*\"tanh\"\\s*]"));
  run("jitted=tanh_exp");
  EXPECT_THAT(weft("why"), HasSubstr("  ops\n    added exp\n"));
  weft("clear");
  run("jitted=tanh_exp jitted=exp_tanh");
  EXPECT_THAT(weft("why"), HasSubstr("  ops, line 2\n    was tanh\n    now exp\n"));
}

TEST_F(CacheCommand, WhyNamesWhatDiffersInTheKernelOfAnEagerOp) {
  run("eager=exp eager=tanh");
  EXPECT_THAT(weft("why"), AllOf(HasSubstr("elementwise (tanh)"),
                                 HasSubstr("  ops\n    removed exp\n    added tanh\n"),
                                 Not(testing::ContainsRegex("[0-9a-f]{32}"))));
  weft("clear");
  run("widen=int16 widen=int32");
  EXPECT_THAT(
      weft("why --kind=kernel"),
      testing::ContainsRegex("loop ir, line [0-9]+\n    was [^\n]*int16\n    now [^\n]*int32\n"));
}

TEST_F(CacheCommand, WhyPassesOverEntriesOfSizes) {
  run("jitted=relu");
  Folder(cache_).write({.key = {Kind::Sizes, {{"family", "0"}}}, .created = now()}, 1 << 30);
  EXPECT_THAT(weft("why"), HasSubstr("held no other program"));
}

TEST_F(CacheCommand, VerifyFindsDamageAndPruneRemovesIt) {
  run("step=1");
  weft("verify");
  const std::size_t entries = Folder(cache_).files().size();
  const std::string key = key_of_first(Kind::Kernel);
  fs::resize_file(path_of(files(Kind::Kernel).at(0)), 10);
  EXPECT_THAT(weft("verify", 1), HasSubstr(key));
  weft("show " + key, 1);
  EXPECT_THAT(weft("prune --json"), HasSubstr("\"removed\": 1,"));
  weft("verify");

  fs::last_write_time(path_of(files(Kind::Program).at(0)),
                      fs::file_time_type::clock::now() - std::chrono::days(3));
  weft("prune --older-than=4");
  EXPECT_EQ(Folder(cache_).files().size(), entries - 1);
  weft("prune --older-than=2.5");
  EXPECT_EQ(files(Kind::Program).size(), 0);
  EXPECT_EQ(Folder(cache_).files().size(), entries - 2);
}

TEST_F(CacheCommand, RemovesOnlyItsOwnFiles) {
  const std::string like_an_entry = std::string(32, 'a') + ".kernel";
  for (const char* removal : {"clear", "prune --max-bytes=0"}) {
    run("add=1");
    const std::vector<fs::path> others = {
        write("cache/notes", "x"), write("cache/entries/a.kernel", "x"),
        write("cache/" + like_an_entry, "x"), write("target", "x")};
    fs::create_symlink(others.back(), cache_ / "entries" / like_an_entry);
    weft(removal);
    EXPECT_EQ(Folder(cache_).files().size(), 0);
    for (const fs::path& other : others) EXPECT_EQ(read(other), "x");
    EXPECT_TRUE(fs::remove(cache_ / "entries" / like_an_entry));
  }
}

TEST_F(CacheCommand, APackWarmsAnotherCache) {
  run("step=1");
  weft("pack " + pack_path());
  cache_ = folder_ / "elsewhere";
  EXPECT_THAT(weft("unpack " + pack_path(), 1, "WEFT_CACHE_MAX_BYTES=1K"), HasSubstr("larger"));
  weft("unpack " + pack_path());
  const Outcome outcome = run("step=1");
  EXPECT_THAT(outcome.output, testing::StartsWith(kStepResult));
  EXPECT_EQ(outcome.number("misses"), 0);
}

TEST_F(CacheCommand, ADamagedPackIsRefusedWhole) {
  const std::string good = encode(Entry());
  std::string body;
  append_record(body, {"pack", "entry", good});
  const std::string whole = seal(kPackMagic, body);
  append_record(body, {"pack", "entry", good.substr(0, good.size() - 1)});
  for (const std::string& bytes :
       {std::string(), good, whole.substr(0, whole.size() - 1), seal(kPackMagic, body)}) {
    write("pack", bytes);
    EXPECT_THAT(weft("unpack " + pack_path(), 1), HasSubstr(pack_path()));
    EXPECT_FALSE(fs::exists(cache_));
  }
}

TEST_F(CacheCommand, APacksTextNamesNoFileAndDrivesNoTerminal) {
  const std::string hostile = "../../outside\033]0;title\a\x9b\xc2\x9b\r";
  const Entry entry{.key = {Kind::Kernel, {{"kernel", hostile}, {"../name", "/absolute"}}},
                    .replaced = hostile,
                    .texts = {{"source", hostile + '\n'}}};
  write("pack", make_pack({&entry, 1}));
  // Not even through a link that lies where the entry goes.
  const fs::path target = write("target", "x");
  const Folder made(cache_);
  fs::create_symlink(target, cache_ / "entries" / file_name(entry.key));
  weft("unpack " + pack_path());
  EXPECT_EQ(read(target), "x");
  // pack, target, cache, entries, the entry and the ledger.
  EXPECT_EQ(std::distance(fs::recursive_directory_iterator(folder_), {}), 6);

  for (const std::string& arguments :
       {std::string("list"), {"why"}, "show " + key_of_first(Kind::Kernel)}) {
    for (const char* json : {"", " --json"}) {
      const std::string output = weft(arguments + json);
      EXPECT_THAT(output, HasSubstr("outside"));
      EXPECT_EQ(output.find_first_of("\033\a\x9b\r"), std::string::npos) << arguments << json;
    }
  }
}

}  // namespace
}  // namespace weft::cache
