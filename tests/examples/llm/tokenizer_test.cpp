#include "examples/llm/tokenizer.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>

#include "examples/llm/text.h"
#include "tests/examples/llm/tiny_tokenizer.h"
#include "tests/frontend/io/files.h"
#include "tests/support/errors.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

llm::Tokenizer tokenizer_with(const std::string& changes = "{}") {
  auto json = nlohmann::json::parse(kTinyTokenizer);
  json.merge_patch(nlohmann::json::parse(changes));
  return llm::Tokenizer(json.dump());
}

llm::Tokenizer splitting_by(const std::string& step) {
  return tokenizer_with(
      R"({"pre_tokenizer": {"pretokenizers": [)" + step +
      R"(, {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}})");
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  const llm::Tokenizer tokenizer = tokenizer_with();
  EXPECT_THAT(tokenizer.encode("abc"), ElementsAre(0, 8));
  EXPECT_THAT(tokenizer.encode("aaab"), ElementsAre(10, 9));
  EXPECT_THAT(tokenizer.encode("aaa"), ElementsAre(10, 0));
  EXPECT_THAT(tokenizer.encode(""), ElementsAre());
}

TEST(Tokenizer, SplitsWordsDigitsAndAddedTokens) {
  const llm::Tokenizer tokenizer = tokenizer_with();
  EXPECT_THAT(tokenizer.encode("b  a\n11é"), ElementsAre(1, 3, 11, 4, 5, 5, 6, 7));
  EXPECT_THAT(tokenizer.encode("a<e>a<e>><e>"), ElementsAre(0, 14, 0, 15, 14));
  EXPECT_EQ(tokenizer.bytes_of(11), " a");
  EXPECT_EQ(tokenizer.bytes_of(6), "\xC3");
  EXPECT_EQ(tokenizer.bytes_of(15), "<e>>");
  EXPECT_EQ(tokenizer.bytes_of(99), "");
}

TEST(Tokenizer, FollowsTheFilesOptions) {
  EXPECT_THAT(tokenizer_with().encode("azzb"), ElementsAre(9));
  EXPECT_THAT(tokenizer_with(R"({"model": {"unk_token": "11"}})").encode("azz"),
              ElementsAre(0, 12, 12));
  EXPECT_THAT(tokenizer_with(R"({"model": {"unk_token": "11", "fuse_unk": true}})").encode("azz"),
              ElementsAre(0, 12));
  EXPECT_THAT(tokenizer_with(R"({"model": {"ignore_merges": true}})").encode("abc"),
              ElementsAre(13));
  EXPECT_THAT(tokenizer_with(R"({"pre_tokenizer": {"type": "ByteLevel"}})").encode("a11"),
              ElementsAre(11, 12));
  EXPECT_THAT(tokenizer_with(R"({"post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
      "special_tokens": {"s": {"ids": [14]}}}})")
                  .encode("b"),
              ElementsAre(14, 1));
  EXPECT_THAT(
      splitting_by(R"({"type": "Split", "pattern": {"Regex": "b+|x*"}, "behavior": "Isolated"})")
          .encode("abc"),
      ElementsAre(0, 1, 2));
  EXPECT_THAT(
      splitting_by(R"({"type": "Split", "pattern": {"String": "b"}, "behavior": "Removed"})")
          .encode("aba"),
      ElementsAre(0, 0));
}

// Quadratic work would not end.
TEST(Tokenizer, TakesVeryLongWords) {
  const llm::Tokenizer tokenizer = tokenizer_with();
  constexpr std::size_t kLength = 1'000'000;
  EXPECT_TRUE(tokenizer.encode(std::string(kLength, 'a')) == llm::Tokens(kLength / 2, 10));
  EXPECT_EQ(tokenizer.encode(std::string(kLength, ' ') + 'a').size(), kLength);
  EXPECT_EQ(tokenizer.encode(std::string(kLength, '1')).size(), kLength);
}

TEST(Tokenizer, RefusesWhatItLacksByName) {
  EXPECT_ERROR(tokenizer_with(R"({"model": {"type": "Unigram"}})"), "model 'Unigram'");
  EXPECT_ERROR(tokenizer_with(R"({"normalizer": {"type": "NFC"}})"), "normalizer 'NFC'");
  EXPECT_ERROR(splitting_by(R"({"type": "Metaspace"})"), "pre-tokenizer 'Metaspace'");
  EXPECT_ERROR(tokenizer_with(R"({"pre_tokenizer": null})"), "without the ByteLevel");
  EXPECT_ERROR(tokenizer_with(R"({"decoder": {"type": "WordPiece"}})"), "decoder 'WordPiece'");
  EXPECT_ERROR(tokenizer_with(R"({"post_processor": {"type": "BertProcessing"}})"), "'Bert");
  EXPECT_ERROR(tokenizer_with(R"({"model": {"byte_fallback": true}})"), "'byte_fallback'");
  EXPECT_ERROR(tokenizer_with(R"({"model": {"merges": ["c c"]}})"), "'cc' is not in vocab");
  EXPECT_ERROR(tokenizer_with(R"({"model": {"vocab": {"a": -1}}})"), "an id in vocab");
  EXPECT_ERROR(llm::Tokenizer("{"), "not valid JSON");
  EXPECT_ERROR(tokenizer_with().encode("ab\xC3"), "not UTF-8, at byte 2");
}

TEST(Utf8Stream, NeverGivesPartOfACharacter) {
  llm::Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x98"), "");
  EXPECT_EQ(stream.push("\x80\xC3"), "😀");
  EXPECT_EQ(stream.push("z\x80\xED\xA0\xE4\xB8"), "\uFFFDz\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.finish(), "");
}

using TextFile = FileTest;

TEST_F(TextFile, ReadsAsEditorsSaveIt) {
  using namespace std::string_literals;
  EXPECT_EQ(llm::read_text(write("a", "\uFEFFé\r\n😀\r")), "é\n😀\r");
  EXPECT_EQ(llm::read_text(write("b", "\xFF\xFE\xE9\0\r\0\n\0\x3D\xD8\0\xDE"s)), "é\n😀");
  EXPECT_EQ(llm::read_text(write("c", "\xFE\xFF\0\xE9"s)), "é");
  expect_refusal(llm::read_text, write("d", "caf\xE9s"), "not UTF-8 text, at byte 3");
  expect_refusal(llm::read_text, folder_, "cannot open");
}

}  // namespace
}  // namespace weft::test
