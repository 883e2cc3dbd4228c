// A safetensors file is a 64-bit length, a JSON header of that length, and the tensors' bytes with
// no gaps. The header maps each name to a dtype, a shape and a range of those bytes.
#include "frontend/io/safetensors.h"

#include <weft/io.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "frontend/io/elements.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/file_kind.h"

namespace weft::io {
namespace {

using Json = nlohmann::json;

// The limit of the format's reference implementation.
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
constexpr std::uint64_t kLengthBytes = sizeof(std::uint64_t);
constexpr const char* kMetadataKey = "__metadata__";

using DTypeName = std::pair<DType, std::string_view>;
constexpr std::array<DTypeName, 10> kDTypeNames = {{
    {DType::Bool, "BOOL"},
    {DType::UInt8, "U8"},
    {DType::Int8, "I8"},
    {DType::Int16, "I16"},
    {DType::Int32, "I32"},
    {DType::Int64, "I64"},
    {DType::Float16, "F16"},
    {DType::BFloat16, "BF16"},
    {DType::Float32, "F32"},
    {DType::Float64, "F64"},
}};

struct Entry {
  std::string name;
  DType dtype = DType::Float32;
  Shape shape;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::string foreign_dtype = {};
};

struct Header {
  // In the order of their bytes.
  std::vector<Entry> entries;
  Metadata metadata;
  std::uint64_t data_offset = 0;
};

std::vector<std::uint64_t> parse_counts(const std::string& name, const Json& entry,
                                        const char* field) {
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(),
                   [](const Json& count) { return count.is_number_unsigned(); })) {
    fail("tensor '{}' needs a list of non-negative integers as its {}", name, field);
  }
  return list->get<std::vector<std::uint64_t>>();
}

Entry parse_entry(const std::string& name, const Json& json) {
  Entry entry{.name = name};
  const auto dtype = json.find("dtype");
  const std::string spelled =
      dtype != json.end() && dtype->is_string() ? dtype->get<std::string>() : "";
  if (spelled.empty()) fail("tensor '{}' has no dtype", name);
  const auto* known = std::ranges::find(kDTypeNames, spelled, &DTypeName::second);
  if (known == kDTypeNames.end()) {
    entry.foreign_dtype = spelled;
  } else {
    entry.dtype = known->first;
  }
  entry.shape = checked_shape(format_text("tensor '{}'", name), parse_counts(name, json, "shape"),
                              entry.dtype);
  const std::vector<std::uint64_t> range = parse_counts(name, json, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) fail("tensor '{}' has bad data_offsets", name);
  entry.begin = range[0];
  entry.end = range[1];
  const std::uint64_t bytes = entry.shape.numel() * element_size(entry.dtype);
  if (entry.foreign_dtype.empty() && entry.end - entry.begin != bytes) {
    fail("tensor '{}' has {} bytes, but {}{} takes {}", name, entry.end - entry.begin, entry.dtype,
         entry.shape, bytes);
  }
  return entry;
}

Metadata parse_metadata(const Json& json) {
  if (json.is_null()) return {};
  if (!json.is_object() ||
      !std::all_of(json.begin(), json.end(), [](const Json& value) { return value.is_string(); })) {
    fail("{} is not a map of strings", kMetadataKey);
  }
  return json.get<Metadata>();
}

void check_coverage(const std::vector<Entry>& entries, std::uint64_t data_bytes) {
  std::uint64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      fail("tensor '{}' {}", entry.name,
           entry.begin < covered ? "overlaps another" : "comes after unused bytes");
    }
    covered = entry.end;
  }
  if (covered != data_bytes) {
    const bool is_cut = covered > data_bytes;
    fail("the file {}: it has {} bytes of data, and its header lists {}; {}",
         is_cut ? "is truncated" : "is too long", data_bytes, covered, kFetchAgain);
  }
}

// The parser's memory grows with the depth, which is 3 in a real header.
bool nests_too_deeply(std::string_view text) {
  constexpr int kMaxDepth = 64;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size() && depth <= kMaxDepth; ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (!in_string) depth += int{c == '[' || c == '{'} - int{c == ']' || c == '}'};
  }
  return depth > kMaxDepth;
}

Header read_header(const Source& file, const Selection& selection = {}) {
  const std::string start = file.start(kTellingBytes);
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), std::min(start.size(), kLengthBytes));
  if (start.size() < kLengthBytes || length == 0 || length > kMaxHeaderBytes) {
    refuse_other_kind(start, "a safetensors file");
  }
  if (length > kMaxHeaderBytes) {
    fail("it is not a safetensors file: its header would take {} bytes, and the limit is {}",
         length, kMaxHeaderBytes);
  }
  if (kLengthBytes + length > file.size) {
    fail("the file is truncated, within its header; {}", kFetchAgain);
  }
  std::string text(length, '\0');
  file.read(kLengthBytes, text.data(), length);
  if (nests_too_deeply(text)) fail("its header nests too deeply");
  const Json json = Json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) fail("its header is not a valid JSON object");

  Header header{.data_offset = kLengthBytes + length};
  if (json.contains(kMetadataKey)) header.metadata = parse_metadata(json[kMetadataKey]);
  if (selection.check) selection.check(header.metadata);
  for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
    if (name != kMetadataKey) header.entries.push_back(parse_entry(name, value));
  }
  std::ranges::sort(header.entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  check_coverage(header.entries, file.size - header.data_offset);
  return header;
}

// Wide types go first, which keeps every tensor aligned for readers that map the file.
std::vector<Entry> lay_out(const StateDict& tensors) {
  std::vector<Entry> entries;
  for (const auto& [name, tensor] : tensors) {
    if (name == kMetadataKey) fail("a tensor cannot be named {}", name);
    if (!tensor.defined()) fail("tensor '{}' is undefined", name);
    check_rank(format_text("tensor '{}'", name), tensor.shape().size());
    entries.push_back({.name = name, .dtype = tensor.dtype(), .shape = tensor.shape()});
  }
  std::ranges::stable_sort(entries, std::greater(),
                           [](const Entry& entry) { return element_size(entry.dtype); });
  std::uint64_t offset = 0;
  for (Entry& entry : entries) {
    entry.begin = offset;
    offset += entry.shape.numel() * element_size(entry.dtype);
    entry.end = offset;
  }
  return entries;
}

std::string header_text(const std::vector<Entry>& entries, const Metadata& metadata) {
  Json json = Json::object();
  if (!metadata.empty()) json[kMetadataKey] = metadata;
  for (const Entry& entry : entries) {
    Json& fields = json[entry.name];
    fields["dtype"] = std::ranges::find(kDTypeNames, entry.dtype, &DTypeName::first)->second;
    fields["shape"] = entry.shape.to_vector();
    fields["data_offsets"] = std::vector{entry.begin, entry.end};
  }
  std::string text;
  try {
    text = json.dump();
  } catch (const Json::type_error&) {
    fail("names and metadata must be valid UTF-8");
  }
  text.resize((text.size() + 7) / 8 * 8, ' ');
  if (text.size() > kMaxHeaderBytes) fail("the header would pass {} bytes", kMaxHeaderBytes);
  return text;
}

}  // namespace

std::map<std::string, StoredArray> list_safetensors(const Source& source,
                                                    const Selection& selection) {
  const Header header = read_header(source, selection);
  std::map<std::string, StoredArray> arrays;
  for (const Entry& entry : header.entries) {
    if (selection.wants && !selection.wants(entry.name)) continue;
    arrays[entry.name] = {.offset = header.data_offset + entry.begin,
                          .dtype = entry.dtype,
                          .shape = entry.shape,
                          .foreign_dtype = entry.foreign_dtype};
  }
  return arrays;
}

StateDict read_safetensors(const Source& source, Device device, const Selection& selection) {
  StateDict tensors;
  for (const auto& [name, array] : list_safetensors(source, selection)) {
    tensors[name] = read_array(format_text("tensor '{}'", name), source, array, device);
  }
  return tensors;
}

void write_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                       const Metadata& metadata) {
  const std::vector<Entry> entries = lay_out(tensors);
  const std::string header = header_text(entries, metadata);
  const std::uint64_t length = header.size();
  ReplacementFile file(path);
  file.append(&length, kLengthBytes);
  file.append(header.data(), header.size());
  for (const Entry& entry : entries) append_elements(file, tensors.at(entry.name));
  file.commit();
}

StateDict load_safetensors(const std::filesystem::path& path, const LoadOptions& options) {
  return naming_errors("load_safetensors", path,
                       [&] { return read_safetensors(Source::file(path), options.device); });
}

Metadata load_safetensors_metadata(const std::filesystem::path& path) {
  return naming_errors("load_safetensors_metadata", path,
                       [&] { return read_header(Source::file(path)).metadata; });
}

void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const SaveOptions& options) {
  naming_errors("save_safetensors", path,
                [&] { write_safetensors(path, tensors, options.metadata); });
}

}  // namespace weft::io
