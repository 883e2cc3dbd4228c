// What libweft.so shows to the rest of a process, and takes from it.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <weft/weft.h>

#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>
#include <string>
#include <vector>

// This program's own "LLVM". The loader would give these to a library that asked.
#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming)
extern "C" void LLVMInitializeX86Target() { std::abort(); }
// NOLINTEND(readability-identifier-naming)
namespace llvm {
struct LLVMContext {
  LLVMContext();
};
LLVMContext::LLVMContext() { std::abort(); }
}  // namespace llvm
#pragma GCC visibility pop

namespace weft {
namespace {

using testing::IsEmpty;
using Words = std::vector<std::string>;

Words dynamic_symbols(const std::string& option) {
  const std::string command = WEFT_NM " -D -P " + option + " '" WEFT_LIBRARY "'";
  const std::unique_ptr<FILE, int (*)(FILE*)> lines(popen(command.c_str(), "r"), pclose);
  Words symbols;
  std::string line;
  for (int c = 0; (c = std::fgetc(lines.get())) != EOF;) {
    if (c != '\n') {
      line += static_cast<char>(c);
    } else {
      symbols.push_back(line.substr(0, line.find(' ')));
      line.clear();
    }
  }
  return symbols;
}

// The identifiers of the installed headers, outside comments.
struct Declared {
  Declared() {
    namespace fs = std::filesystem;
    for (const fs::directory_entry& layer : fs::directory_iterator(WEFT_SOURCE_DIR)) {
      if (!fs::exists(layer.path() / "include/weft")) continue;
      for (const auto& header : fs::recursive_directory_iterator(layer.path() / "include")) {
        if (header.path().extension() != ".h") continue;
        std::ifstream file(header.path());
        for (std::string line; std::getline(file, line);) add(line.substr(0, line.find("//")));
      }
    }
  }

  void add(const std::string& line) {
    Words words(1);
    for (const char c : line) {
      if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_') {
        words.back() += c;
      } else if (!words.back().empty()) {
        words.emplace_back();
      }
    }
    names.insert(words.begin(), words.end());
    if (words[0] == "namespace") scopes.insert(words.begin(), words.end());
    const bool is_type = words[0] == "class" || words[0] == "struct";
    if (is_type && line.find('{') != std::string::npos) scopes.insert(words[1]);
  }

  // Of a mangled name, such as _ZNK4weft6Tensor3dimEv.
  bool has(const std::string& symbol) const {
    std::size_t at = symbol.find("4weft");
    if (at != symbol.find_first_not_of("_ZNKRTISV")) return false;
    for (;;) {
      std::size_t digits = 0;
      const std::size_t length = std::stoul(symbol.substr(at), &digits);
      const std::string name = symbol.substr(at + digits, length);
      at += digits + length;
      const bool is_function =
          !symbol.starts_with("_ZT") && std::string("EIB").find(symbol[at]) != std::string::npos;
      if (!(is_function ? names : scopes).contains(name)) return false;
      if (std::isdigit(static_cast<unsigned char>(symbol[at])) == 0) return true;
    }
  }

  std::set<std::string> names;
  // Namespaces, and classes that are defined and not only named.
  std::set<std::string> scopes;
};

TEST(SharedLibrary, ExportsOnlyWhatTheHeadersDeclare) {
  const Declared declared;
  EXPECT_TRUE(declared.has("_ZNK4weft6Tensor3dimEv"));
  for (const char* internal :
       {"_ZN4weft2ir5Graph4sizeEv", "_ZN4weft6detail10TensorImplD2Ev", "_ZN4weft9memory_ofEv",
        "_ZTIN4weft6LayoutE", "_ZNSt6vectorIN4weft6TensorEE5clearEv"}) {
    EXPECT_FALSE(declared.has(internal)) << internal;
  }

  Words symbols = dynamic_symbols("--defined-only");
  EXPECT_GT(symbols.size(), 1000);
  std::erase_if(symbols, [&](const std::string& symbol) { return declared.has(symbol); });
  // All of bin/weft.
  EXPECT_THAT(symbols, testing::ElementsAre("_ZN4weft5tools16run_command_lineEiPKPKc"));
}

TEST(SharedLibrary, TakesNothingFromALibraryThatItHasACopyOf) {
  Words symbols = dynamic_symbols("--undefined-only");
  EXPECT_THAT(symbols, testing::Contains(testing::StartsWith("memcpy")));
  std::erase_if(symbols, [](const std::string& symbol) {
    for (const char* name : {"llvm", "LLVM", "6spdlog", "8nlohmann", "3CLI", "4weft"}) {
      if (symbol.find(name) != std::string::npos) return false;
    }
    return true;
  });
  EXPECT_THAT(symbols, IsEmpty());
}

TEST(SharedLibrary, JitsBesideOtherLlvms) {
#ifdef WEFT_OTHER_LLVM
  ASSERT_NE(dlopen(WEFT_OTHER_LLVM, RTLD_NOW | RTLD_GLOBAL), nullptr) << dlerror();
#endif
  const auto f = jit([](const Tensor& x) { return (x * x + 1).sum(); });
  EXPECT_EQ(f(tensor({1.F, 2.F, 3.F})).item<float>(), 17);
  EXPECT_EQ(f.stats().programs, 1);
}

TEST(SharedLibrary, SharesItsTypes) {
  EXPECT_THROW(ones({2}) + ones({3}), Error);
  EXPECT_THROW(data::Image::decode({1, 2, 3}), data::BadExampleError);
  const models::InvertedResidual block(1, 1, 1, 1);
  EXPECT_NE(dynamic_cast<const nn::Conv2d*>(&block.conv.at(1)), nullptr);
}

TEST(SharedLibrary, HasTheProjectsVersion) { EXPECT_EQ(version(), WEFT_PROJECT_VERSION); }

}  // namespace
}  // namespace weft
