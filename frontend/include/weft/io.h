/// @file
/// Files. A missing, damaged or unsupported one throws an Error that names the file and the cause.
#pragma once

#include <weft/device.h>
#include <weft/module.h>
#include <weft/state_dict.h>
#include <weft/stateful.h>
#include <weft/tensor.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#pragma GCC visibility push(default)
/// Files.
namespace weft::io {

/// The free-form text that a safetensors file may carry.
using Metadata = std::map<std::string, std::string>;

/// For load_safetensors() and load_npy().
struct LoadOptions {
  /// Where the tensors go.
  Device device = Device::cpu();
};

/// For save_safetensors() and save_checkpoint().
struct SaveOptions {
  /// Written into the file's header.
  Metadata metadata = {};
};

/// The tensors of a safetensors file. The whole header is checked before any tensor is read. The
/// file may use only Weft's dtypes.
StateDict load_safetensors(const std::filesystem::path& path, const LoadOptions& options = {});

/// For load_weights().
struct LoadWeightsOptions {
  /// Where the tensors go.
  Device device = Device::cpu();
  /// Reads only the tensors whose names start with this, such as "model.", and removes it.
  std::string prefix = {};
  /// Tensors that would take more are refused before any is read. By default, the host's memory.
  std::optional<std::uint64_t> max_bytes = std::nullopt;
};

/// The tensors of a safetensors file, an .npz, a file from torch.save, the shards that a ".json"
/// index lists, or a folder with one of those. Keys in a nested checkpoint are joined by dots.
/// Nothing in a pickle is run. A tensor of a dtype that Weft lacks throws when its value is used.
///
/// - In a folder it reads the first of model.safetensors, its index, pytorch_model.bin and its
///   index. Failing those, it reads the only index, the only safetensors file, or the only other
///   file of weights.
/// - List positions are parts of a name too, as in "optimizer.state.0.exp_avg". Numbers and strings
///   are left out. So is any other object, such as a NumPy array or a sparse tensor, with a warning
///   that names its class.
/// - Names for the very same view give one tensor, and other views get their own memory.
/// - A tensor of a dtype that Weft lacks has its true shape, and calls itself float32.
StateDict load_weights(const std::filesystem::path& path, const LoadWeightsOptions& options = {});

/// For load_module().
struct LoadModuleOptions {
  /// Whether a missing or an unexpected name is an error. A wrong shape always is.
  bool strict = true;
  /// Gives the module's name for each name in the file, or "" for a tensor that is to be ignored.
  std::function<std::string(const std::string&)> rename = nullptr;
};

/// Reads whatever load_weights() takes into the module's tensors, which keep their dtypes and
/// devices. It holds one tensor of the file at a time. Tied tensors need only one of their names.
/// If any name or shape does not fit, nothing changes. If a read fails part way, some tensors have
/// already been loaded.
nn::IncompatibleKeys load_module(nn::Module& module, const std::filesystem::path& path,
                                 const LoadModuleOptions& options = {});

/// The metadata alone.
Metadata load_safetensors_metadata(const std::filesystem::path& path);

/// Writes each tensor's elements in row-major order, whatever its device and however it is stored.
/// The file is replaced in one step: after a failure or a crash, the old one is still whole. A tied
/// tensor is written once under each of its names.
void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const SaveOptions& options = {});

/// A NumPy array, of any version, byte order and memory order. Pickled objects are refused. So are
/// structured arrays, dtypes that Weft lacks, and files that hold several arrays.
Tensor load_npy(const std::filesystem::path& path, const LoadOptions& options = {});

/// Writes it as save_safetensors() does. NumPy has no bfloat16, so that is refused. The file has
/// version 1.0.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

/// Writes `state` and the random generator as one safetensors file, in one step.
void save_checkpoint(const std::filesystem::path& path, const TrainingState& state,
                     const SaveOptions& options = {});

/// For load_checkpoint().
struct LoadCheckpointOptions {
  /// Whether random draws go on from where they were when the file was written.
  bool restore_generator = true;
};

/// Restores `state`, which may be only some of the file's parts. If any does not fit, the error
/// says which, and nothing changes. Only the requested parts are read. A module keeps its dtypes
/// and devices, and a number must fit its variable. If a type of your own throws while it loads,
/// every part gets its old state back.
void load_checkpoint(const std::filesystem::path& path, const TrainingState& state,
                     const LoadCheckpointOptions& options = {});

/// For read_image() and decode_image().
struct ImageOptions {
  /// A larger image is refused before it is decoded, since a small file can claim a huge size.
  std::int64_t max_pixels = std::int64_t{1} << 27;
  /// Whether to turn the image upright, as its EXIF data says. Otherwise it comes as it is stored.
  bool apply_exif_orientation = true;
  /// UInt8 keeps the high byte of a 16-bit sample. Int32 and Float32 keep each sample's value: up
  /// to 65,535 from a file of 16 bits, and up to 255 from one of 8 or fewer. UInt8 warns once if it
  /// makes an image black. Signed and 32-bit samples need Int32 or Float32, and floating-point
  /// samples need Float32.
  DType dtype = DType::UInt8;
};

/// A JPEG, PNG, WebP, TIFF, BMP, PGM or PPM file, told apart by content, as RGB: [3, height, width]
/// on the CPU. Transparency and colour profiles are ignored. Of several frames it gives the first.
Tensor read_image(const std::filesystem::path& path, const ImageOptions& options = {});

/// The same, from a file's bytes.
Tensor decode_image(std::span<const std::uint8_t> bytes, const ImageOptions& options = {});

}  // namespace weft::io
#pragma GCC visibility pop
