// In the pickle, a tensor is a call such as _rebuild_tensor_v2(storage, offset, sizes, strides,
// ...), and a storage is the persistent id ("storage", class, key, device, count). The key leads to
// its bytes, which lie outside the pickle.
#include "frontend/io/weight_files/torch_file.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/io/weight_files/pickle.h"
#include "runtime/base/check.h"
#include "runtime/base/file_kind.h"
#include "runtime/base/log.h"
#include "runtime/base/wording.h"

namespace weft::io {
namespace {

using Pickled = PickledObject::Kind;

struct TorchType {
  std::string_view storage;
  std::string_view name;
  // For a type that Weft lacks, this only gives the width.
  DType dtype;
  bool is_foreign = false;
};

constexpr std::array<TorchType, 15> kTorchTypes = {{
    {"torch.BoolStorage", "bool", DType::Bool},
    {"torch.ByteStorage", "uint8", DType::UInt8},
    {"torch.storage.UntypedStorage", "uint8", DType::UInt8},
    {"torch.CharStorage", "int8", DType::Int8},
    {"torch.ShortStorage", "int16", DType::Int16},
    {"torch.IntStorage", "int32", DType::Int32},
    {"torch.LongStorage", "int64", DType::Int64},
    {"torch.HalfStorage", "float16", DType::Float16},
    {"torch.BFloat16Storage", "bfloat16", DType::BFloat16},
    {"torch.FloatStorage", "float32", DType::Float32},
    {"torch.DoubleStorage", "float64", DType::Float64},
    {"torch.ComplexFloatStorage", "complex64", DType::Int64, true},
    {"torch.QInt8Storage", "qint8", DType::Int8, true},
    {"torch.QUInt8Storage", "quint8", DType::Int8, true},
    {"torch.QInt32Storage", "qint32", DType::Int32, true},
}};

// Null if there is none.
const TorchType* torch_type(std::string_view TorchType::* field, std::string_view value) {
  const auto* found = std::ranges::find(kTorchTypes, value, field);
  return found == kTorchTypes.end() ? nullptr : found;
}

const PickledObject& pickled_item(const PickledObject& sequence, std::size_t index, Pickled kind) {
  if (sequence.kind != Pickled::Sequence || index >= sequence.items.size() ||
      sequence.items[index]->kind != kind) {
    fail("its pickle is damaged: a tensor or a storage is not as PyTorch describes one");
  }
  return *sequence.items[index];
}

std::uint64_t pickled_count(const PickledObject& sequence, std::size_t index) {
  const std::int64_t count = pickled_item(sequence, index, Pickled::Integer).integer;
  if (count < 0) fail("its pickle is damaged: a size, a stride or an offset is {}", count);
  return count;
}

std::vector<std::uint64_t> pickled_counts(std::string_view what, const PickledObject& sequence) {
  check_rank(what, sequence.items.size());
  std::vector<std::uint64_t> counts(sequence.items.size());
  for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = pickled_count(sequence, i);
  return counts;
}

std::string storage_class(const PickledObject& id) {
  return pickled_item(id, 1, Pickled::Global).global_name();
}

std::string storage_key(const PickledObject& id) {
  constexpr std::size_t kLongest = 256;
  return std::string(pickled_item(id, 2, Pickled::Text).text.substr(0, kLongest));
}

using TorchStorages = std::map<std::string, std::shared_ptr<const Source>>;

// Walks a pickle's containers, in bounded time and memory whatever they share.
class TensorFinder {
 public:
  TensorFinder(const TorchStorages& storages, bool big_endian)
      : storages_(storages), big_endian_(big_endian) {}

  StoredTensors find(const PickledObject& root) && {
    visit(root);
    if (skipped_.empty()) return std::move(tensors_);
    const std::string names = some_of(std::vector(skipped_.begin(), skipped_.end()));
    if (tensors_.empty()) {
      fail(
          "it has no plain tensors, but objects made by {}, which is never run; in Python, save "
          "the model's state_dict()",
          names);
    }
    log_warning(format_text("a PyTorch file's objects that are made by {} were left out", names));
    return std::move(tensors_);
  }

 private:
  static constexpr std::size_t kMaxDepth = 64;
  static constexpr std::size_t kMaxVisits = 8'000'000;
  static constexpr std::size_t kMaxTensors = 100'000;
  static constexpr std::size_t kMaxNameBytes = 1024;
  static constexpr std::size_t kMaxSkippedNames = 16;

  void visit(const PickledObject& object) {
    if (++visits_ > kMaxVisits) fail("it is too large: it has over {} entries", kMaxVisits);
    if (object.kind == Pickled::Call) {
      visit_call(*object.items[0], *object.items[1]);
    } else if (object.kind == Pickled::Sequence) {
      for (std::size_t i = 0; i < object.items.size(); ++i) {
        const PickledObject key{.kind = Pickled::Integer, .integer = static_cast<std::int64_t>(i)};
        descend(object, &key, *object.items[i]);
      }
    } else if (object.kind == Pickled::Dict) {
      for (std::size_t i = 0; i < object.items.size(); i += 2) {
        descend(object, object.items[i], *object.items[i + 1]);
      }
    }
  }

  // A wrapper, such as a Parameter, gives what it holds no key.
  void descend(const PickledObject& parent, const PickledObject* key, const PickledObject& child) {
    path_.push_back({&parent, key});
    if (path_.size() > kMaxDepth) {
      const bool is_cycle = std::ranges::count(path_, &parent, &Step::parent) > 1;
      fail("it {}", is_cycle ? "is cyclic: a container holds itself" : "nests too deeply");
    }
    visit(child);
    path_.pop_back();
  }

  void visit_call(const PickledObject& function, const PickledObject& arguments) {
    const std::string called = function.global_name();
    if (called == "torch._utils._rebuild_parameter" ||
        called == "torch._utils._rebuild_parameter_with_state") {
      descend(arguments, nullptr, pickled_item(arguments, 0, Pickled::Call));
    } else if (called == "torch._tensor._rebuild_from_type_v2") {
      pickled_item(arguments, 2, Pickled::Sequence);
      const PickledObject inner{.kind = Pickled::Call,
                                .items = {arguments.items[0], arguments.items[2]}};
      descend(arguments, nullptr, inner);
    } else if (called.starts_with("torch._utils._rebuild_tensor") ||
               called == "torch._utils._rebuild_qtensor") {
      add_tensor(arguments, /*names_dtype=*/called.ends_with("_v3"));
    } else if (skipped_.size() < kMaxSkippedNames) {
      skipped_.insert(called.empty() ? "another object" : format_text("{:?}", called));
    }
  }

  std::string name() const {
    std::string result;
    for (const auto& [parent, key] : path_) {
      if (key == nullptr) continue;
      if (key->kind != Pickled::Text && key->kind != Pickled::Integer) {
        fail("a tensor lies under a key that is neither a string nor an integer");
      }
      if (!result.empty()) result += '.';
      result += key->kind == Pickled::Text ? key->text : std::to_string(key->integer);
      if (result.size() > kMaxNameBytes) fail("a tensor's name has over {} bytes", kMaxNameBytes);
    }
    return result;
  }

  // PyTorch marks a view that stands for the negatives of its elements.
  static bool is_negated(const PickledObject& arguments) {
    const PickledObject& marks = *arguments.items.back();
    return marks.kind == Pickled::Dict && marks.items.size() <= 4 &&
           std::ranges::any_of(marks.items, [](const auto* item) { return item->text == "neg"; });
  }

  void add_tensor(const PickledObject& arguments, bool names_dtype) {
    const std::string key = name();
    const std::string what = format_text("tensor '{}'", key);
    const PickledObject& id = *pickled_item(arguments, 0, Pickled::PersistentId).items[0];
    const auto storage = storages_.find(storage_key(id));
    if (storage == storages_.end()) fail("the storage of {} is missing", what);

    std::string spelled = storage_class(id);
    const TorchType* type = torch_type(&TorchType::storage, spelled);
    if (names_dtype) {
      spelled = pickled_item(arguments, 6, Pickled::Global).global_name();
      type = torch_type(&TorchType::name, spelled.substr(spelled.find('.') + 1));
    }
    StoredArray array{.big_endian = big_endian_};
    if (type == nullptr || type->is_foreign) {
      array.foreign_dtype = type == nullptr ? spelled : type->name;
    } else if (is_negated(arguments)) {
      array.foreign_dtype = format_text("{} (lazily negated)", type->name);
    } else {
      array.dtype = type->dtype;
    }
    array.shape = checked_shape(
        what, pickled_counts(what, pickled_item(arguments, 2, Pickled::Sequence)), array.dtype);
    if (array.foreign_dtype.empty() && array.shape.numel() != 0) {
      place(what, arguments, storage->second->size, array);
    }
    if (tensors_.size() == kMaxTensors)
      fail("it is too large: it has over {} tensors", kMaxTensors);
    if (!tensors_.try_emplace(key, storage->second, std::move(array)).second) {
      fail("two tensors would be named '{}'", key);
    }
  }

  static void place(std::string_view what, const PickledObject& arguments,
                    std::uint64_t storage_bytes, StoredArray& array) {
    array.strides = pickled_counts(what, pickled_item(arguments, 3, Pickled::Sequence));
    if (array.strides.size() != array.shape.size()) {
      fail("{} has the shape {}, but the strides {}", what, array.shape, array.strides);
    }
    const std::uint64_t first = pickled_count(arguments, 1);
    array.offset = first * element_size(array.dtype);
    if (first > storage_bytes / element_size(array.dtype) ||
        stored_bytes(what, array) > storage_bytes - array.offset) {
      fail("{}, {}{} with strides {} from element {}, passes the end of its storage of {} bytes",
           what, array.dtype, array.shape, array.strides, first, storage_bytes);
    }
  }

  struct Step {
    const PickledObject* parent;
    const PickledObject* key;
  };

  const TorchStorages& storages_;
  bool big_endian_;
  std::vector<Step> path_;
  std::size_t visits_ = 0;
  std::set<std::string> skipped_;
  StoredTensors tensors_;
};

// Everything in an archive lies in one folder, of any name.
auto find_data_pickle(const std::map<std::string, Source>& files) {
  return std::ranges::find_if(files, [](const auto& file) {
    return file.first.ends_with("/data.pkl") && std::ranges::count(file.first, '/') == 1;
  });
}

Source part_of(const Source& file, std::uint64_t start, std::uint64_t size) {
  return {size, [file, start](std::uint64_t offset, void* out, std::size_t count) {
            file.read(start + offset, out, count);
          }};
}

// From `offset` on, each of `keys` has a count of elements, and then those elements.
TorchStorages legacy_storages(const Source& file, std::uint64_t offset, const Pickle& contents,
                              const PickledObject& keys) {
  std::map<std::string, const PickledObject*> ids;
  for (const PickledObject& object : contents.objects) {
    if (object.kind != Pickled::PersistentId) continue;
    const PickledObject& id = *object.items[0];
    if (pickled_item(id, 0, Pickled::Text).text != "storage") continue;
    if (id.items.back()->kind == Pickled::Sequence) {
      fail("it has views of storages, as PyTorch 0.3 wrote; load and save it with a later one");
    }
    ids.emplace(storage_key(id), &id);
  }
  TorchStorages storages;
  for (std::size_t i = 0; i < keys.items.size(); ++i) {
    const auto id = ids.extract(std::string(pickled_item(keys, i, Pickled::Text).text));
    if (!id) fail("its list of storages does not match its pickle");
    const std::string name = storage_class(*id.mapped());
    const TorchType* type = torch_type(&TorchType::storage, name);
    const std::uint64_t width = type != nullptr                        ? element_size(type->dtype)
                                : name == "torch.ComplexDoubleStorage" ? 16
                                                                       : 1;
    std::uint64_t count = 0;
    file.read(offset, &count, sizeof count);
    offset += sizeof count;
    if (count != pickled_count(*id.mapped(), 4))
      fail("a storage's size is not what its pickle says");
    if (count > (file.size - offset) / width) fail("the file is truncated; {}", kFetchAgain);
    storages[id.key()] = std::make_shared<Source>(part_of(file, offset, count * width));
    offset += count * width;
  }
  return storages;
}

}  // namespace

bool is_torch_archive(const std::map<std::string, Source>& files) {
  return find_data_pickle(files) != files.end();
}

StoredTensors list_torch_archive(const std::map<std::string, Source>& files) {
  const auto& [pickle_name, pickle] = *find_data_pickle(files);
  const std::string folder = pickle_name.substr(0, pickle_name.find('/') + 1);
  if (pickle.size > kMaxPickleBytes) {
    fail("its pickle has {} bytes, and the limit is {}", pickle.size, kMaxPickleBytes);
  }
  TorchStorages storages;
  const std::string prefix = folder + "data/";
  for (const auto& [name, source] : files) {
    if (name.starts_with(prefix))
      storages[name.substr(prefix.size())] = std::make_shared<Source>(source);
  }
  const auto order = files.find(folder + "byteorder");
  const bool big_endian = order != files.end() && order->second.start(4) == "big";
  const std::string bytes = pickle.start(pickle.size);
  std::string_view rest = bytes;
  return TensorFinder(storages, big_endian).find(*take_pickle(rest).root);
}

StoredTensors list_legacy_torch_file(const Source& file) {
  constexpr std::string_view kMagicNumber = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.";
  if (file.start(2 * kMagicNumber.size()).find(kMagicNumber) == std::string::npos) {
    fail("it is truncated, or is a Python pickle that torch.save did not write");
  }
  const std::string bytes = file.start(kMaxPickleBytes);
  std::string_view rest = bytes;
  // The magic number, the format's version, and a description of the writer's machine.
  for (int i = 0; i < 3; ++i) take_pickle(rest);
  const Pickle contents = take_pickle(rest);
  const Pickle keys = take_pickle(rest);
  const TorchStorages storages =
      legacy_storages(file, bytes.size() - rest.size(), contents, *keys.root);
  return TensorFinder(storages, /*big_endian=*/false).find(*contents.root);
}

}  // namespace weft::io
