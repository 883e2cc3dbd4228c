#include <weft/data/image_datasets.h>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <system_error>
#include <utility>

#include "frontend/data/blaming_file.h"
#include "frontend/data/index_check.h"
#include "frontend/io/image.h"
#include "frontend/io/images/samples.h"
#include "runtime/base/file.h"
#include "runtime/base/file_kind.h"
#include "runtime/base/log.h"
#include "runtime/base/wording.h"

namespace weft::data {
namespace {

namespace fs = std::filesystem;

constexpr auto kReadable =
    std::to_array<std::string_view>({".bmp", ".dib", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm",
                                     ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"});
constexpr auto kUnreadable = std::to_array<std::string_view>(
    {".arw", ".avif", ".cr2",  ".cr3", ".dcm", ".dng", ".exr", ".fits", ".gif",
     ".hdr", ".heic", ".heif", ".ico", ".j2k", ".jp2", ".jxl", ".nef",  ".orf",
     ".pbm", ".pcx",  ".pfm",  ".psd", ".qoi", ".raf", ".rw2", ".svg",  ".tga"});
// Files with any other extension are opened to see whether they are images, until this many with
// that extension were not. A dataset may have a label file beside each of a million images.
constexpr int kMaxOpenedInVain = 100;
// What zip files from macOS, Synology's servers, Windows and fsck leave among people's folders.
constexpr std::array<std::string_view, 5> kClutter = {"__MACOSX", "@eaDir", "$RECYCLE.BIN",
                                                      "System Volume Information", "lost+found"};

bool is_among(std::string_view text, std::span<const std::string_view> list) {
  return std::ranges::find(list, text) != list.end();
}

std::string lower_extension(const std::string& name) {
  std::string extension = name.substr(std::min(name.rfind('.'), name.size()));
  for (char& c : extension) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return extension;
}

std::string some_in_quotes(std::vector<std::string> names) {
  for (std::string& name : names) name = '\'' + name + '\'';
  return some_of(names);
}

// Lists folders, whose paths it takes and gives relative to the root.
class Lister {
 public:
  struct Names {
    std::vector<std::string> folders;
    std::vector<std::string> images;
  };

  explicit Lister(fs::path root) : root_(std::move(root)) {}

  // Sorted by their bytes, so that every file system and every rank gives one order.
  Names names_in(const std::string& folder) {
    Names names;
    std::error_code error;
    for (fs::directory_iterator entry(root_ / folder, error), end; !error && entry != end;
         entry.increment(error)) {
      std::string name = entry->path().filename();
      if (name.starts_with('.') || is_among(name, kClutter)) continue;
      const std::string extension = lower_extension(name);
      std::error_code unknown;
      if (entry->is_directory(unknown)) {
        names.folders.push_back(std::move(name));
      } else if (is_among(extension, kReadable)) {
        names.images.push_back(std::move(name));  // If it leads nowhere, reading it says so.
      } else if (is_among(extension, kUnreadable)) {
        unreadable_.push_back(folder + name);
      } else if (unknown) {
        dangling_.push_back(folder + name);
      } else if (is_misnamed_image(entry->path(), extension)) {
        misnamed_.push_back(folder + name);
      }
    }
    if (error) {
      fail("cannot list {}: {}", folder.empty() ? "it" : '\'' + folder + '\'', error.message());
    }
    std::ranges::sort(names.folders);
    std::ranges::sort(names.images);
    return names;
  }

  // Appends the images at any depth. A link back to a folder on the way there is not followed.
  void add_images(const std::string& folder, std::vector<std::string>& paths) {
    std::error_code unknown;
    const auto is_it = [&](const std::string& above) {
      return fs::equivalent(root_ / above, root_ / folder, unknown);
    };
    if (std::ranges::any_of(way_, is_it)) return;
    const Names names = names_in(folder);
    for (const std::string& name : names.images) paths.push_back(folder + name);
    way_.push_back(folder);
    for (const std::string& name : names.folders) add_images(folder + name + '/', paths);
    way_.pop_back();
  }

  // Of what the user may have meant to be read.
  void warn() const {
    const auto warn_of = [&](const std::vector<std::string>& paths, std::string_view what) {
      if (paths.empty()) return;
      log_warning(format_text("ImageFolder: '{}': ignoring {}: {}", root_.string(), what,
                              some_in_quotes(paths)));
    };
    warn_of(unreadable_, format_text("images that are not {}", io::kImageFormats));
    warn_of(misnamed_, "images whose names lack an image's extension");
    warn_of(dangling_, "links that lead nowhere");
  }

 private:
  bool is_misnamed_image(const fs::path& path, const std::string& extension) {
    int& in_vain = opened_in_vain_[extension];
    try {
      if (in_vain < kMaxOpenedInVain &&
          io::looks_like_an_image(InputFile(path).read_start(kTellingBytes))) {
        return true;
      }
    } catch (const Error&) {
      return false;  // It is a pipe, or may not be read.
    }
    ++in_vain;
    return false;
  }

  fs::path root_;
  std::vector<std::string> way_ = {""};
  std::vector<std::string> unreadable_;
  std::vector<std::string> misnamed_;
  std::vector<std::string> dangling_;
  std::map<std::string, int> opened_in_vain_;
};

// Throws unless `classes` names each of `folders` exactly once.
void check_classes(std::vector<std::string> classes, const std::vector<std::string>& folders) {
  std::ranges::sort(classes);
  if (const auto twice = std::ranges::adjacent_find(classes); twice != classes.end()) {
    fail("the class '{}' is given twice", *twice);
  }
  std::vector<std::string> unknown;
  std::ranges::set_difference(folders, classes, std::back_inserter(unknown));
  if (!unknown.empty())
    fail("these folders are not among the classes: {}", some_in_quotes(unknown));
}

void check_transform(const ImageTransform& transform, DType dtype) {
  if (dtype != DType::UInt8 &&
      (!transform.steps.empty() || transform.normalize || transform.erasing)) {
    fail("ImageFolder: transforms work in 8 bits, so images of {} cannot have one", dtype);
  }
}

// Adds a file's pixels as a field, without passing through the 8 bits of an Image.
void add_samples(std::span<const std::uint8_t> file, const io::ImageOptions& options,
                 Example& example) {
  const io::Region whole = blaming_file("", [&] { return io::measure_image(file, options); });
  const io::Pixels pixels =
      blaming_file("", [&] { return io::decode_region(file, whole, options); });
  void* field =
      example.allocate({3, whole.height, whole.width}, options.dtype, {.channels_last = true});
  std::ranges::copy(pixels, static_cast<std::uint8_t*>(field));
}

}  // namespace

struct ImageFolder::Files {
  Files(const fs::path& folder, ImageFolderOptions options)
      : root(folder),
        decoding{options.max_pixels, options.apply_exif_orientation, options.dtype},
        classes(std::move(options.classes)) {
    if (root.empty()) fail("the path is empty");
    io::check_image_dtype(decoding.dtype);
    Lister lister(root);
    const Lister::Names top = lister.names_in("");
    if (top.folders.empty()) {
      fail("it has no folders; put each class's images in one of its own, as in cat/1.jpg");
    }
    if (classes.empty()) classes = top.folders;
    check_classes(classes, top.folders);

    std::vector<std::string> empty;
    for (const std::string& name : classes) {
      const std::int64_t first = std::ssize(paths);
      if (std::ranges::binary_search(top.folders, name)) lister.add_images(name + '/', paths);
      if (std::ssize(paths) == first) empty.push_back(name);
      class_ends.push_back(std::ssize(paths));
    }
    lister.warn();
    if (!top.images.empty()) {
      log_warning(format_text("ImageFolder: '{}': ignoring images that are in no class: {}",
                              root.string(), some_in_quotes(top.images)));
    }
    if (!empty.empty() && !options.allow_empty) {
      fail("no image that can be read was found for the class{} {}; remove {}, or set allow_empty",
           empty.size() == 1 ? "" : "es", some_in_quotes(empty), empty.size() == 1 ? "it" : "them");
    }
  }

  fs::path root;
  io::ImageOptions decoding;
  std::vector<std::string> classes;
  // Relative to the root, class after class.
  std::vector<std::string> paths;
  std::vector<std::int64_t> class_ends;
};

ImageFolder::ImageFolder(const fs::path& root, ImageFolderOptions options)
    : transform_(std::exchange(options.transform, {})) {
  files_ = naming_errors("ImageFolder", root,
                         [&] { return std::make_shared<Files>(root, std::move(options)); });
  check_transform(transform_, files_->decoding.dtype);
}

std::int64_t ImageFolder::size() const { return std::ssize(files_->paths); }

void ImageFolder::read(std::int64_t index, Random& random, Example& example) const {
  const fs::path file = path(index);
  // The errors have no path, since describe() names the file already.
  std::vector<std::uint8_t> bytes = blaming_file("", [&] { return io::read_image_file(file); });
  if (files_->decoding.dtype == DType::UInt8) {
    transform_(Image::decode(std::move(bytes), files_->decoding), random, example);
  } else {
    add_samples(bytes, files_->decoding, example);
  }
  example.add(label(index));
}

std::string ImageFolder::describe(std::int64_t index) const {
  return '\'' + path(index).string() + '\'';
}

const std::vector<std::string>& ImageFolder::classes() const { return files_->classes; }

fs::path ImageFolder::path(std::int64_t index) const {
  check_index("ImageFolder", index, size());
  return files_->root / files_->paths[index];
}

std::int64_t ImageFolder::label(std::int64_t index) const {
  check_index("ImageFolder", index, size());
  return std::ranges::upper_bound(files_->class_ends, index) - files_->class_ends.begin();
}

ImageFolder ImageFolder::with_transform(ImageTransform transform) const {
  check_transform(transform, files_->decoding.dtype);
  ImageFolder copy = *this;
  copy.transform_ = std::move(transform);
  return copy;
}

}  // namespace weft::data
