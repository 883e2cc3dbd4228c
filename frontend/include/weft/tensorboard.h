/// @file
/// Scalars and images for TensorBoard.
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace weft::io {

/// For SummaryWriter.
struct SummaryWriterOptions {
  /// For a run that resumes: TensorBoard drops what the folder holds from this step on.
  std::optional<std::int64_t> purge_step = std::nullopt;
};

/// For SummaryWriter::add_image().
struct AddImageOptions {
  /// A letter for each dimension: H for height, W for width, and optionally C for channels and N
  /// for the images of a batch. By default "HW", "CHW" or "NCHW", by the number of dimensions.
  std::string dataformats = {};
};

/// Writes an event file that TensorBoard reads, as PyTorch's class of this name does.
///
/// Each value is in the file when its call returns, so a TensorBoard that is running sees it, and
/// it outlasts a crash of the program. A call that cannot write, as on a full disk, throws Error.
/// The file stays readable. Once there is room, the next call finishes the value that was cut off.
///
/// A tensor may be on any device. Reading it waits for that device, and inside `jit` it splits the
/// program as Tensor::item() does. Many threads may use one writer, and copies share its file.
class SummaryWriter {
 public:
  /// Writes into a folder under "runs" that is named after the time and the host.
  SummaryWriter();
  /// Makes `log_dir` if it is missing, and a new file in it. Files that are there stay as they are,
  /// and TensorBoard shows all of a folder's files as one run.
  explicit SummaryWriter(const std::filesystem::path& log_dir,
                         const SummaryWriterOptions& options = {});
  // No moves, so that there is always a state.
  SummaryWriter(const SummaryWriter&) = default;
  SummaryWriter& operator=(const SummaryWriter&) = default;

  /// Adds a point to the curve `tag`. TensorBoard groups tags by what precedes their first "/".
  /// The value is stored as float32, and may be NaN or infinite. A tensor must have one element.
  void add_scalar(std::string_view tag, double value, std::int64_t step) const;
  void add_scalar(std::string_view tag, const Tensor& value, std::int64_t step,
                  std::source_location at = std::source_location::current()) const;

  /// Adds an image with 1, 3 or 4 channels: grey, RGB or RGBA. A batch becomes a grid, 8 images
  /// wide. uint8 goes from 0 to 255, and bools and reals from 0 to 1. Values beyond that are
  /// clipped, and NaN counts as 0. Other integer types are refused, since their range is unknown.
  void add_image(std::string_view tag, const Tensor& image, std::int64_t step,
                 const AddImageOptions& options = {},
                 std::source_location at = std::source_location::current()) const;
  /// The same as add_image(), but `dataformats` is "NCHW" by default.
  void add_images(std::string_view tag, const Tensor& images, std::int64_t step,
                  const AddImageOptions& options = {},
                  std::source_location at = std::source_location::current()) const;

  /// Waits until the file is on the disk, where it also outlasts a crash of the machine.
  void flush() const;
  /// Flushes and closes the file. A later value starts a new one. Calling this is optional.
  void close() const;

  /// The folder that it writes into.
  const std::filesystem::path& log_dir() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace weft::io
#pragma GCC visibility pop
