// A text is cut at its added tokens, the rest is split into words by a chain of patterns, and each
// word is encoded by itself.
#include "tokenizer.h"

#include <weft/error.h>

#include <array>
#include <bitset>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "json.h"
#include "pattern.h"
#include "text.h"

namespace llm {
namespace {

// How GPT-2 splits words, which the ByteLevel pre-tokenizer has built in.
constexpr std::string_view kByteLevelWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
// Bounds the recursion over a file's sequences.
constexpr std::size_t kMaxSteps = 64;

// The file spells each byte as a visible character: itself, or else the next from U+0100 on.
std::optional<std::string> spelled_bytes(std::string_view spelling) {
  static const auto kBytes = [] {
    std::unordered_map<std::string, char> bytes;
    char32_t spare = 0x100;
    for (char32_t byte = 0; byte < 256; ++byte) {
      const bool is_visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
      std::string character;
      append_utf8(character, is_visible ? byte : spare++);
      bytes[character] = static_cast<char>(byte);
    }
    return bytes;
  }();
  std::string bytes;
  while (!spelling.empty()) {
    const bool is_ascii = static_cast<unsigned char>(spelling[0]) < 0x80;
    const auto found = kBytes.find(std::string(spelling.substr(0, is_ascii ? 1 : 2)));
    if (found == kBytes.end()) return std::nullopt;
    bytes += found->second;
    spelling.remove_prefix(found->first.size());
  }
  return bytes;
}

// The steps of a part of the file, which is null, one step, or a Sequence with them under `key`.
std::vector<const Json*> steps_of(const Json& part, const char* key, std::size_t depth = 0) {
  if (part.is_null()) return {};
  if (text_at(part, "type") != "Sequence") return {&part};
  if (depth > kMaxSteps) throw weft::Error(std::string(key) + " nest too deeply");
  std::vector<const Json*> steps;
  for (const Json& inner : list_at(part, key)) {
    for (const Json* step : steps_of(inner, key, depth + 1)) steps.push_back(step);
    if (steps.size() > kMaxSteps) throw weft::Error(std::string("there are too many ") + key);
  }
  return steps;
}

// Tokens that are found in a text before it is split: the leftmost first, and then the longest.
class AddedTokens {
 public:
  void add(const std::string& text, Token token) {
    std::size_t node = 0;
    for (const char byte : text) {
      node = edges_.try_emplace({node, byte}, edges_.size() + 1).first->second;
    }
    tokens_[node] = token;
    if (!text.empty()) first_bytes_.set(static_cast<unsigned char>(text[0]));
  }

  // Appends those in `text`, and has `encode` append the stretches between them.
  void encode(std::string_view text, Tokens& tokens,
              const std::function<void(std::string_view)>& encode) const {
    std::size_t done = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (at < done || !first_bytes_[static_cast<unsigned char>(text[at])]) continue;
      const auto [length, token] = longest_at_start(text.substr(at));
      if (length == 0) continue;
      if (at > done) encode(text.substr(done, at - done));
      tokens.push_back(token);
      done = at + length;
    }
    if (done < text.size()) encode(text.substr(done));
  }

 private:
  std::pair<std::size_t, Token> longest_at_start(std::string_view text) const {
    std::pair<std::size_t, Token> longest;
    std::size_t node = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
      const auto edge = edges_.find({node, text[at]});
      if (edge == edges_.end()) break;
      node = edge->second;
      if (tokens_.contains(node)) longest = {at + 1, tokens_.at(node)};
    }
    return longest;
  }

  // A trie, whose root is node 0.
  std::map<std::pair<std::size_t, char>, std::size_t> edges_;
  std::unordered_map<std::size_t, Token> tokens_;
  std::bitset<256> first_bytes_;
};

// One pre-tokenizer.
struct Splitter {
  bool adds_space = false;
  std::optional<Pattern> pattern = std::nullopt;
  bool keeps_matches = true;
  bool keeps_others = true;
};

Splitter parse_splitter(const Json& step, bool is_last) {
  const std::string type = text_at(step, "type");
  if (type == "ByteLevel" && is_last) {
    Splitter splitter{.adds_space = flag_at(step, "add_prefix_space", true)};
    if (flag_at(step, "use_regex", true)) splitter.pattern.emplace(kByteLevelWords);
    return splitter;
  }
  if (type == "ByteLevel") throw weft::Error("ByteLevel must be the last pre-tokenizer");
  if (type == "Digits") {
    return {.pattern = Pattern(flag_at(step, "individual_digits", false) ? "\\p{N}" : "\\p{N}+")};
  }
  if (type != "Split") refuse("pre-tokenizer", type);
  const std::string behavior = text_at(step, "behavior");
  if (behavior != "Isolated" && behavior != "Removed") refuse("Split behavior", behavior);
  const Json& pattern = member(step, "pattern");
  const bool literal = pattern.contains("String");
  const bool inverts = flag_at(step, "invert", false);
  return {.pattern = Pattern(text_at(pattern, literal ? "String" : "Regex"), literal),
          .keeps_matches = behavior == "Isolated" || inverts,
          .keeps_others = behavior == "Isolated" || !inverts};
}

// Older files join the two with a space.
std::pair<std::string, std::string> parse_merge(const Json& merge) {
  if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
    return {merge[0].get<std::string>(), merge[1].get<std::string>()};
  }
  const std::string text = merge.is_string() ? merge.get<std::string>() : "";
  const std::size_t space = text.find(' ');
  if (space == std::string::npos) throw weft::Error("each merge must be a pair of tokens");
  return {text.substr(0, space), text.substr(space + 1)};
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const Json& file) {
    const Json& model = member(file, "model");
    const std::string type = text_at(model, "type", model.contains("merges") ? "BPE" : "unnamed");
    if (type != "BPE") refuse("tokenizer model", type);
    for (const Json* step : steps_of(member(file, "normalizer"), "normalizers")) {
      refuse("normalizer", text_at(*step, "type"));
    }
    read_splitters(steps_of(member(file, "pre_tokenizer"), "pretokenizers"));
    for (const Json* step : steps_of(member(file, "decoder"), "decoders")) {
      if (text_at(*step, "type") != "ByteLevel") refuse("decoder", text_at(*step, "type"));
    }
    for (const Json* step : steps_of(member(file, "post_processor"), "processors")) {
      read_post_processor(*step);
    }
    read_model(model);
    for (const Json& token : list_at(file, "added_tokens")) read_added_token(token);
  }

  void read_splitters(const std::vector<const Json*>& steps) {
    for (const Json* step : steps) splitters.push_back(parse_splitter(*step, step == steps.back()));
    if (steps.empty() || text_at(*steps.back(), "type") != "ByteLevel") {
      throw weft::Error("BPE without the ByteLevel pre-tokenizer is not supported");
    }
  }

  void read_post_processor(const Json& step) {
    const std::string type = text_at(step, "type");
    if (type == "ByteLevel") return;  // It changes only offsets.
    if (type != "TemplateProcessing") refuse("post-processor", type);
    Tokens ahead;
    int texts = 0;
    for (const Json& item : list_at(step, "single")) {
      if (item.contains("Sequence")) {
        ++texts;
        continue;
      }
      const std::string name = text_at(member(item, "SpecialToken"), "id");
      for (const Json& id : list_at(member(member(step, "special_tokens"), name.c_str()), "ids")) {
        (texts == 0 ? ahead : suffix).push_back(integer_of(id, "a special id", 0, kMaxToken));
      }
    }
    if (texts != 1) throw weft::Error("the post-processor's template must have the text once");
    prefix.insert(prefix.begin(), ahead.begin(), ahead.end());
  }

  void read_model(const Json& model) {
    for (const char* option : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!text_at(model, option, "").empty()) refuse("BPE option", option);
    }
    const Json& dropout = member(model, "dropout");
    if (!dropout.is_null() && dropout != 0) refuse("BPE option", "dropout");
    if (flag_at(model, "byte_fallback", false)) refuse("BPE option", "byte_fallback");

    const Json& vocab = member(model, "vocab");
    if (!vocab.is_object()) throw weft::Error("vocab must map tokens to ids");
    const bool ignores_merges = flag_at(model, "ignore_merges", false);
    std::unordered_map<std::string_view, Token> ids;
    for (const auto& [spelling, id] : vocab.get_ref<const Json::object_t&>()) {
      const Token token = ids[spelling] = integer_of(id, "an id in vocab", 0, kMaxToken);
      const std::optional<std::string> word = spelled_bytes(spelling);
      bytes[token] = word.value_or(spelling);
      if (word && word->size() == 1)
        bpe.byte_tokens[static_cast<unsigned char>(word->at(0))] = token;
      if (word && ignores_merges) bpe.whole_words[*word] = token;
    }
    const auto id_of = [&](const std::string& spelling) {
      const auto found = ids.find(spelling);
      if (found == ids.end()) throw weft::Error("the token '" + spelling + "' is not in vocab");
      return found->second;
    };
    for (const Json& merge : list_at(model, "merges")) {
      const auto [left, right] = parse_merge(merge);
      if (left != "#version:") bpe.add_merge(id_of(left), id_of(right), id_of(left + right));
    }
    // Many files name one that they lack, and never need.
    const auto unknown = ids.find(text_at(model, "unk_token", ""));
    if (unknown != ids.end() && !unknown->first.empty()) bpe.unknown = unknown->second;
    bpe.fuses_unknown = flag_at(model, "fuse_unk", false);
  }

  void read_added_token(const Json& token) {
    for (const char* option : {"single_word", "lstrip", "rstrip"}) {
      if (flag_at(token, option, false)) refuse("added token's option", option);
    }
    const Token id = integer_of(member(token, "id"), "an added token's id", 0, kMaxToken);
    bytes[id] = text_at(token, "content");
    added[flag_at(token, "normalized", false) ? 1 : 0].add(bytes[id], id);
  }

  void encode_words(std::string_view text, std::span<const Splitter> chain, Tokens& tokens) const {
    if (chain.empty()) return bpe.encode(text, tokens);
    const Splitter& splitter = chain.front();
    std::string spaced;
    if (splitter.adds_space && !text.starts_with(' ')) text = spaced.append(" ").append(text);
    if (!splitter.pattern) return encode_words(text, chain.subspan(1), tokens);
    splitter.pattern->split(text, [&](std::string_view piece, bool is_match) {
      if (is_match ? splitter.keeps_matches : splitter.keeps_others) {
        encode_words(piece, chain.subspan(1), tokens);
      }
    });
  }

  // Those that are looked for before a normalizer would run, and those after.
  std::array<AddedTokens, 2> added;
  std::vector<Splitter> splitters;
  Bpe bpe;
  Tokens prefix;
  Tokens suffix;
  std::unordered_map<Token, std::string> bytes;
};

Tokenizer::Tokenizer(std::string_view json) : parts_(std::make_shared<Parts>(parse_json(json))) {}

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  return parse_file(path, [](std::string_view json) { return Tokenizer(json); });
}

Tokens Tokenizer::encode(std::string_view text) const {
  if (const std::size_t valid = valid_utf8_length(text); valid != text.size()) {
    throw weft::Error("the text is not UTF-8, at byte " + std::to_string(valid));
  }
  Tokens tokens = parts_->prefix;
  parts_->added[0].encode(text, tokens, [&](std::string_view outer) {
    parts_->added[1].encode(outer, tokens, [&](std::string_view inner) {
      parts_->encode_words(inner, parts_->splitters, tokens);
    });
  });
  tokens.insert(tokens.end(), parts_->suffix.begin(), parts_->suffix.end());
  return tokens;
}

std::string_view Tokenizer::bytes_of(Token token) const {
  const auto found = parts_->bytes.find(token);
  return found == parts_->bytes.end() ? std::string_view() : found->second;
}

}  // namespace llm
