// Finding a step that meets the strong Wolfe conditions, by bracketing and then zooming with cubic
// interpolation (Nocedal and Wright, "Numerical Optimization", section 3.5).
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <functional>

namespace weft::optim {

// The loss at some distance along a direction.
struct Probe {
  double distance = 0;
  double loss = 0;
  double slope = 0;
  Tensor gradient;
};

struct SearchLimits {
  std::int64_t probes = 0;    // After the first.
  double least_distance = 0;  // A bracket that is shorter is not divided.
};

// `start` is at distance 0, and goes downhill. If no step is found, it gives the best that it saw.
Probe search_line(const std::function<Probe(double)>& probe, const Probe& start,
                  double first_distance, SearchLimits limits);

}  // namespace weft::optim
