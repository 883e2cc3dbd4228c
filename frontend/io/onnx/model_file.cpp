#include "frontend/io/onnx/model_file.h"

#include <algorithm>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <utility>

#include "frontend/io/named_files.h"
#include "frontend/io/onnx/codec.h"
#include "frontend/io/onnx/tensor_data.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace weft::io::onnx {
namespace {

namespace fs = std::filesystem;

// Smaller tensors stay in the model, since shape inference reads shapes and axes from them.
constexpr std::size_t kMinExternalBytes = 1024;
constexpr std::uint64_t kExternalAlignment = 64;

using TensorVisitor = std::function<void(TensorData&)>;

void for_each_tensor(Graph& graph, const TensorVisitor& visit);

void for_each_tensor(Attributes& attributes, const TensorVisitor& visit) {
  for (auto& [name, attribute] : attributes) {
    if (auto* tensor = std::get_if<TensorData>(&attribute)) visit(*tensor);
    if (auto* graph = std::get_if<std::shared_ptr<Graph>>(&attribute)) {
      for_each_tensor(**graph, visit);
    }
  }
}

void for_each_tensor(Graph& graph, const TensorVisitor& visit) {
  std::ranges::for_each(graph.initializers, visit);
  for (Node& node : graph.nodes) for_each_tensor(node.attributes, visit);
}

void for_each_tensor(Model& model, const TensorVisitor& visit) {
  for_each_tensor(model.graph, visit);
  for (Function& function : model.functions) {
    for_each_tensor(function.attributes, visit);
    for (Node& node : function.nodes) for_each_tensor(node.attributes, visit);
  }
}

// The files that hold a model's external data.
class DataFiles {
 public:
  explicit DataFiles(fs::path model) : model_(std::move(model)) {}

  void locate(TensorData& tensor) {
    const ExternalData where = *std::exchange(tensor.external, std::nullopt);
    const std::string what = format_text("tensor '{}' in '{}'", tensor.name, where.location);
    naming_errors(what, {}, [&] {
      const fs::path path = file_named_by(model_, where.location);
      const std::uint64_t size = InputFile(path).size();
      const std::uint64_t rest = size - std::min(where.offset, size);
      const std::uint64_t length = where.length.value_or(byte_count(tensor).value_or(rest));
      if (where.offset > size || length > rest) fail("the file is truncated");
      // Otherwise a small model could claim the same bytes until the memory is full.
      if ((claimed_[path] += length) / kMaxReuse > size) fail("too many tensors claim its bytes");
      // A model may have a file for each tensor, which are more than a process may hold open.
      const auto read = [path](std::uint64_t offset, void* out, std::size_t count) {
        InputFile(path).read(offset, out, count);
      };
      tensor.stored = {{size, read}, where.offset, length};
    });
  }

 private:
  // Tied weights may share their bytes.
  static constexpr std::uint64_t kMaxReuse = 4;

  fs::path model_;
  std::map<fs::path, std::uint64_t> claimed_;
};

template <typename Call>
auto with_codec(const Call& call) {
  const Codec& library = codec();
  try {
    return call(library);
  } catch (const std::bad_alloc&) {
    throw OutOfMemoryError("there is not enough memory for the model");
  } catch (const std::exception& error) {
    fail("{}", error.what());
  }
}

void move_to_file(std::vector<TensorData>& tensors, const std::string& location,
                  ReplacementFile& file) {
  const std::string padding(kExternalAlignment, '\0');
  std::uint64_t offset = 0;
  for (TensorData& tensor : tensors) {
    if (tensor.bytes.size() < kMinExternalBytes) continue;
    const std::string bytes = std::exchange(tensor.bytes, {});
    const std::uint64_t gap = -bytes.size() % kExternalAlignment;
    tensor.external = {.location = location, .offset = offset, .length = bytes.size()};
    file.append(bytes.data(), bytes.size());
    file.append(padding.data(), gap);
    offset += bytes.size() + gap;
  }
}

// `files` is null if external data is to be left alone.
Model read_from(const Source& file, DataFiles* files, bool lazily) {
  Model model = with_codec([&](const Codec& library) { return library.parse(file); });
  for_each_tensor(model, [&](TensorData& tensor) {
    if (tensor.external && files == nullptr) return;
    if (tensor.external) files->locate(tensor);
    check_byte_count(tensor);
    if (!tensor.stored || (lazily && tensor.stored->length >= kMinStoredBytes)) return;
    const StoredBytes stored = *std::exchange(tensor.stored, std::nullopt);
    tensor.bytes.resize(stored.length);
    stored.file.read(stored.offset, tensor.bytes.data(), stored.length);
  });
  return model;
}

}  // namespace

Model parse_model(std::string_view bytes) {
  const auto* start = reinterpret_cast<const std::uint8_t*>(bytes.data());
  return read_from(Source::memory({start, bytes.size()}), nullptr, false);
}

Model read_model(const fs::path& path, const ReadOptions& options) {
  const Source file = Source::file(path);
  if (!options.external_data) return read_from(file, nullptr, options.lazily);
  DataFiles files(path);
  return read_from(file, &files, options.lazily);
}

void write_model(const fs::path& path, Model model, const WriteOptions& options) {
  std::uint64_t total = 0;
  for (const TensorData& tensor : model.graph.initializers) total += tensor.bytes.size();
  std::optional<ReplacementFile> data;
  if (total > options.max_inline_bytes) {
    const fs::path data_path = path.string() + ".data";
    move_to_file(model.graph.initializers, data_path.filename(), data.emplace(data_path));
  }
  const std::string bytes = with_codec(
      [&](const Codec& library) { return library.serialize(std::move(model), options.check); });
  // Both are whole on the disk before either takes an old one's place.
  ReplacementFile file(path);
  file.append(bytes.data(), bytes.size());
  if (data) data->commit();
  file.commit();
}

}  // namespace weft::io::onnx
