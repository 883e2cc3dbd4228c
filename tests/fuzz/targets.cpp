#include "tests/fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>
#include <weft/data/image_datasets.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "examples/llm/text.h"
#include "examples/llm/tokenizer.h"
#include "frontend/io/image.h"
#include "frontend/io/npy.h"
#include "frontend/io/onnx/import/onnx_model.h"
#include "frontend/io/onnx/model_file.h"
#include "frontend/io/safetensors.h"
#include "frontend/io/strides.h"
#include "frontend/io/weight_files/stored_tensors.h"
#include "runtime/base/file.h"
#include "runtime/cache/pack.h"
#include "runtime/cache/records.h"
#include "tools/drawing.h"
#include "tools/saved_programs.h"
#include "tracer/text/round_trip.h"
#include "tracer/text/saved_ir.h"

namespace weft::fuzz {
namespace {

void parse_ir(std::string_view input) {
  for (const auto& [graph, signature] : ir::parse_saved_ir(input)) {
    ir::check_round_trip(graph, signature);
  }
}

// For a parser that takes only a path.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : file_(memfd_create("input", MFD_CLOEXEC)) {
    WEFT_ASSERT(write(file_.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  }

  std::string path() const { return format_text("/proc/self/fd/{}", file_.get()); }

 private:
  FileDescriptor file_;
};

// What the parser lets through must not trip the compiler's own assertions.
void plan_ir(std::string_view input) {
  const MemoryFile file(input);
  const tools::Arguments arguments{{{"FILE", file.path()}, {"--target", "sm_90"}}};
  const tools::ChosenTarget target = tools::chosen_target(arguments);
  tools::draw(tools::read_programs(arguments, target), *target.backend);
}

// No fuzzer guesses a checksum. So what has no magic line is taken for a body, and gets a right
// one.
std::string sealed(std::string_view magic, std::string_view input) {
  return input.starts_with(magic) ? std::string(input) : cache::seal(magic, input);
}

void parse_cache_entry(std::string_view input) {
  cache::parse_entry(sealed(cache::kEntryMagic, input));
}

void parse_cache_pack(std::string_view input) {
  std::string body;
  try {
    while (!input.empty()) {
      std::string_view rest = input;
      const cache::Record record = cache::take_record(rest);
      cache::append_record(body,
                           {record.tag, record.name, sealed(cache::kEntryMagic, record.value)});
      input = rest;
    }
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    body += input;  // For the parser to refuse.
  }
  cache::parse_pack(sealed(cache::kPackMagic, body));
}

io::Source source_of(std::string_view input) {
  return io::Source::memory({reinterpret_cast<const std::uint8_t*>(input.data()), input.size()});
}

void parse_safetensors(std::string_view input) { io::read_safetensors(source_of(input)); }

void parse_npy(std::string_view input) { io::read_npy(source_of(input)); }

void parse_weights(std::string_view input) {
  const MemoryFile file(input);
  for (const auto& [name, tensor] : io::list_weights("fuzz", file.path())) {
    const io::StoredArray& array = tensor.array;
    // Gathering would compile a kernel for each shape.
    if (array.strides.empty() || io::dense_layout(array.shape, array.strides)) {
      io::read_array(name, *tensor.source, array, Device::cpu());
    } else {
      WEFT_ASSERT(array.offset + io::stored_bytes(name, array) <= tensor.source->size);
    }
  }
}

void parse_idx(std::string_view input) { data::read_idx(MemoryFile(input).path()); }

// The whole, and then a part that touches no edge.
void parse_image(std::string_view input) {
  const std::span file(reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
  const io::ImageOptions options{.max_pixels = 1 << 16, .dtype = DType::Float32};
  const auto [top, left, height, width] = io::measure_image(file, options);
  io::decode_region(file, {0, 0, height, width}, options);
  if (height > 2 && width > 2) io::decode_region(file, {1, 1, height - 2, width - 2});
}

// A model is not run, since a valid one may take any time and memory.
void parse_onnx(std::string_view input) { io::onnx::import_model(io::onnx::parse_model(input)); }

// A tokenizer.json, a zero byte, and a text to encode and decode.
void parse_tokenizer(std::string_view input) {
  const std::size_t end = std::min(input.find('\0'), input.size());
  const llm::Tokenizer tokenizer(input.substr(0, end));
  llm::Utf8Stream stream;
  for (const llm::Token token : tokenizer.encode(
           llm::read_text(MemoryFile(input.substr(std::min(end + 1, input.size()))).path()))) {
    const std::string whole = stream.push(tokenizer.bytes_of(token));
    WEFT_ASSERT(llm::valid_utf8_length(whole) == whole.size());
  }
}

}  // namespace

bool Target::accepts(std::string_view input) const {
  try {
    parse(input);
    return true;
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

std::span<const Target> targets() {
  static constexpr std::array kTargets = {
      Target{"ir", parse_ir, ir_seeds},
      Target{"plan", plan_ir, ir_seeds},
      Target{"cache_entry", parse_cache_entry, cache_entry_seeds},
      Target{"cache_pack", parse_cache_pack, cache_pack_seeds},
      Target{"safetensors", parse_safetensors, safetensors_seeds},
      Target{"npy", parse_npy, npy_seeds},
      Target{"pickle", parse_weights, pickle_seeds},
      Target{"zip", parse_weights, zip_seeds},
      Target{"idx", parse_idx, idx_seeds},
      Target{"exif", parse_image, exif_seeds},
      Target{"bmp", parse_image, bmp_seeds},
      Target{"netpbm", parse_image, netpbm_seeds},
      Target{"webp", parse_image, webp_seeds},
      Target{"tiff", parse_image, tiff_seeds},
      Target{"tokenizer", parse_tokenizer, tokenizer_seeds},
      Target{"onnx", parse_onnx, onnx_seeds},
  };
  return kTargets;
}

}  // namespace weft::fuzz

// libFuzzer's entry point. WEFT_FUZZ_TARGET names the target.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weft::fuzz;
  static const Target& target = []() -> const Target& {
    const char* name = std::getenv("WEFT_FUZZ_TARGET");
    const auto found = std::ranges::find(targets(), name == nullptr ? "" : name, &Target::name);
    if (found == targets().end()) weft::fail("WEFT_FUZZ_TARGET names no target");
    return *found;
  }();
  target.accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
