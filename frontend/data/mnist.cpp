#include <weft/data/image_datasets.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "frontend/data/idx.h"
#include "frontend/data/index_check.h"
#include "runtime/base/file.h"

namespace weft::data {
namespace {

namespace fs = std::filesystem;

// The file `SET-CONTENT-idxRANK-ubyte`; empty if there is none. Some unzippers change the second
// dash to a dot, and torchvision keeps its downloads in raw/.
fs::path find_file(const fs::path& root, const char* set, const char* content, int rank) {
  for (const fs::path& folder : {root, root / "raw"}) {
    for (const char separator : {'-', '.'}) {
      for (const char* suffix : {"", ".gz"}) {
        fs::path path =
            folder / format_text("{}-{}{}idx{}-ubyte{}", set, content, separator, rank, suffix);
        if (std::error_code absent; fs::is_regular_file(path, absent)) return path;
      }
    }
  }
  return {};
}

IdxArray read_part(const fs::path& root, bool train, const char* content, int rank) {
  const char* const set = train ? "train" : "t10k";
  const fs::path path = find_file(root, set, content, rank);
  if (path.empty()) {
    fail("MNIST: '{}' has no file {}-{}-idx{}-ubyte, with or without .gz", root.string(), set,
         content, rank);
  }
  return naming_errors("MNIST", path, [&] {
    IdxArray array = parse_idx(path);
    if (array.type.dtype != DType::UInt8 || std::cmp_not_equal(array.type.rank(), rank)) {
      fail("expected uint8 in {} dimensions, but it holds {}", rank, array.type);
    }
    if (array.elements.empty()) fail("it holds {}, which is nothing", array.type);
    return array;
  });
}

}  // namespace

struct MNIST::Arrays {
  IdxArray images;
  std::vector<std::uint8_t> labels;
};

MNIST::MNIST(const fs::path& root, MNISTOptions options)
    : arrays_(
          std::make_shared<Arrays>(Arrays{read_part(root, options.train, "images", 3),
                                          read_part(root, options.train, "labels", 1).elements})),
      transform_(std::move(options.transform)) {
  if (const std::int64_t images = arrays_->images.type.shape[0]; images != size()) {
    fail("MNIST: '{}' has {} images, but {} labels", root.string(), images, size());
  }
}

bool MNIST::is_at(const fs::path& root) { return !find_file(root, "train", "images", 3).empty(); }

std::int64_t MNIST::size() const { return std::ssize(arrays_->labels); }

void MNIST::read(std::int64_t index, Random& random, Example& example) const {
  check_index("MNIST", index, size());
  const auto& [type, elements] = arrays_->images;
  Image image(1, type.shape[1], type.shape[2]);
  const std::span<std::uint8_t> pixels = image.pixels();
  std::copy_n(&elements[index * pixels.size()], pixels.size(), pixels.begin());
  transform_(std::move(image), random, example);
  example.add(arrays_->labels[index]);
}

std::int64_t MNIST::num_classes() const { return std::ranges::max(arrays_->labels) + 1; }

}  // namespace weft::data
