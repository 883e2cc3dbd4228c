#include "frontend/io/weight_files/zip_archive.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/base/check.h"
#include "runtime/base/file_kind.h"
#include "runtime/base/opened_library.h"

namespace weft::io {
namespace {

struct Libzip : OpenedLibrary {
  Libzip() : OpenedLibrary("zip archives", "libzip.so.5") {}

  WEFT_OPENED_FUNCTION(zip_open);
  WEFT_OPENED_FUNCTION(zip_discard);
  WEFT_OPENED_FUNCTION(zip_strerror);
  WEFT_OPENED_FUNCTION(zip_get_num_entries);
  WEFT_OPENED_FUNCTION(zip_stat_index);
  WEFT_OPENED_FUNCTION(zip_fopen_index);
  WEFT_OPENED_FUNCTION(zip_fclose);
  WEFT_OPENED_FUNCTION(zip_fread);
  WEFT_OPENED_FUNCTION(zip_fseek);
  WEFT_OPENED_FUNCTION(zip_file_strerror);
};

const Libzip& libzip() {
  static const Libzip library;
  return library;
}

// Deflate's longest match, 258 bytes, takes at least two bits.
constexpr std::uint64_t kMaxDeflateRatio = 1032;

class OpenZipEntry {
 public:
  OpenZipEntry(zip_t* archive, const zip_stat_t& entry)
      : name_(entry.name),
        file_(libzip().zip_fopen_index(archive, entry.index, 0), libzip().zip_fclose) {
    if (!file_) fail("cannot read {:?} in the archive: {}", name_, libzip().zip_strerror(archive));
  }

  void read(void* out, std::uint64_t count) const {
    for (std::uint64_t done = 0; done < count;) {
      const std::uint64_t more = read_some(static_cast<char*>(out) + done, count - done);
      if (more == 0) refuse("it is shorter than the archive says");
      done += more;
    }
  }

  // Seeking gives up the checksum, so a short way is read instead.
  void skip(std::uint64_t count, bool can_seek) const {
    std::array<char, 4096> unused{};
    if (can_seek && count > unused.size()) {
      if (libzip().zip_fseek(file_.get(), static_cast<zip_int64_t>(count), SEEK_SET) == 0) return;
      refuse(libzip().zip_file_strerror(file_.get()));
    }
    for (std::uint64_t done = 0; done < count; done += unused.size()) {
      read(unused.data(), std::min<std::uint64_t>(unused.size(), count - done));
    }
  }

  // libzip compares checksums when a read finds the end.
  void expect_end() const {
    char extra = 0;
    if (read_some(&extra, 1) != 0) refuse("it is longer than the archive says");
  }

 private:
  std::uint64_t read_some(void* out, std::uint64_t count) const {
    const zip_int64_t result = libzip().zip_fread(file_.get(), out, count);
    if (result < 0) refuse(libzip().zip_file_strerror(file_.get()));
    return result;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    fail("{:?} in the archive is damaged: {}; {}", name_, cause, kFetchAgain);
  }

  std::string_view name_;
  std::unique_ptr<zip_file_t, decltype(&::zip_fclose)> file_;
};

void read_zip_entry(const std::shared_ptr<zip_t>& archive, const zip_stat_t& entry,
                    std::uint64_t offset, void* out, std::size_t count) {
  if (offset > entry.size || count > entry.size - offset) {
    fail("{:?} in the archive is truncated", entry.name);
  }
  if (count == 0) return;
  const OpenZipEntry file(archive.get(), entry);
  file.skip(offset, /*can_seek=*/entry.comp_method == ZIP_CM_STORE);
  file.read(out, count);
  // PyTorch can be told to write no checksums, and then writes zeros.
  if (offset + count == entry.size && entry.crc != 0) file.expect_end();
}

void check_zip_entry(const zip_stat_t& entry, std::uint64_t bytes_left) {
  const bool is_stored = entry.comp_method == ZIP_CM_STORE;
  if (!is_stored && entry.comp_method != ZIP_CM_DEFLATE) {
    fail("{:?} in the archive is compressed by method {}, and only deflate is supported",
         entry.name, entry.comp_method);
  }
  if (entry.comp_size > bytes_left ||
      entry.size > entry.comp_size * (is_stored ? 1 : kMaxDeflateRatio)) {
    fail("{:?} claims {} bytes, which is more than the archive can hold", entry.name, entry.size);
  }
}

}  // namespace

std::map<std::string, Source> list_zip_archive(const std::filesystem::path& path) {
  std::uint64_t bytes_left = Source::file(path).size;
  zip_t* opened = libzip().zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (opened == nullptr) fail("the zip archive is truncated or damaged; {}", kFetchAgain);
  const std::shared_ptr<zip_t> archive(opened, libzip().zip_discard);
  std::map<std::string, Source> files;
  for (zip_int64_t i = 0; i < libzip().zip_get_num_entries(opened, 0); ++i) {
    zip_stat_t entry{};
    if (libzip().zip_stat_index(opened, i, 0, &entry) != 0) {
      fail("the zip archive is damaged: {}", libzip().zip_strerror(opened));
    }
    // Counting down refuses entries that share their bytes.
    check_zip_entry(entry, bytes_left);
    bytes_left -= entry.comp_size;
    const Source source{entry.size, std::bind_front(read_zip_entry, archive, entry)};
    if (!files.emplace(entry.name, source).second) fail("the archive has {:?} twice", entry.name);
  }
  return files;
}

}  // namespace weft::io
