#include "runtime/base/file_kind.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "runtime/base/check.h"

namespace weft {
namespace {

using namespace std::string_view_literals;

struct Kind {
  std::string_view signature;
  std::string_view name;
  std::string_view advice;
  std::size_t offset = 0;
};

constexpr std::string_view kLoadWeights = "read its tensors with load_weights";
constexpr std::string_view kConvert = "convert its tensors to safetensors";
constexpr std::string_view kUnpack = "unpack it first";

// The first that matches counts.
constexpr std::array kKinds = {
    Kind{"\x93NUMPY", "a .npy file", "read it with load_npy"},
    Kind{"\0\0\0\0{"sv, "a safetensors file", "read it with load_safetensors", 4},
    Kind{"PK\3\4", "a zip archive, such as NumPy's .npz or PyTorch's .pt, .pth and .bin",
         kLoadWeights},
    Kind{"\x80\2", "a Python pickle, such as an old .pt file", kLoadWeights},
    Kind{"\x80\3", "a Python pickle", kLoadWeights},
    Kind{"\x80\4", "a Python pickle", kLoadWeights},
    Kind{"\x80\5", "a Python pickle", kLoadWeights},
    Kind{"GGUF", "a GGUF file", kConvert},
    Kind{"\x89HDF", "an HDF5 file", kConvert},
    Kind{"\x1F\x8B", "a gzip file", kUnpack},
    Kind{"\x28\xB5\x2F\xFD", "a Zstandard file", kUnpack},
    Kind{"\xFD\x37zXZ", "an xz file", kUnpack},
};

// Without a byte order mark or leading space.
std::string_view trimmed(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

bool is_web_page(std::string_view start) {
  std::string text(trimmed(start));
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text.starts_with('<') &&
         std::ranges::any_of(std::array{"<!doctype html", "<html", "<head", "<body", "<error"},
                             [&](const char* tag) { return text.find(tag) != text.npos; });
}

bool is_text(std::string_view start) {
  return std::ranges::all_of(
      start, [](unsigned char c) { return (c >= ' ' && c <= '~') || std::isspace(c) != 0; });
}

}  // namespace

void refuse_failed_download(std::string_view start, std::string_view wanted) {
  if (start.empty()) fail("it is empty, so it was truncated or never written; {}", kFetchAgain);
  if (start.size() >= kTellingBytes && start.find_first_not_of('\0') == start.npos) {
    fail("it is not {}: it starts with zeros, as an unfinished file may; {}", wanted, kFetchAgain);
  }
  if (trimmed(start).starts_with("version https://git-lfs.github.com/spec/")) {
    fail(
        "it is not {}, but a Git LFS pointer to one; run `git lfs install` and `git lfs pull` in "
        "its repository, or download the file itself",
        wanted);
  }
  if (start.starts_with("/annex/objects/")) {
    fail("it is not {}, but a git-annex pointer to one; run `git annex get` on it", wanted);
  }
  if (is_web_page(start)) {
    fail(
        "it is not {}, but an HTML or XML page, such as a server's error or login page; download "
        "it again from the address of the file itself",
        wanted);
  }
}

void refuse_other_kind(std::string_view start, std::string_view wanted) {
  refuse_failed_download(start, wanted);
  for (const auto& [signature, name, advice, offset] : kKinds) {
    if (start.size() > offset && start.substr(offset).starts_with(signature) && name != wanted) {
      fail("it is not {}, but {}; {}", wanted, name, advice);
    }
  }
  // A few bytes of any format may look like text.
  constexpr std::size_t kShortestText = 8;
  constexpr std::size_t kQuoted = 80;
  if (start.size() >= kShortestText && is_text(start)) {
    fail("it is not {}, but text that starts with {:?}", wanted, trimmed(start).substr(0, kQuoted));
  }
}

}  // namespace weft
