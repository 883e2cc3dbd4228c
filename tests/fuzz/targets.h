// The fuzz targets: one for each parser that Weft has of its own. See docs/internals/fuzzing.md.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::fuzz {

struct Target {
  std::string_view name;
  // An Error is a refusal. Anything else that it throws, InternalError included, is a finding.
  void (*parse)(std::string_view input);
  // Good inputs, from Weft's own writers where it has them.
  std::vector<std::string> (*seeds)();

  // False after a refusal.
  bool accepts(std::string_view input) const;
};

std::span<const Target> targets();

std::vector<std::string> ir_seeds();
std::vector<std::string> cache_entry_seeds();
std::vector<std::string> cache_pack_seeds();
std::vector<std::string> safetensors_seeds();
std::vector<std::string> npy_seeds();
std::vector<std::string> pickle_seeds();
std::vector<std::string> zip_seeds();
std::vector<std::string> idx_seeds();
std::vector<std::string> exif_seeds();
std::vector<std::string> bmp_seeds();
std::vector<std::string> netpbm_seeds();
std::vector<std::string> webp_seeds();
std::vector<std::string> tiff_seeds();
std::vector<std::string> tokenizer_seeds();
std::vector<std::string> onnx_seeds();

}  // namespace weft::fuzz
