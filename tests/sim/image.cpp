#include "tests/sim/image.h"

#include <cstring>
#include <iomanip>
#include <sstream>
#include <string_view>

#include "tests/sim/state.h"

namespace weft::sim {
namespace {

constexpr std::string_view kMagic = "weft-simulated-image ";

}  // namespace

std::string serialize(const Image& image) {
  std::ostringstream out;
  out << kMagic << image.architecture << std::quoted(image.source) << image.headers.size();
  for (const auto& [name, text] : image.headers) out << std::quoted(name) << std::quoted(text);
  out << ' ' << image.entries.size();
  for (const Entry& entry : image.entries) {
    out << std::quoted(entry.name) << entry.max_threads.value_or(0) << ' ' << entry.spills << ' '
        << entry.awaits_previous << ' ' << entry.has_read_only_loads << ' '
        << entry.loads_first_parameter << ' ' << entry.compares_a_negation << ' '
        << entry.parameter_bytes.size();
    for (const std::size_t bytes : entry.parameter_bytes) out << ' ' << bytes;
  }
  out << '\0';
  return out.str();
}

Image deserialize(const void* data) {
  const auto* text = static_cast<const char*>(data);
  require(std::strncmp(text, kMagic.data(), kMagic.size()) == 0,
          "the image did not come from the simulated NVRTC");
  std::istringstream in(text + kMagic.size());
  Image image;
  std::size_t count = 0;
  in >> image.architecture >> std::quoted(image.source) >> count;
  for (std::string name; count > 0 && in >> std::quoted(name); --count) {
    in >> std::quoted(image.headers[name]);
  }
  in >> count;
  image.entries.resize(count);
  for (Entry& entry : image.entries) {
    unsigned max_threads = 0;
    in >> std::quoted(entry.name) >> max_threads >> entry.spills >> entry.awaits_previous >>
        entry.has_read_only_loads >> entry.loads_first_parameter >> entry.compares_a_negation >>
        count;
    if (max_threads != 0) entry.max_threads = max_threads;
    entry.parameter_bytes.resize(count);
    for (std::size_t& bytes : entry.parameter_bytes) in >> bytes;
  }
  require(!in.fail(), "the image is damaged");
  return image;
}

}  // namespace weft::sim
