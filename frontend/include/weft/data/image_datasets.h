/// @file
/// Datasets whose examples are an image and an int64 label.
#pragma once

#include <weft/data/dataset.h>
#include <weft/data/image_transforms.h>
#include <weft/io.h>
#include <weft/tensor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::data {

/// For ImageFolder.
struct ImageFolderOptions {
  /// Makes each image's field. By default that is uint8, at the image's own size.
  ImageTransform transform = {};
  /// Whether a class may have no images.
  bool allow_empty = false;
  /// The classes in the order of their labels, such as those of the training set; a folder of any
  /// other name is an error. By default they are the folders' names, sorted.
  std::vector<std::string> classes = {};
  /// A larger image is a bad example, and is not decoded.
  std::int64_t max_pixels = io::ImageOptions().max_pixels;
  /// As io::ImageOptions::apply_exif_orientation.
  bool apply_exif_orientation = true;
  /// As io::ImageOptions::dtype. Transforms work in 8 bits, so only UInt8 can have one.
  DType dtype = DType::UInt8;
};

/// The files that io::read_image() takes, at any depth under `root`/CLASS/. Symbolic links are
/// followed. Hidden files and folders are ignored, and so are files of other kinds, with a warning
/// if they are images.
///
/// - A file is an example if its extension, in either case, is .jpg, .jpeg, .jpe, .jfif, .png,
///   .webp, .tif, .tiff, .bmp, .dib, .pgm, .ppm or .pnm. Its content decides its format.
/// - Labels follow the byte order of the class names, as in torchvision.
/// - Text files, and system folders such as those of macOS, are ignored silently. A link to one of
///   its own parent folders is not followed.
/// - An image with another extension or directly in `root`, and a broken link, cause a warning.
/// - A damaged file is a bad example.
class ImageFolder : public Dataset {
 public:
  /// Lists the files, but decodes none.
  explicit ImageFolder(const std::filesystem::path& root, ImageFolderOptions options = {});

  /// The number of images.
  std::int64_t size() const override;
  void read(std::int64_t index, Random& random, Example& example) const override;
  /// Its path, in quotes.
  std::string describe(std::int64_t index) const override;

  /// Their names, by label.
  const std::vector<std::string>& classes() const;
  /// An example's file.
  std::filesystem::path path(std::int64_t index) const;
  /// An example's class, without reading its file.
  std::int64_t label(std::int64_t index) const;

  /// The same files with another transform, without listing them again.
  ImageFolder with_transform(ImageTransform transform) const;

 private:
  struct Files;
  std::shared_ptr<const Files> files_;
  ImageTransform transform_;
};

/// The array in an IDX file, which may be gzipped.
Tensor read_idx(const std::filesystem::path& path);

/// For MNIST.
struct MNISTOptions {
  /// The training set, or else the test set.
  bool train = true;
  /// Makes each image's field. By default that is uint8, at the image's own size.
  ImageTransform transform = {};
};

/// Grey images in the files of MNIST, which Fashion-MNIST and KMNIST share: `root` holds
/// `train-images-idx3-ubyte`, `t10k-labels-idx1-ubyte` and the like, with or without `.gz`.
class MNIST : public Dataset {
 public:
  explicit MNIST(const std::filesystem::path& root, MNISTOptions options = {});

  /// Whether `root` has the training images.
  static bool is_at(const std::filesystem::path& root);

  /// The number of images.
  std::int64_t size() const override;
  void read(std::int64_t index, Random& random, Example& example) const override;

  /// One more than the largest label.
  std::int64_t num_classes() const;

 private:
  struct Arrays;
  std::shared_ptr<const Arrays> arrays_;
  ImageTransform transform_;
};

}  // namespace weft::data
#pragma GCC visibility pop
