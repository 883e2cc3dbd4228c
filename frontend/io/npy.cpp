// A .npy file is a magic string, a version, the length of a header, the header, and the elements.
// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "frontend/io/npy.h"

#include <weft/io.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/io/elements.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/file_kind.h"

namespace weft::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
// Only a structured dtype needs a header of more than 2 KB.
constexpr std::uint32_t kMaxNpyHeaderBytes = 1 << 20;
constexpr std::size_t kDataAlignment = 64;

using TypeCode = std::pair<DType, std::string_view>;
constexpr std::array<TypeCode, 9> kTypeCodes = {{
    {DType::Bool, "b1"},
    {DType::UInt8, "u1"},
    {DType::Int8, "i1"},
    {DType::Int16, "i2"},
    {DType::Int32, "i4"},
    {DType::Int64, "i8"},
    {DType::Float16, "f2"},
    {DType::Float32, "f4"},
    {DType::Float64, "f8"},
}};

class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  StoredArray parse() && {
    std::set<std::string_view> keys;
    std::vector<std::uint64_t> sizes;
    list("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        descr();
      } else if (key == "fortran_order") {
        array_.column_major = take("True");
        if (!array_.column_major) expect("False");
      } else if (key == "shape") {
        list("(", ")", [&] { sizes.push_back(size()); });
      } else {
        fail("its header has an unknown key");
      }
      if (!keys.insert(key).second) fail("its header has '{}' twice", key);
    });
    skip_space();
    if (!rest_.empty()) fail("its header is damaged: it goes on after the closing brace");
    for (const char* key : {"descr", "fortran_order", "shape"}) {
      if (!keys.contains(key)) fail("its header has no '{}'", key);
    }
    array_.shape = checked_shape("the array", sizes, array_.dtype);
    return std::move(array_);
  }

 private:
  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_space();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail("its header is damaged: expected '{}'", token);
  }

  template <typename Item>
  void list(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view string() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) {
      fail("its header is damaged: expected a string");
    }
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  std::uint64_t size() {
    skip_space();
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error == std::errc::result_out_of_range) fail("the array has a shape that is too large");
    if (error != std::errc()) fail("its shape is not a tuple of non-negative integers");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2 wrote long integers so.
    return value;
  }

  // Passes the rest of a structured dtype's list of fields.
  void skip_fields() {
    for (int depth = 1; depth > 0;) {
      rest_.remove_prefix(std::min(rest_.find_first_of("[]'\""), rest_.size()));
      if (take("[")) {
        ++depth;
      } else if (take("]")) {
        --depth;
      } else {
        string();
      }
    }
  }

  void descr() {
    if (take("[")) {
      skip_fields();
      array_.foreign_dtype = "structured";
      return;
    }
    const std::string_view text = string();
    const bool has_order = text.find_first_of("<>|=") == 0;
    const std::string_view code = text.substr(has_order ? 1 : 0);
    const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::second);
    if (known == kTypeCodes.end()) {
      array_.foreign_dtype =
          code.starts_with('O') ? "object (pickled)" : format_text("{:?}", text.substr(0, 32));
      return;
    }
    array_.dtype = known->first;
    array_.big_endian = text.starts_with('>');
  }

  std::string_view rest_;
  StoredArray array_;
};

std::string read_text(const Source& source, std::uint64_t offset, std::size_t count) {
  std::string text(count, '\0');
  source.read(offset, text.data(), count);
  return text;
}

// All that comes before the elements, in version 1.0, which has room for any supported array.
std::string preamble(const Tensor& tensor) {
  const auto* known = std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::first);
  if (known == kTypeCodes.end()) {
    fail("NumPy has no {}; convert the tensor to float32, or use safetensors", tensor.dtype());
  }
  check_rank("the tensor", tensor.shape().size());
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) {
    sizes += format_text("{}{}", sizes.empty() ? "" : ", ", size);
  }
  std::string header = format_text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   element_size(tensor.dtype()) == 1 ? '|' : '<', known->second,
                                   sizes, tensor.dim() == 1 ? "," : "");
  const std::size_t unpadded = kMagic.size() + 4 + header.size() + 1;
  header.append(kDataAlignment - unpadded % kDataAlignment, ' ').push_back('\n');
  const auto byte = [](std::size_t value) { return static_cast<char>(value & 0xff); };
  return std::string(kMagic) + byte(1) + byte(0) + byte(header.size()) + byte(header.size() >> 8) +
         header;
}

}  // namespace

StoredArray find_npy_array(const Source& source) {
  const std::string start = source.start(kTellingBytes);
  if (start.empty() || !kMagic.starts_with(start.substr(0, kMagic.size()))) {
    refuse_other_kind(start, "a .npy file");
    fail("it is not a .npy file");
  }
  std::array<std::uint8_t, 2> version{};
  source.read(kMagic.size(), version.data(), version.size());
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    fail("it has version {}.{} of the format, and only 1.0 to 3.0 are known", version[0],
         version[1]);
  }
  const std::size_t length_offset = kMagic.size() + version.size();
  const std::size_t length_bytes = version[0] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  source.read(length_offset, &length, length_bytes);
  if (length > kMaxNpyHeaderBytes) {
    fail("its header would take {} bytes, and the limit is {}", length, kMaxNpyHeaderBytes);
  }
  const std::string header = read_text(source, length_offset + length_bytes, length);
  StoredArray array = HeaderParser(header).parse();
  array.offset = length_offset + length_bytes + length;
  if (!array.foreign_dtype.empty()) return array;

  const std::uint64_t wanted = array.shape.numel() * element_size(array.dtype);
  if (const std::uint64_t left = source.size - array.offset; left != wanted) {
    fail("the file {}: it has {} bytes of data, and {}{} takes {}; {}",
         left < wanted ? "is truncated" : "is too long", left, array.dtype, array.shape, wanted,
         kFetchAgain);
  }
  return array;
}

Tensor read_npy(const Source& source, Device device) {
  return read_array("the array", source, find_npy_array(source), device);
}

Tensor load_npy(const std::filesystem::path& path, const LoadOptions& options) {
  return naming_errors("load_npy", path,
                       [&] { return read_npy(Source::file(path), options.device); });
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  naming_errors("save_npy", path, [&] {
    if (!tensor.defined()) fail("the tensor is undefined");
    const std::string text = preamble(tensor);
    ReplacementFile file(path);
    file.append(text.data(), text.size());
    append_elements(file, tensor);
    file.commit();
  });
}

}  // namespace weft::io
