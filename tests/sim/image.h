// What the simulated NVRTC hands out in place of a CUBIN, and the simulated driver loads.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace weft::sim {

// A kernel, as the real compiler saw it.
struct Entry {
  std::string name;
  std::vector<std::size_t> parameter_bytes;
  std::optional<unsigned> max_threads;  // From __launch_bounds__.
  bool spills = false;
  bool awaits_previous = false;        // Its PTX has griddepcontrol.wait.
  bool has_read_only_loads = false;    // Its PTX has ld.global.nc of an argument.
  bool loads_first_parameter = false;  // With ld.param, and not through its address.
  bool compares_a_negation = false;    // Its PTX has an integer minimum or maximum of one.
};

struct Image {
  int architecture = 0;
  std::string source;
  std::map<std::string, std::string> headers;
  std::vector<Entry> entries;
};

std::string serialize(const Image& image);
Image deserialize(const void* data);

}  // namespace weft::sim
