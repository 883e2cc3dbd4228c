// The first page of a TIFF file. Grey and RGB samples of 8 bits or more are copied as they are,
// since libtiff's RGBA interface would cut them to 8 bits and multiply them by their alpha. It
// takes the rest: palettes, fax images, CMYK, YCbCr and L*a*b*.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "frontend/io/images/formats.h"
#include "runtime/base/check.h"
#include "runtime/base/opened_library.h"

namespace weft::io {
namespace {

struct Libtiff : OpenedLibrary {
  Libtiff() : OpenedLibrary("TIFF images", "libtiff.so.6") {}

  WEFT_OPENED_FUNCTION(TIFFOpenOptionsAlloc);
  WEFT_OPENED_FUNCTION(TIFFOpenOptionsFree);
  WEFT_OPENED_FUNCTION(TIFFOpenOptionsSetErrorHandlerExtR);
  WEFT_OPENED_FUNCTION(TIFFOpenOptionsSetWarningHandlerExtR);
  WEFT_OPENED_FUNCTION(TIFFClientOpenExt);
  WEFT_OPENED_FUNCTION(TIFFClose);
  WEFT_OPENED_FUNCTION(TIFFGetFieldDefaulted);
  WEFT_OPENED_FUNCTION(TIFFIsTiled);
  WEFT_OPENED_FUNCTION(TIFFComputeStrip);
  WEFT_OPENED_FUNCTION(TIFFComputeTile);
  WEFT_OPENED_FUNCTION(TIFFNumberOfStrips);
  WEFT_OPENED_FUNCTION(TIFFNumberOfTiles);
  WEFT_OPENED_FUNCTION(TIFFGetStrileOffset);
  WEFT_OPENED_FUNCTION(TIFFGetStrileByteCount);
  WEFT_OPENED_FUNCTION(TIFFReadEncodedStrip);
  WEFT_OPENED_FUNCTION(TIFFReadEncodedTile);
  WEFT_OPENED_FUNCTION(TIFFReadRGBAImageOriented);
};

const Libtiff& libtiff() {
  static const Libtiff library;
  return library;
}

// An open file whose bytes are in memory.
class TiffFile {
 public:
  explicit TiffFile(Bytes bytes) : bytes_(bytes), tiff_(nullptr, libtiff().TIFFClose) {
    const Libtiff& api = libtiff();
    const std::unique_ptr<TIFFOpenOptions, decltype(api.TIFFOpenOptionsFree)> options(
        api.TIFFOpenOptionsAlloc(), api.TIFFOpenOptionsFree);
    api.TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    api.TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
    tiff_.reset(api.TIFFClientOpenExt(
        "TIFF", "r", this, read, /*write=*/[](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; },
        seek, /*close=*/[](thandle_t) { return 0; },
        /*size=*/[](thandle_t file) -> toff_t { return self(file).bytes_.size(); },
        /*map=*/nullptr, /*unmap=*/nullptr, options.get()));
    if (!tiff_) refuse();
    // What it has said so far was about tags that it can do without.
    problem_ = {};
    has_passed_end_ = false;
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }
  bool is_tiled() const { return libtiff().TIFFIsTiled(get()) != 0; }

  // Of a tag with one value of the type T.
  template <typename T>
  T field(std::uint32_t tag, T absent = 0) const {
    libtiff().TIFFGetFieldDefaulted(get(), tag, &absent);
    return absent;
  }

  Region whole() const {
    return {.height = field<std::uint32_t>(TIFFTAG_IMAGELENGTH),
            .width = field<std::uint32_t>(TIFFTAG_IMAGEWIDTH)};
  }

  // Whether the colours have been multiplied by the first sample after them.
  bool has_associated_alpha() const {
    std::uint16_t count = 0;
    const std::uint16_t* kinds = nullptr;
    libtiff().TIFFGetFieldDefaulted(get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return count > 0 && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
  }

  // Throws unless every strip or tile lies within the file.
  void check_is_whole() const {
    const Libtiff& api = libtiff();
    const std::uint32_t count =
        (is_tiled() ? api.TIFFNumberOfTiles : api.TIFFNumberOfStrips)(get());
    for (std::uint32_t i = 0; i < count; ++i) {
      const std::uint64_t size = api.TIFFGetStrileByteCount(get(), i);
      if (slice(bytes_, api.TIFFGetStrileOffset(get(), i)).size() < size) {
        fail("the TIFF image is truncated");
      }
    }
  }

  // Throws unless a call that read pixels has succeeded and has reported nothing.
  void check(bool has_succeeded) const {
    if (!has_succeeded || problem_.front() != '\0') refuse();
  }

 private:
  [[noreturn]] void refuse() const {
    if (has_passed_end_) fail("the TIFF image is truncated");
    fail("the TIFF image is damaged or unsupported: {}", problem_.data());
  }

  static TiffFile& self(void* file) { return *static_cast<TiffFile*>(file); }

  static int on_error(TIFF* /*tiff*/, void* file, const char* /*module*/, const char* format,
                      va_list arguments) {
    auto& problem = self(file).problem_;
    if (problem.front() == '\0') std::vsnprintf(problem.data(), problem.size(), format, arguments);
    return 1;
  }

  // libjpeg only warns when it makes up pixels that it cannot read, and so does the fax decoder.
  static int on_warning(TIFF* tiff, void* file, const char* module, const char* format,
                        va_list arguments) {
    const std::string_view source = module == nullptr ? "" : module;
    const bool loses_pixels = source == "JPEGLib" || source.starts_with("Fax");
    return loses_pixels ? on_error(tiff, file, module, format, arguments) : 1;
  }

  static tmsize_t read(thandle_t handle, void* out, tmsize_t count) {
    TiffFile& file = self(handle);
    const Bytes part = slice(file.bytes_, file.position_, count);
    std::ranges::copy(part, static_cast<std::uint8_t*>(out));
    file.position_ += part.size();
    file.has_passed_end_ |= std::ssize(part) < count;
    return std::ssize(part);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    TiffFile& file = self(handle);
    if (whence != SEEK_CUR) file.position_ = whence == SEEK_END ? file.bytes_.size() : 0;
    return file.position_ += offset;
  }

  Bytes bytes_;
  // libtiff's callbacks change these, also during a call on a const file.
  mutable toff_t position_ = 0;
  mutable bool has_passed_end_ = false;
  mutable std::array<char, 256> problem_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_;
};

// How the samples are stored: in blocks, which are strips or tiles, each with all the samples of
// its pixels or with one plane of them.
struct Storage {
  explicit Storage(const TiffFile& file)
      : whole(file.whole()),
        photometric(file.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)),
        format(file.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)),
        bits(file.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        samples(file.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        is_planar(file.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE),
        block_height(file.is_tiled()
                         ? file.field<std::uint32_t>(TIFFTAG_TILELENGTH)
                         : std::min<std::int64_t>(file.field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP),
                                                  whole.height)),
        block_width(file.is_tiled() ? file.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : whole.width) {}

  bool is_grey() const {
    return photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_MINISWHITE;
  }
  // GDAL calls three bands grey, unless they have 8 bits.
  int colours() const { return is_grey() && samples != 3 ? 1 : 3; }
  bool is_packed() const { return bits % 8 != 0; }

  Region whole;
  std::uint16_t photometric;
  std::uint16_t format;
  int bits;
  int samples;
  bool is_planar;
  std::int64_t block_height;
  std::int64_t block_width;
};

// So that max_pixels bounds the memory, and that no band of a many-band image is dropped unseen.
void check_limits(const Storage& storage) {
  constexpr int kMaxSamples = 8;
  constexpr std::int64_t kLargestUsualTile = std::int64_t{4096} * 4096;
  if (storage.samples > (storage.is_grey() ? 3 : kMaxSamples) || storage.bits > 64) {
    fail("the TIFF image has {} bands of {} bits, which are neither grey nor colour with alpha",
         storage.samples, storage.bits);
  }
  const std::int64_t most = storage.whole.height * storage.whole.width + kLargestUsualTile;
  if (storage.block_height < 1 || storage.block_width < 1 ||
      storage.block_height > most / storage.block_width) {
    fail("the TIFF image is damaged: its tiles have {} x {} pixels", storage.block_width,
         storage.block_height);
  }
}

// Nothing if the samples cannot be copied as they are.
std::optional<SampleType> plain_type(const Storage& storage) {
  if (!storage.is_grey() && (storage.photometric != PHOTOMETRIC_RGB || storage.samples < 3)) {
    return std::nullopt;
  }
  const auto is = [&](std::uint16_t format, int bits) {
    return storage.format == format && storage.bits == bits;
  };
  if (is(SAMPLEFORMAT_UINT, 8)) return SampleType::UInt8;
  if (is(SAMPLEFORMAT_UINT, std::clamp(storage.bits, 9, 16))) return SampleType::UInt16;
  if (is(SAMPLEFORMAT_UINT, 32)) return SampleType::UInt32;
  if (is(SAMPLEFORMAT_INT, 16)) return SampleType::Int16;
  if (is(SAMPLEFORMAT_INT, 32)) return SampleType::Int32;
  if (is(SAMPLEFORMAT_IEEEFP, 32)) return SampleType::Float32;
  if (is(SAMPLEFORMAT_IEEEFP, 64)) return SampleType::Float64;
  return std::nullopt;
}

// Copies `count` samples, which are `from_step` and `to_step` samples apart.
template <std::size_t Size>
void copy_samples(const std::uint8_t* from, std::int64_t from_step, std::uint8_t* to,
                  std::int64_t to_step, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * Size, from + i * from_step * Size, Size);
  }
}

// Gives each sample of 9 to 15 bits two bytes. A packed row starts with the highest bit of a byte.
void unpack(Pixels& block, std::int64_t rows, std::int64_t row_samples, int bits) {
  const std::int64_t stride = (row_samples * bits + 7) / 8;
  Pixels packed(block.begin(), block.begin() + rows * stride);
  packed.push_back(0);  // Three bytes are read at a time.
  for (std::int64_t y = 0; y < rows; ++y) {
    for (std::int64_t x = 0; x < row_samples; ++x) {
      const std::uint32_t window =
          number_at(packed, y * stride + x * bits / 8, 3, std::endian::big);
      const std::uint16_t value = (window >> (24 - bits - x * bits % 8)) & ((1 << bits) - 1);
      std::memcpy(&block[(y * row_samples + x) * sizeof(value)], &value, sizeof(value));
    }
  }
}

// The pixels of `region`, whose channels are the samples numbered in `sources`. Only the blocks
// that it touches are decoded.
Pixels read_samples(const TiffFile& file, const Storage& storage, const Region& region,
                    const std::vector<int>& sources) {
  const Libtiff& api = libtiff();
  const std::int64_t size = (storage.bits + 7) / 8;
  const auto copy = std::array{copy_samples<1>, copy_samples<2>, copy_samples<4>,
                               copy_samples<8>}[std::countr_zero<std::uint64_t>(size)];
  const std::int64_t step = storage.is_planar ? 1 : storage.samples;
  const std::int64_t channels = std::ssize(sources);
  Pixels block(storage.block_height * storage.block_width * step * size);
  Pixels pixels(region.height * region.width * channels * size);

  const auto decode_block = [&](std::uint32_t top, std::uint32_t left, std::uint16_t plane) {
    TIFF* const tiff = file.get();
    const tmsize_t got =
        file.is_tiled()
            ? api.TIFFReadEncodedTile(tiff, api.TIFFComputeTile(tiff, left, top, 0, plane),
                                      block.data(), std::ssize(block))
            : api.TIFFReadEncodedStrip(tiff, api.TIFFComputeStrip(tiff, top, plane), block.data(),
                                       std::ssize(block));
    file.check(got > 0);
    if (storage.is_packed())
      unpack(block, storage.block_height, storage.block_width * step, storage.bits);
  };
  const auto copy_block = [&](std::int64_t top, std::int64_t left) {
    const std::int64_t x = std::max(left, region.left);
    const std::int64_t width = std::min(left + storage.block_width, region.left + region.width) - x;
    const std::int64_t end = std::min(top + storage.block_height, region.top + region.height);
    for (std::int64_t c = 0; c < channels; ++c) {
      if (c == 0 || (storage.is_planar && sources[c] != sources[c - 1])) {
        decode_block(top, left, storage.is_planar ? sources[c] : 0);
      }
      for (std::int64_t y = std::max(top, region.top); y < end; ++y) {
        const std::int64_t from = ((y - top) * storage.block_width + x - left) * step +
                                  (storage.is_planar ? 0 : sources[c]);
        const std::int64_t to = ((y - region.top) * region.width + x - region.left) * channels + c;
        copy(&block[from * size], step, &pixels[to * size], channels, width);
      }
    }
  };
  for (std::int64_t top = region.top - region.top % storage.block_height;
       top < region.top + region.height; top += storage.block_height) {
    for (std::int64_t left = region.left - region.left % storage.block_width;
         left < region.left + region.width; left += storage.block_width) {
      copy_block(top, left);
    }
  }
  return pixels;
}

// Makes RGB of RGBA whose colours have been multiplied by their alpha.
template <typename Sample>
void divide_by_alpha(Pixels& pixels) {
  constexpr std::uint64_t kFull = std::numeric_limits<Sample>::max();
  std::array<Sample, 4> rgba{};
  const std::size_t count = pixels.size() / sizeof(rgba);
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(rgba.data(), &pixels[i * sizeof(rgba)], sizeof(rgba));
    for (Sample& colour : std::span(rgba).first(3)) {
      colour = rgba[3] == 0 ? 0 : std::min(colour * kFull / rgba[3], kFull);
    }
    std::memcpy(&pixels[i * 3 * sizeof(Sample)], rgba.data(), 3 * sizeof(Sample));
  }
  pixels.resize(count * 3 * sizeof(Sample));
}

Pixels read_plain(const TiffFile& file, const Storage& storage, const Region& region) {
  const bool is_unsigned = storage.format == SAMPLEFORMAT_UINT;
  const bool is_usual = is_unsigned && (storage.bits == 8 || storage.bits == 16);
  std::vector<int> sources = storage.colours() == 1 ? std::vector{0, 0, 0} : std::vector{0, 1, 2};
  if (is_usual && storage.samples > storage.colours() && file.has_associated_alpha()) {
    sources.push_back(storage.colours());
  }
  Pixels pixels = read_samples(file, storage, region, sources);
  if (sources.size() == 4) {
    (storage.bits == 8 ? divide_by_alpha<std::uint8_t> : divide_by_alpha<std::uint16_t>)(pixels);
  }
  if (is_unsigned && storage.photometric == PHOTOMETRIC_MINISWHITE) {
    // Every bit that is in use is inverted. Those of a packed sample end within its second byte.
    const int high = storage.is_packed() ? (1 << (storage.bits - 8)) - 1 : 0xFF;
    for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] ^= i % 2 == 0 ? 0xFF : high;
  }
  return pixels;
}

Pixels read_as_rgba(const TiffFile& file, const Storage& storage, const Region& region) {
  if (storage.format != SAMPLEFORMAT_UINT) {
    fail("the TIFF image is unsupported: its samples have {} bits and the format {}", storage.bits,
         storage.format);
  }
  const auto [top, left, height, width] = storage.whole;
  std::vector<std::uint32_t> raster(height * width);
  // Asked for the file's own orientation, libtiff leaves the pixels as they are stored.
  file.check(libtiff().TIFFReadRGBAImageOriented(file.get(), width, height, raster.data(),
                                                 file.field<std::uint16_t>(TIFFTAG_ORIENTATION),
                                                 /*stop_on_error=*/1) != 0);
  Pixels pixels(region.height * region.width * 3);
  auto out = pixels.begin();
  for (std::int64_t y = region.top; y < region.top + region.height; ++y) {
    for (const std::uint32_t abgr : std::span(&raster[y * width + region.left], region.width)) {
      for (const std::uint8_t level : {TIFFGetR(abgr), TIFFGetG(abgr), TIFFGetB(abgr)}) {
        *out++ = level;
      }
    }
  }
  return pixels;
}

Samples decode(Bytes bytes, const Region& region) {
  const TiffFile file(bytes);
  const Storage storage(file);
  check_limits(storage);
  file.check_is_whole();
  if (const auto type = plain_type(storage))
    return {read_plain(file, storage, region), *type, storage.bits};
  return {read_as_rgba(file, storage, region)};
}

}  // namespace

constinit const ImageFormat kTiff = {
    [](Bytes file) { return TiffFile(file).whole(); }, decode,
    [](Bytes file) {
      return orientation_from_tag(TiffFile(file).field<std::uint16_t>(TIFFTAG_ORIENTATION));
    }};

}  // namespace weft::io
