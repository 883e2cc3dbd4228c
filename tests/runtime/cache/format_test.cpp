// Entries, packs, keys and the progress line, within one process.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>
#include <weft/cache.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <set>
#include <thread>

#include "jit/stored_program.h"
#include "runtime/base/file.h"
#include "runtime/base/parse.h"
#include "runtime/base/progress.h"
#include "runtime/cache/nearest.h"
#include "runtime/cache/pack.h"
#include "runtime/cache/records.h"
#include "tracer/ops/common/math.h"

namespace weft::cache {
namespace {

using namespace std::string_literals;

const Entry kEntry{.key = {Kind::Tuning, {{"two words", "a\nkey 1 b\nc"}, {"empty", ""}}},
                   .created = 17,
                   .replaced = "why",
                   .texts = {{"source", "text\n"}},
                   .data = "\0\xff\n"s};

TEST(CacheFormat, EntriesAndPacksSurviveTheRoundTrip) {
  const std::vector<Entry> entries = parse_pack(make_pack(std::vector{Entry(), kEntry}));
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[1].key, kEntry.key);
  EXPECT_EQ(entries[1].data, kEntry.data);
  EXPECT_EQ(encode(entries[1]), encode(kEntry));
}

void expect_all_damage_refused(const std::string& whole,
                               const std::function<void(std::string_view)>& parse) {
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 1;
    EXPECT_THROW(parse(changed), Error) << i;
    EXPECT_THROW(parse(whole.substr(0, i)), Error) << i;
  }
  EXPECT_THROW(parse(whole + '\n'), Error);
}

TEST(CacheFormat, AnyChangedByteAndAnyCutAreRefused) {
  expect_all_damage_refused(encode(kEntry), parse_entry);
  expect_all_damage_refused(make_pack({&kEntry, 1}), parse_pack);
}

TEST(CacheFormat, AGoodChecksumDoesNotExcuseBadRecords) {
  for (const char* body :
       {"", "entry", "entry 99 kind\nkernel\n", "entry -1 kind\n\n",
        "entry 18446744073709551615 kind\n\n", "entry 6 kind\nkernel\n",
        "entry 9 kind\n../../pwn\n", "entry 6 kind\nkernel\nkey 0 \033[2J\n\n"}) {
    EXPECT_THROW(parse_entry(seal(kEntryMagic, body)), Error) << body;
  }
  EXPECT_THROW(parse_pack(seal(kPackMagic, "pack 1 entry\nx\n")), Error);
}

TEST(CacheFormat, OnlyItsOwnNamesAreRecognised) {
  const std::string name = file_name(kEntry.key);
  EXPECT_EQ(kind_of_file(name), Kind::Tuning);
  for (const std::string& other :
       {""s, name.substr(0, 32), name.substr(1), name + ".bak", "0" + name, "notes.kernel"s}) {
    EXPECT_EQ(kind_of_file(other), std::nullopt) << other;
  }
}

TEST(CacheKey, EachOptionOfAProgramChangesIt) {
  const auto graph_adding = [](double constant, const Shape& shape = {2, 2}) {
    ir::Builder builder;
    const ir::Value x = builder.input({DType::Float32, shape});
    return std::move(builder).finish(std::vector{x + constant});
  };
  const ir::Graph graph = graph_adding(0.0);
  const ir::Signature plain{.inputs = {Layout::row_major(2)}};
  std::set<std::string> names;
  const auto is_new = [&](const ir::Graph& of, const ir::Signature& signature) {
    return names.insert(file_name({Kind::Program, compiler::describe_program(of, signature)}))
        .second;
  };
  EXPECT_TRUE(is_new(graph, plain));
  EXPECT_FALSE(is_new(graph_adding(0.0), plain));
  EXPECT_TRUE(is_new(graph_adding(-0.0), plain));
  EXPECT_TRUE(is_new(graph_adding(0.0, {2, 3}), plain));

  using Change = void (*)(ir::Signature&);
  for (const Change change :
       std::initializer_list<Change>{[](ir::Signature& s) { s.device = Device::cuda(); },
                                     [](ir::Signature& s) { s.inputs[0] = Layout{{1, 0}}; },
                                     [](ir::Signature& s) { s.updates = {{0, 0}}; },
                                     [](ir::Signature& s) { s.tf32.convolution = false; },
                                     [](ir::Signature& s) { s.tf32.matmul = true; },
                                     [](ir::Signature& s) { s.generic_sizes = true; },
                                     [](ir::Signature& s) { s.repeated = true; }}) {
    ir::Signature changed = plain;
    change(changed);
    EXPECT_TRUE(is_new(graph, changed)) << names.size();
  }
}

TEST(CacheKey, TheSameSubjectIsNearerThanTheSameSurroundings) {
  const auto key = [](const char* kernel, const char* target, const char* build) {
    return Key{Kind::Kernel, {{"kernel", kernel}, {"target", target}, {"build", build}}};
  };
  const Key miss = key("a", "one\ntwo\n", "1");
  const Key near = key("a", "one\nten\n", "2");
  EXPECT_GT(nearness(miss, near), nearness(miss, key("b", "one\ntwo\n", "1")));
  EXPECT_THAT(differences(near, miss),
              testing::ElementsAre(testing::FieldsAre("target", 2, "ten", "two"),
                                   testing::FieldsAre("build", 0, "2", "1")));
}

TEST(CacheSettings, TestsRunWithTheCacheOff) { EXPECT_FALSE(cache_enabled()); }

TEST(CacheSettings, SizesTakeSuffixes) {
  EXPECT_EQ(parse_byte_count("cap", "0"), 0);
  EXPECT_EQ(parse_byte_count("cap", "3K"), 3072);
  EXPECT_EQ(parse_byte_count("cap", "5G"), std::int64_t{5} << 30);
  for (const char* bad : {"", "M", "-1", "1.5G", "1 M", "9999999999999G"}) {
    EXPECT_THROW(parse_byte_count("cap", bad), Error) << bad;
  }
  EXPECT_THROW(set_cache_max_bytes(-1), Error);
}

TEST(Progress, ShowsOnlyOnATerminalAndOnlyAfterASecond) {
  const FileDescriptor screen(posix_openpt(O_RDWR | O_NOCTTY));
  ASSERT_EQ(unlockpt(screen.get()), 0);
  const FileDescriptor terminal(open(ptsname(screen.get()), O_WRONLY | O_NOCTTY));
  const FileDescriptor original(dup(STDERR_FILENO));
  setenv("TERM", "xterm", /*overwrite=*/1);
  {
    const Progress progress;
    dup2(terminal.get(), STDERR_FILENO);
    Progress::report("too early");
    dup2(original.get(), STDERR_FILENO);
    std::this_thread::sleep_for(std::chrono::seconds(1));
    testing::internal::CaptureStderr();
    Progress::report("into a file");
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
    dup2(terminal.get(), STDERR_FILENO);
    Progress::report("compiling");
  }
  dup2(original.get(), STDERR_FILENO);

  ASSERT_EQ(write(terminal.get(), "$", 1), 1);
  std::string shown;
  for (char letter = 0; read(screen.get(), &letter, 1) == 1 && letter != '$';) shown += letter;
  EXPECT_THAT(shown, testing::StartsWith("\rweft: compiling ("));
  EXPECT_THAT(shown, testing::EndsWith("\r\033[K"));
}

}  // namespace
}  // namespace weft::cache
