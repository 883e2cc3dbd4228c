// Every program is compiled to machine code by the real NVRTC, which enforces the limits on
// parameters and shared memory and reports spills. The simulated driver then gets its source.
#include <charconv>
#include <cstring>
#include <map>
#include <sstream>
#include <string_view>
#include <vector>

#include "runtime/cuda/shared_library.h"
#include "tests/sim/doubles.h"
#include "tests/sim/image.h"
#include "tests/sim/state.h"

namespace weft::sim {
namespace {

const cuda::Nvrtc& real() {
  static const cuda::Nvrtc table = cuda::load_nvrtc();
  return table;
}

// A program is used by one thread at a time, so only finding it takes the lock.
Image& image_of(nvrtcProgram program) {
  static auto* const images = new std::map<nvrtcProgram, Image>;
  const std::scoped_lock lock(state().mutex);
  return (*images)[program];
}

template <typename GetSize, typename Get>
std::string text_of(nvrtcProgram program, GetSize get_size, Get get) {
  std::size_t size = 0;
  get_size(program, &size);
  std::string text(size, '\0');
  get(program, text.data());
  return text;
}

std::string ptx_of(nvrtcProgram program) {
  static const cuda::SharedLibrary library(format_text("libnvrtc.so.{}", CUDA_VERSION / 1000));
  return text_of(program,
                 reinterpret_cast<decltype(&nvrtcGetPTXSize)>(library.symbol("nvrtcGetPTXSize")),
                 reinterpret_cast<decltype(&nvrtcGetPTX)>(library.symbol("nvrtcGetPTX")));
}

// The number that follows `marker`, if `text` has both.
std::optional<unsigned> number_after(std::string_view text, std::string_view marker) {
  for (auto at = text.find(marker); at != std::string_view::npos; at = text.find(marker, at + 1)) {
    unsigned number = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + at + marker.size(), end, number).ec == std::errc()) {
      return number;
    }
  }
  return std::nullopt;
}

// ".param .u64 name," or ".param .align 8 .b8 name[24],".
std::size_t parameter_bytes(std::string_view line) {
  for (const std::string_view type : {" .b", " .u", " .s", " .f"}) {
    if (const auto bits = number_after(line, type)) {
      return std::size_t{*bits} / 8 * number_after(line, "[").value_or(1);
    }
  }
  fail("simulated device: cannot read the PTX parameter '{}'", line);
}

std::vector<Entry> entries_of(const std::string& ptx, const std::string& log) {
  constexpr std::string_view kEntry = ".visible .entry ";
  std::vector<Entry> entries;
  bool in_heading = false;
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kEntry)) {
      const std::string name = line.substr(kEntry.size(), line.find('(') - kEntry.size());
      const std::string warning = format_text("spilled to local memory in function '{}'", name);
      entries.push_back({.name = name, .spills = log.find(warning) != std::string::npos});
      in_heading = true;
    } else if (line.starts_with('{')) {
      in_heading = false;
    } else if (in_heading && line.find(".param ") != std::string::npos) {
      entries.back().parameter_bytes.push_back(parameter_bytes(line));
    } else if (in_heading && line.starts_with(".maxntid")) {
      entries.back().max_threads = number_after(line, " ");
    }
  }
  return entries;
}

nvrtcResult create_program(nvrtcProgram* program, const char* source, const char* name, int count,
                           const char* const* headers, const char* const* header_names) {
  const nvrtcResult status =
      real().nvrtcCreateProgram(program, source, name, count, headers, header_names);
  if (status != NVRTC_SUCCESS) return status;
  Image& image = image_of(*program) = {.source = source};
  for (int i = 0; i < count; ++i) image.headers[header_names[i]] = headers[i];
  return status;
}

nvrtcResult compile_program(nvrtcProgram program, int count, const char* const* given) {
  std::vector<const char*> options(given, given + count);
  options.push_back("--ptxas-options=-warn-spills");
  const nvrtcResult status = real().nvrtcCompileProgram(program, count + 1, options.data());
  if (status != NVRTC_SUCCESS) return status;
  Image& image = image_of(program);
  for (const char* option : options) {
    if (const auto number = number_after(option, "sm_")) {
      image.architecture = static_cast<int>(*number);
    }
  }
  image.entries = entries_of(
      ptx_of(program), text_of(program, real().nvrtcGetProgramLogSize, real().nvrtcGetProgramLog));
  return status;
}

}  // namespace

cuda::Nvrtc simulated_nvrtc() {
  cuda::Nvrtc table;
#define WEFT_FORWARD(name) table.name = [](auto... arguments) { return real().name(arguments...); };
  WEFT_NVRTC_FUNCTIONS(WEFT_FORWARD)
#undef WEFT_FORWARD
  table.nvrtcCreateProgram = create_program;
  table.nvrtcCompileProgram = compile_program;
  table.nvrtcDestroyProgram = [](nvrtcProgram* program) {
    image_of(*program) = {};
    return real().nvrtcDestroyProgram(program);
  };
  table.nvrtcGetCUBINSize = [](nvrtcProgram program, std::size_t* size) {
    *size = serialize(image_of(program)).size();
    return NVRTC_SUCCESS;
  };
  table.nvrtcGetCUBIN = [](nvrtcProgram program, char* out) {
    const std::string text = serialize(image_of(program));
    std::memcpy(out, text.data(), text.size());
    return NVRTC_SUCCESS;
  };
  return table;
}

}  // namespace weft::sim
