#include "frontend/io/npy.h"

#include <weft/weft.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tests/frontend/io/files.h"
#include "tests/support/errors.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Npy = FileTest;
using Ints = std::vector<int>;

void try_npy(const fs::path& path) { io::load_npy(path); }

std::string npy_file_of(const std::string& header, const std::string& data, char version = 1) {
  const auto length = static_cast<std::uint32_t>(header.size());
  return "\x93NUMPY"s + version + '\0' +
         std::string(reinterpret_cast<const char*>(&length), version == 1 ? 2 : 4) + header + data;
}

std::string header_of(const std::string& descr, const std::string& shape,
                      const std::string& fortran_order = "False") {
  return "{'descr': " + descr + ", 'fortran_order': " + fortran_order + ", 'shape': " + shape +
         ", }";
}

Tensor parse(const std::string& bytes) {
  return io::read_npy(
      io::Source::memory({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()}));
}

TEST_F(Npy, WritesTheFormatByteForByte) {
  io::save_npy(folder_ / "a", tensor({1, 258}, {.dtype = DType::Int16}));
  std::string header = header_of("'<i2'", "(2,)");
  header.resize(117, ' ');
  EXPECT_EQ(read(folder_ / "a"), npy_file_of(header + '\n', "\1\0\2\1"s));
}

TEST_F(Npy, KeepsEveryDTypeAndShape) {
  std::vector<Tensor> saved = {tensor(3.5), from_host(nullptr, {2, 0, 3}, DType::Float32)};
  for (const DType dtype : {DType::Bool, DType::UInt8, DType::Int8, DType::Int16, DType::Int32,
                            DType::Int64, DType::Float16, DType::Float32, DType::Float64}) {
    saved.push_back(tensor({{0, 1, 100}, {7, 0, 2}}, {.dtype = dtype}));
  }
  saved.push_back(saved.back().t());
  saved.push_back(tensor({1, 2}).expand({3, 2}));
  for (const Tensor& each : saved) {
    io::save_npy(folder_ / "a", each);
    const Tensor loaded = io::load_npy(folder_ / "a");
    EXPECT_EQ(loaded.dtype(), each.dtype());
    EXPECT_EQ(loaded.shape(), each.shape());
    EXPECT_EQ(loaded.to_vector<double>(), each.to_vector<double>());
  }
}

TEST_F(Npy, ReadsEveryVersionAndOrder) {
  for (const char version : {1, 2, 3}) {
    const Tensor x = parse(
        npy_file_of(header_of("'>i2'", "(2, 3)", "True"), "\0\1\0\2\0\3\0\4\0\5\1\0"s, version));
    EXPECT_EQ(x.to_vector<int>(), (Ints{1, 3, 5, 2, 4, 256}));
    EXPECT_EQ((x + 1).view({6}).to_vector<int>(), (Ints{2, 4, 6, 3, 5, 257}));
  }
  // As Python 2 and other libraries write it.
  const std::string header = R"({"shape":(1L,2L),"fortran_order":False,"descr":"u1"})";
  EXPECT_EQ(parse(npy_file_of(header, "\7\10")).to_vector<int>(), (Ints{7, 8}));
}

TEST_F(Npy, RefusesEveryTruncation) {
  io::save_npy(folder_ / "whole", tensor({1.F, 2.F}));
  const std::string whole = read(folder_ / "whole");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    expect_refusal(try_npy, write("cut", whole.substr(0, size)), "truncated");
    EXPECT_ERROR(parse(whole.substr(0, size)), "truncated");
  }
}

TEST_F(Npy, RefusesWhatItCannotRead) {
  std::string many = "(";
  for (int i = 0; i < 65; ++i) many += "1,";
  const std::pair<std::string, std::string> cases[] = {
      {header_of("'|O'", "(1,)"), "pickled"},
      {header_of("[('a', '<f4')]", "(1,)"), "structured"},
      {header_of("'<c8'", "(1,)"), "unsupported dtype \"<c8\""},
      {header_of("'<u4'", "(1,)"), "unsupported dtype \"<u4\""},
      {header_of("'<f4'", "(-1,)"), "non-negative integers"},
      {header_of("'<f4'", "(2,)"), "truncated"},
      {header_of("'<f4'", "(1000000000000,)"), "truncated"},
      {header_of("'<f4'", "(4294967296, 4294967296)"), "too large"},
      {header_of("'<f4'", "(0, 99999999999999999999)"), "too large"},
      {header_of("'<f4'", many + ")"), "65 dimensions"},
      {header_of("'<i2'", "(1,)"), "too long"},
      {header_of("'|b1'", "(4,)"), "neither 0 nor 1"},
      {header_of("'<f4'", "(1,)", "0"), "damaged"},
      {header_of("'<f4'", "(1,)") + "x", "damaged"},
      {header_of("'<f4'", "(1,), 'shape': ()"), "'shape' twice"},
      {"{'descr': '<f4', 'shape': (1,)}", "no 'fortran_order'"},
      {"{'descr", "damaged"},
  };
  for (const auto& [header, cause] : cases) {
    expect_refusal(try_npy, write("a", npy_file_of(header, "1234")), cause);
  }
  expect_refusal(try_npy, write("a", npy_file_of("{}", "", 4)), "version 4.0");
  expect_refusal(try_npy, write("a", "\x93NUMPY\2\0\xff\xff\xff\xff"s), "the limit is");
  expect_refusal(try_npy, write("a", "PK\3\4...."), ".npz");
  expect_refusal(try_npy, write("a", "1,2,3\n"), "not a .npy file");

  const auto save = [](const fs::path& path) {
    io::save_npy(path, tensor(1, {.dtype = DType::BFloat16}));
  };
  expect_refusal(save, write("a", "old"), "NumPy has no bfloat16");
  EXPECT_EQ(read(folder_ / "a"), "old");
}

}  // namespace
}  // namespace weft
