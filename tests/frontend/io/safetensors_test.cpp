#include <sys/resource.h>
#include <weft/weft.h>

#include <csignal>
#include <cstring>

#include "tests/frontend/io/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using Safetensors = FileTest;
using Floats = std::vector<float>;

void try_safetensors(const fs::path& path) { io::load_safetensors(path); }

std::string file_of(const std::string& header, const std::string& data, std::uint64_t length = 0) {
  if (length == 0) length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string entry(const std::string& dtype, const std::string& shape, const std::string& range) {
  return R"({"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + range + "}";
}

TEST_F(Safetensors, WritesTheFormatByteForByte) {
  const fs::path path = folder_ / "a";
  io::save_safetensors(path, {{"a", tensor({1, 2}, {.dtype = DType::UInt8})}, {"b", tensor(1.F)}});
  const std::string header = R"({"a":{"data_offsets":[4,6],"dtype":"U8","shape":[2]},)"
                             R"("b":{"data_offsets":[0,4],"dtype":"F32","shape":[]}}       )";
  EXPECT_EQ(read(path), file_of(header, std::string("\0\0\x80\x3f\1\2", 6)));
}

TEST_F(Safetensors, KeepsEveryDTypeEmptyTensorsAndMetadata) {
  StateDict saved{{"empty", zeros({2, 0})}, {"ünï \"code\"", tensor(3.5)}};
  for (const DType dtype :
       {DType::Bool, DType::UInt8, DType::Int8, DType::Int16, DType::Int32, DType::Int64,
        DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    saved[to_string(dtype)] = tensor({0, 1, 100}, {.dtype = dtype});
  }
  const io::Metadata metadata{{"format", "pt"}};
  io::save_safetensors(folder_ / "a", saved, {.metadata = metadata});
  const StateDict loaded = io::load_safetensors(folder_ / "a");
  ASSERT_EQ(loaded.size(), saved.size());
  for (const auto& [name, value] : saved) {
    EXPECT_EQ(loaded.at(name).dtype(), value.dtype()) << name;
    EXPECT_EQ(loaded.at(name).shape(), value.shape()) << name;
    EXPECT_EQ(loaded.at(name).to_vector<double>(), value.to_vector<double>()) << name;
  }
  EXPECT_EQ(io::load_safetensors_metadata(folder_ / "a"), metadata);
}

TEST_F(Safetensors, SavesLogicalValues) {
  const Tensor x = tensor({1.F, 2.F, 3.F, 4.F});
  const nn::Conv2d channels_last(2, 1, {1, 2});
  channels_last.weight.detach().copy_(x.reshape({1, 2, 1, 2}));
  io::save_safetensors(folder_ / "a", {{"transposed", x.reshape({2, 2}).t()},
                                       {"expanded", x.slice(0, 2).expand({2, 2})},
                                       {"weight", channels_last.weight}});
  const StateDict loaded = io::load_safetensors(folder_ / "a");
  EXPECT_EQ(loaded.at("transposed").to_vector<float>(), (Floats{1, 3, 2, 4}));
  EXPECT_EQ(loaded.at("expanded").to_vector<float>(), (Floats{3, 4, 3, 4}));
  EXPECT_EQ(loaded.at("weight").to_vector<float>(), (Floats{1, 2, 3, 4}));
}

TEST_F(Safetensors, RefusesWhatIsNotAFile) {
  expect_refusal(try_safetensors, folder_ / "absent", "No such file");
  expect_refusal(try_safetensors, folder_, "not a regular file");
  auto save = [](const fs::path& path) { io::save_safetensors(path, {}); };
  expect_refusal(save, folder_ / "absent/a", "No such file");
  expect_refusal(save, folder_, "not a regular file");
}

TEST_F(Safetensors, RefusesEveryTruncation) {
  io::save_safetensors(folder_ / "whole", {{"x", tensor({1.F, 2.F})}});
  const std::string whole = read(folder_ / "whole");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    expect_refusal(try_safetensors, write("cut", whole.substr(0, size)), "truncated");
  }
}

TEST_F(Safetensors, RefusesDamagedHeaders) {
  auto one = [](const std::string& fields) { return R"({"x":)" + fields + "}"; };
  const std::pair<std::string, std::string> cases[] = {
      {"{\"x\":", "not a valid JSON object"},
      {"[]", "not a valid JSON object"},
      {std::string(100'000, '['), "nests too deeply"},
      {one("7"), "has no dtype"},
      {one(entry("F8_E4M3", "[4]", "[0,4]")), "unsupported dtype F8_E4M3"},
      {one(entry("F32", "[-1]", "[0,4]")), "non-negative integers as its shape"},
      {one(entry("F32", "[1.5]", "[0,4]")), "non-negative integers as its shape"},
      {one(entry("F32", "[4294967296,4294967296]", "[0,4]")), "too large"},
      {one(entry("F32", "[0,18446744073709551615]", "[0,0]")), "too large"},
      {one(entry("F32", "[1]", "[4,0]")), "bad data_offsets"},
      {one(entry("F32", "[1]", "[4]")), "bad data_offsets"},
      {one(entry("F32", "[2]", "[0,4]")), "has 4 bytes, but float32[2] takes 8"},
      {one(entry("U8", "[2]", "[2,4]")), "after unused bytes"},
      {one(entry("U8", "[2]", "[0,2]")), "too long"},
      {one(entry("U8", "[1000000000000]", "[0,1000000000000]")), "truncated"},
      {one(entry("BOOL", "[4]", "[0,4]")), "neither 0 nor 1"},
      {one(entry("U8", "[3]", "[0,3]") + R"(,"y":)" + entry("U8", "[2]", "[2,4]")), "overlaps"},
      {R"({"__metadata__":{"a":1}})", "not a map of strings"},
  };
  for (const auto& [header, cause] : cases) {
    expect_refusal(try_safetensors, write("a", file_of(header, "1234")), cause);
  }
  expect_refusal(try_safetensors, write("a", file_of("{}", "", ~std::uint64_t{0})),
                 "not a safetensors file");
}

TEST_F(Safetensors, AFailedSaveLeavesTheOldFileAndNothingElse) {
  const fs::path path = write("a", "old");
  auto saving = [](const StateDict& state) {
    return [=](const fs::path& to) { io::save_safetensors(to, state); };
  };
  expect_refusal(saving({{"x", Tensor()}}), path, "'x' is undefined");
  expect_refusal(saving({{"\xff", tensor(1)}}), path, "UTF-8");
  expect_refusal(saving({{"__metadata__", tensor(1)}}), path, "cannot be named");

  // A limit on file sizes stands in for a full disk.
  const auto save_large = saving({{"x", tensor(Floats(1000))}});
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{.rlim_cur = 1000, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  expect_refusal(save_large, path, "cannot write");
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(read(path), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(Safetensors, SavingKeepsLinksAndPermissions) {
  const fs::path target = write("target", "old");
  fs::permissions(target, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(target, folder_ / "link");
  io::save_safetensors(folder_ / "link", {{"x", tensor(7)}});
  EXPECT_TRUE(fs::is_symlink(folder_ / "link"));
  EXPECT_EQ(io::load_safetensors(target).at("x").item<int>(), 7);
  EXPECT_EQ(fs::status(target).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

}  // namespace
}  // namespace weft
