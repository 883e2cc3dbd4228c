// IDX files: two zero bytes, a type, a rank, the sizes in 32 bits and the elements, all big-endian.
#include "frontend/data/idx.h"

#include <weft/data/image_datasets.h>
#include <weft/from_host.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/file_kind.h"
#include "runtime/types/sizes.h"

namespace weft::data {
namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<std::uint8_t>;

// A file's bytes, after gunzip if it is gzipped.
class Unzipper {
 public:
  explicit Unzipper(const fs::path& path) : file_(nullptr, gzclose) {
    file_.reset(gzopen(path.c_str(), "rbe"));
    if (!file_) fail("cannot open the file");
  }

  // Fewer only at the end. Memory grows with what is there, whatever a header claims.
  Bytes read_up_to(std::size_t count) {
    constexpr std::size_t kPiece = std::size_t{1} << 20;
    Bytes bytes;
    for (bool ended = false; !ended && bytes.size() < count;) {
      const std::size_t done = bytes.size();
      const auto wanted = static_cast<unsigned>(std::min(kPiece, count - done));
      bytes.resize(done + wanted);
      const int got = gzread(file_.get(), &bytes[done], wanted);
      int status = Z_OK;
      gzerror(file_.get(), &status);
      if (status == Z_BUF_ERROR) fail("the file is truncated");
      if (status != Z_OK) fail("cannot unzip the file: {}", zError(status));
      bytes.resize(done + got);
      ended = std::cmp_less(got, wanted);
    }
    return bytes;
  }

  Bytes read(std::size_t count) {
    Bytes bytes = read_up_to(count);
    if (bytes.size() < count) fail("the file is truncated");
    return bytes;
  }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

DType dtype_of(std::uint8_t code) {
  switch (code) {
    case 0x08: return DType::UInt8;
    case 0x09: return DType::Int8;
    case 0x0B: return DType::Int16;
    case 0x0C: return DType::Int32;
    case 0x0D: return DType::Float32;
    case 0x0E: return DType::Float64;
    default: fail("it is not an IDX file");
  }
}

}  // namespace

IdxArray parse_idx(const fs::path& path) {
  // This comes before zlib, which would wait on a pipe and give no reason for a failure.
  const std::string start = InputFile(path).read_start(kTellingBytes);
  const bool is_plain = start.size() > 2 && start[0] == 0 && start[1] == 0 && start[2] != 0;
  if (!is_plain && !start.starts_with("\x1F\x8B")) refuse_other_kind(start, "an IDX file");

  Unzipper file(path);
  const Bytes magic = file.read(4);
  if (magic[0] != 0 || magic[1] != 0) fail("it is not an IDX file");
  ir::TensorType type{.dtype = dtype_of(magic[2])};
  for (int dim = 0; dim < magic[3]; ++dim) {
    std::int64_t size = 0;
    for (const std::uint8_t byte : file.read(4)) size = size << 8 | byte;
    type.shape.push_back(size);
  }
  if (const auto fault = fault_in_sizes(type.shape, type.dtype)) fail("{}", *fault);
  Bytes elements = file.read(type.bytes());
  // Reading past the end also checks gzip's checksum.
  if (!file.read_up_to(1).empty()) fail("it has more bytes than its header, {}, says", type);

  const auto size = static_cast<std::ptrdiff_t>(element_size(type.dtype));
  if (std::endian::native == std::endian::little && size > 1) {
    for (auto at = elements.begin(); at != elements.end(); at += size) std::reverse(at, at + size);
  }
  return {std::move(type), std::move(elements)};
}

Tensor read_idx(const fs::path& path) {
  return naming_errors("read_idx", path, [&] {
    const auto [type, elements] = parse_idx(path);
    return from_host(elements.data(), type.shape, type.dtype);
  });
}

}  // namespace weft::data
