#include <unistd.h>
#include <weft/io.h>
#include <weft/weft.h>
#include <zlib.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>

#include "runtime/base/check.h"
#include "runtime/cache/pack.h"
#include "runtime/cache/records.h"
#include "tests/examples/llm/tiny_tokenizer.h"
#include "tests/frontend/io/images/encoders.h"
#include "tests/frontend/io/torch_files.h"
#include "tests/fuzz/targets.h"
#include "tests/support/sample.h"
#include "tracer/text/saved_ir.h"

namespace weft::fuzz {
namespace {

using std::filesystem::path;

// The bytes that `save` writes to its path.
std::string written_by(const std::function<void(const path&)>& save) {
  const path file = std::filesystem::temp_directory_path() / format_text("weft-seed-{}", getpid());
  save(file);
  std::ifstream in(file, std::ios::binary);
  std::filesystem::remove(file);
  return {std::istreambuf_iterator<char>(in), {}};
}

std::vector<cache::Entry> entries() {
  return {{.key = {cache::Kind::Kernel, {{"kernel", "elementwise_0"}, {"target", "x86-64"}}},
           .created = 1,
           .texts = {{"source", "two\nlines"}},
           .data = std::string("\177ELF\0\1", 6)},
          {.key = {cache::Kind::Tuning, {{"problem", "matmul"}}}, .replaced = "it was damaged"}};
}

StateDict tensors() {
  const Tensor matrix = arange(6).reshape({2, 3});
  return {{"a.weight", matrix.to(DType::Float32)},
          {"count", matrix.sum()},
          {"empty", zeros({0, 2}, {.dtype = DType::Float16})},
          {"mask", matrix > 2}};
}

}  // namespace

std::vector<std::string> ir_seeds() {
  std::vector<std::string> seeds;
  for (std::uint32_t seed = 0; seed < 100; ++seed) {
    const test::Sample sample = test::random_sample(seed);
    seeds.push_back(ir::saved_ir_header() + to_string(sample.graph, sample.signature));
  }
  // Random graphs have no checks, and are one to a file.
  const auto loss = jit([] {
    const Tensor logits = ones({2, 3}) * ones({1}).item<float>();
    return cross_entropy(logits, zeros({2}, {.dtype = DType::Int64}));
  });
  loss();
  seeds.push_back(written_by([&](const path& file) { loss.save_ir(file); }));
  return seeds;
}

std::vector<std::string> cache_entry_seeds() {
  std::vector<std::string> seeds;
  for (const cache::Entry& entry : entries()) {
    seeds.push_back(encode(entry));
    seeds.emplace_back(cache::unseal(cache::kEntryMagic, encode(entry)));
  }
  return seeds;
}

std::vector<std::string> cache_pack_seeds() {
  std::string body;
  for (const cache::Entry& entry : entries()) {
    cache::append_record(body, {"pack", "entry", cache::unseal(cache::kEntryMagic, encode(entry))});
  }
  return {cache::make_pack(entries()), body};
}

std::vector<std::string> safetensors_seeds() {
  return {written_by([](const path& file) { io::save_safetensors(file, {}); }),
          written_by([](const path& file) {
            io::save_safetensors(file, tensors(), {.metadata = {{"format", "pt"}}});
          })};
}

std::vector<std::string> npy_seeds() {
  std::vector<std::string> seeds;
  for (const auto& entry : tensors()) {
    seeds.push_back(written_by([&](const path& file) { io::save_npy(file, entry.second); }));
  }
  return seeds;
}

// PyTorch's older format has no checksum around its pickle, so a mutation reaches the reader.
std::vector<std::string> pickle_seeds() {
  using namespace test::pickled;
  const std::string matrix = view({3, 4}, {1, 3});
  const std::string wrapped =
      call(global("torch._tensor", "_rebuild_from_type_v2"),
           global("torch._utils", "_rebuild_parameter") + 'N' + tuple(view({2}, {5}, 1)));
  const std::string remembered = "](K\1M\2\2J\1\2\3\4G12345678" + matrix + "q\1h\1\x94" + "e";
  return {test::legacy_torch_file(matrix), test::legacy_torch_file(remembered),
          test::legacy_torch_file(dict({{"a", wrapped}, {"b", dict({{"c", matrix}}) + "}b"}}))};
}

std::vector<std::string> zip_seeds() {
  const std::vector<std::string> arrays = npy_seeds();
  return {test::torch_archive(test::pickled::view({12}, {1})),
          test::zip_of({{"a.npy", arrays[0], true}, {"b.npy", arrays[1]}})};
}

// Weft writes no IDX.
std::vector<std::string> idx_seeds() {
  using namespace std::string_literals;
  const std::string images = "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\3pixels"s;
  return {images, "\0\0\x0B\1\0\0\0\2high"s, "\0\0\x0E\0a double"s,
          written_by([&](const path& file) {
            gzFile zipped = gzopen(file.c_str(), "wb");
            gzwrite(zipped, images.data(), images.size());
            gzclose(zipped);
          })};
}

std::vector<std::string> exif_seeds() {
  using namespace test;
  return {jpeg_with_exif(jpeg_of(repeated({7}), JCS_GRAYSCALE, JCS_GRAYSCALE), exif_of(6, true)),
          png_with_exif(png_of(repeated({7, 9}), PNG_COLOR_TYPE_GRAY, 16), exif_of(7))};
}

std::vector<std::string> bmp_seeds() {
  using namespace std::string_literals;
  const std::string table = "\0\xF8\0\0\xE0\7\0\0\x1F\0\0\0"s;
  const std::string runs = "\3\1\0\0\0\4\1\2\1\0\0\2\1\1\0\1"s;
  std::vector<std::string> seeds = {test::bmp_of(runs, {4, 4, 8, 1, 40, table}),
                                    test::bmp_of(runs, {4, 4, 4, 2, 40, table})};
  for (const int bits : {1, 4, 8, 16, 24, 32}) {
    const std::string rows(36, '\1');
    seeds.push_back(test::bmp_of(rows, {3, 3, bits, 0, 12, table}));
    seeds.push_back(test::bmp_of(rows, {-3, 3, bits, bits > 8 ? 3 : 0, 40, table}));
  }
  return seeds;
}

std::vector<std::string> netpbm_seeds() {
  return {"P2 2 1 9 3 4", "P3\n# Red.\n1 1\n255\n255 0 0\n", "P5 3 3 255\nnine byte",
          "P6 1 1 65535\nsample"};
}

std::vector<std::string> webp_seeds() {
  using namespace test;
  return {webp_with_exif(webp_of(repeated({1, 2, 3})), exif_of(5)),
          webp_of(repeated({1, 2, 3, 4}), /*lossless=*/false), animated_webp()};
}

std::vector<std::string> tiff_seeds() {
  using namespace test;
  const auto seed = [](const Bytes& pixel, TiffShape shape) {
    shape.compression = COMPRESSION_LZW;
    return tiff_of(repeated(pixel), shape);
  };
  return {seed({1, 2, 3, 4}, {.alpha = EXTRASAMPLE_ASSOCALPHA, .orientation = 6}),
          seed({1, 2, 3}, {.planar = true, .tiled = true, .mode = "b8"}),
          seed({1, 2}, {PHOTOMETRIC_MINISWHITE, 16}), seed({1, 2, 3, 4}, {PHOTOMETRIC_SEPARATED})};
}

std::vector<std::string> tokenizer_seeds() {
  using namespace std::string_literals;
  const std::string tiny(test::kTinyTokenizer);
  const std::string other = R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "pattern": {"Regex": "\\s+|\\p{L}"}, "behavior": "Removed", "invert": true},
    {"type": "ByteLevel", "use_regex": false}]},
    "post_processor": {"type": "TemplateProcessing", "special_tokens": {"s": {"ids": [1]}},
                       "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {}}]},
    "model": {"vocab": {"a": 0, "?": 1}, "merges": [], "unk_token": "?", "ignore_merges": true}})";
  return {tiny + "\0aaabc  11é<e>>\r\n"s, tiny + "\0\xFF\xFE\xE9\0\x3D\xD8\0\xDE"s,
          other + "\0a b."s};
}

}  // namespace weft::fuzz
