// Every program is compiled to machine code by the real NVRTC, which enforces the limits on
// parameters and shared memory and reports spills. The simulated driver then gets its source.
#include <algorithm>
#include <charconv>
#include <cstring>
#include <iterator>
#include <map>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>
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

// Follows, line by line, the registers that hold a negated integer of up to 32 bits.
class Negations {
 public:
  // Whether the line takes a minimum or a maximum of one.
  bool is_compared(const std::string& line) {
    std::istringstream words(line);
    std::string instruction;
    std::string result;
    words >> instruction >> result;
    if (!instruction.ends_with(".s32") && !instruction.ends_with(".s16")) return false;
    const auto name = [](const std::string& word) { return word.substr(0, word.size() - 1); };
    if (instruction.starts_with("neg.")) negated_.insert(name(result));
    return (instruction.starts_with("min.") || instruction.starts_with("max.")) &&
           std::any_of(std::istream_iterator<std::string>(words), {},
                       [&](const std::string& word) { return negated_.contains(name(word)); });
  }

 private:
  std::set<std::string> negated_;
};

// Tells, line by line, the read-only loads of a kernel's arguments from those of the constant
// tables that the maths functions have, by following the registers that point into a table.
class ReadOnlyLoads {
 public:
  bool reads_an_argument(std::string_view line) {
    const bool loads = line.find("ld.global.nc") != std::string_view::npos;
    const std::size_t operands = line.find(loads ? '[' : ',');
    if (operands == std::string_view::npos) return false;
    const auto in_table = [&](const std::string& name) { return in_tables_.contains(name); };
    const bool of_table = line.find("__cudart_") != std::string_view::npos ||
                          std::ranges::any_of(wide_registers(line.substr(operands)), in_table);
    if (of_table && !loads) {
      for (std::string& result : wide_registers(line.substr(0, operands))) {
        in_tables_.insert(std::move(result));
      }
    }
    return loads && !of_table;
  }

 private:
  static std::vector<std::string> wide_registers(std::string_view text) {
    std::vector<std::string> names;
    for (auto at = text.find("%rd"); at != std::string_view::npos; at = text.find("%rd", at + 1)) {
      names.emplace_back(text.substr(at, text.find_first_not_of("0123456789", at + 3) - at));
    }
    return names;
  }

  std::set<std::string> in_tables_;
};

std::vector<Entry> entries_of(const std::string& ptx, const std::string& log) {
  constexpr std::string_view kEntry = ".visible .entry ";
  std::vector<Entry> entries;
  bool in_heading = false;
  bool in_body = false;
  ReadOnlyLoads loads;
  Negations negations;
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kEntry)) {
      const std::string name = line.substr(kEntry.size(), line.find('(') - kEntry.size());
      const std::string warning = format_text("spilled to local memory in function '{}'", name);
      entries.push_back({.name = name, .spills = log.find(warning) != std::string::npos});
      in_heading = true;
      loads = {};
      negations = {};
    } else if (line.starts_with('{')) {
      in_body |= std::exchange(in_heading, false);
    } else if (line.starts_with(".func") || line.starts_with(".weak")) {
      in_body = false;
    } else if (in_heading && line.find(".param ") != std::string::npos) {
      entries.back().parameter_bytes.push_back(parameter_bytes(line));
    } else if (in_heading && line.starts_with(".maxntid")) {
      entries.back().max_threads = number_after(line, " ");
    } else if (in_body) {
      entries.back().awaits_previous |= line.find("griddepcontrol.wait") != std::string::npos;
      entries.back().has_read_only_loads |= loads.reads_an_argument(line);
      entries.back().compares_a_negation |= negations.is_compared(line);
      entries.back().loads_first_parameter |=
          line.find("ld.param") != std::string::npos &&
          (line.find("_param_0") != std::string::npos || line.find("[%rd") != std::string::npos);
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
